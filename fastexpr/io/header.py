"""Finds the header of a text matrix, and tells its ids, annotation and samples apart."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import mode

from fastexpr.errors import listing, warn
from fastexpr.io import cells
from fastexpr.io.text import Text
from fastexpr.io.vocabulary import is_annotation
from fastexpr.labels import folded, is_id_heading

_HEAD_LINES, _FEWEST_LINES, _HEAD_CHARS = 150, 12, 2**18
# What R, pandas and people call a column of row numbers.
_COUNTER = re.compile(r"|X(\.\d)?|V1|\.\.\.\d|Unnamed: [\d.]+|index|level_0|#|N[or]\.?")
_TITLE_ROWS = 3
# Headings of ids that are as short as a gene's symbol, such as the fly's "run".
_SHORT_WORD = re.compile("[A-Za-z]{1,4}")
_PLAIN_HEADINGS = ("gene", "id", "ensembl", "entrez", "probe", "symbol")


@dataclass
class Columns:
    """What each column of a text table is, and how its cells are written."""

    delimiter: str
    #: Without a header, these are ``column1``, ``column2``, ...
    names: list[str]
    #: The columns that are not samples, starting with that of the ids.
    labels: list[int]
    #: "" if no number has shown a decimal mark yet, and "?" if some are ambiguous.
    decimal: str = "."
    has_header: bool = True
    #: Empty cells at the end of a usual line.
    padding: int = 0
    #: The columns that only number the rows.
    counters: Sequence[int] = ()

    @property
    def values(self) -> list[int]:
        """The columns that hold samples."""
        labels = set(self.labels)
        return [column for column in range(len(self.names)) if column not in labels]

    @property
    def value_names(self) -> list[str]:
        """The names of those columns."""
        return [self.names[column] for column in self.values]


def peek_rows(text: Text, delimiter: str | None = None) -> tuple[str, list[list[str]]]:
    """The delimiter and the cells of enough lines to judge a table by. They stay unread."""
    while [line[:1] for line in text.peek(2)] == ["#", "#"]:
        text.skip(1)
    lines = text.peek(_FEWEST_LINES)
    n_lines = _HEAD_CHARS // max(map(len, [" ", *lines]))
    lines = text.peek(min(max(n_lines, _FEWEST_LINES), _HEAD_LINES))
    if not any(map(str.strip, lines)):
        raise text.error("the file is empty.")
    if lines[0].strip('"').startswith("sep="):
        delimiter, lines[0] = lines[0].strip('"')[4:5] or None, ""
    delimiter = delimiter or cells.find_delimiter(lines)
    return delimiter, [cells.split(line, delimiter) for line in lines]


def describe(
    names: list[str],
    labels: list[int],
    rows: Sequence[Sequence[str]],
    delimiter: str,
    decimal: str | None,
) -> Columns:
    """Columns whose roles are known, with what their first rows show about the cells."""
    columns = Columns(delimiter, names, labels)
    rows = [row for row in rows if len(row) >= len(names)]
    columns.padding = mode(map(len, rows)) - len(names) if rows else 0
    values = columns.values
    try:
        seen = {row[column] for row in rows for column in values}
        columns.decimal = decimal or cells.find_decimal(seen, delimiter)
    except cells.AmbiguousNumberError:
        columns.decimal = "?"
    return columns


def read_header(
    text: Text,
    *,
    samples: Collection[str] = (),
    annotation: Collection[str] = (),
    decimal: str | None = None,
    delimiter: str | None = None,
) -> Columns:
    """Take the lines up to the first row of values. ``samples`` are names to expect."""
    delimiter, rows = peek_rows(text, delimiter)
    numeric = _numeric_columns(text, rows)
    at, has_header = _find_header(text, rows, numeric, samples)
    line = text.line_number + at
    start = at + has_header
    # Under several rows of headings, pandas gives the name of the ids a row of its own.
    start += any(is_id_heading(row[0]) and not any(row[1:]) for row in rows[start : start + 1])
    body = [row for row in rows[start:] if not cells.is_filler(row)]
    if has_header:
        names = _full_header(text, line, cells.restored(cells.trimmed(rows[at])), body)
    else:
        names = [f"column{i + 1}" for i in range(mode(len(cells.trimmed(row)) for row in body))]
    text.skip(start)
    if absent := [name for name in annotation if name not in names]:
        raise text.error(f"there is no column {listing(absent)} to take as annotation.", line)
    whole = [row for row in body if len(row) >= len(names)]
    contents = list(zip(*whole, strict=False))[: len(names)] or [()] * len(names)
    labels = [
        column
        for column, name in enumerate(names)
        if name in annotation
        or (not name and not any(contents[column]))
        or _holds_words(contents[column], named_sample=name in samples)
        or (name not in samples and is_annotation(name))
    ]
    ids, counters = _id_column(names, contents, labels, samples)
    if ids is None:
        raise text.error(f"there are no gene ids: the first column is {names[0]!r}.", line)
    labels = [ids, *sorted({*labels, *counters} - {ids})]
    columns = describe(names, labels, body, delimiter, decimal)
    columns.has_header, columns.counters = has_header, counters
    if unnamed := [column + 1 for column in columns.values if not names[column]]:
        raise text.error(f"column {unnamed[0]} has values but no name.", line)
    if not columns.values:
        raise text.error(f"no column holds a sample's values: {listing(names)}.", line)
    among = [names[column] for column in labels[1:] if column > columns.values[0]]
    if odd := [name for name in among if name and not (name in annotation or is_annotation(name))]:
        warn(f"{text.name}: column {listing(odd)} holds text, so it is annotation and no sample.")
    return columns


def _is_word(cell: str) -> bool:
    return not (cells.is_number(cell) or cells.is_missing(cell))


def _holds_words(column: Sequence[str], named_sample: bool) -> bool:
    """Whether a column is text, as opposed to a sample with some bad cells to report."""
    if named_sample or all(map(cells.is_number, column[: len(column) // 4 + 1])):
        return False
    words = list(filter(_is_word, column))
    if not words or words[0].startswith("#"):
        return False
    return len(words) >= 0.8 * sum(not cells.is_missing(cell) for cell in column)


def _numeric_columns(text: Text, rows: list[list[str]]) -> list[int]:
    """The columns that hold numbers in most of the later rows, not counting ids."""
    rows = [row for row in rows if not cells.is_filler(row)]
    later = rows[len(rows) // 2 :]
    numbers = {cell for cell in {cell for row in later for cell in row} if cells.is_number(cell)}
    votes = [0] * max(map(len, later), default=0)
    for row in later:
        for column, cell in enumerate(row):
            votes[column] += (cell in numbers) - (cell not in numbers and _is_word(cell))
    numeric = [column for column, vote in enumerate(votes) if vote > 0 and column]
    numeric = numeric or [column for column, vote in enumerate(votes) if vote >= 0 and column]
    if not numeric and votes[:1] <= [0]:
        first = listing(rows[0], 3) if rows else "only remarks"
        raise text.error(f"there are no rows of numbers under a header. It starts with {first}.")
    return numeric or [0]


def _find_header(
    text: Text, rows: list[list[str]], numeric: list[int], samples: Collection[str]
) -> tuple[int, bool]:
    """The position of the header and True or, without one, of the first row and False."""
    candidates: list[int] = []
    first = None
    for at, row in enumerate(rows):
        # R's header lacks the first cell, so that its names stand one place early.
        short = len(cells.trimmed(row)) == numeric[-1] and (len(numeric) > 1 or numeric == [1])
        found = [row[column - short] for column in numeric if column - short < len(row)]
        found = [cell for cell in found if cell]
        if cells.is_filler(row) or 2 * len(found) <= len(numeric):
            continue
        if short and numeric == [1] and (len(row) > 1 or not any(map(any, rows[at + 1 : at + 2]))):
            # Above two columns, a lone cell is a title or a gene without a value.
            if len(row) > 1 and not candidates and " " not in row[0]:
                first = at
                break
            continue
        # A spreadsheet's errors, such as #DIV/0!, stand where values should.
        words = sum(_is_word(cell) and not cell.endswith(("!", "?")) for cell in found)
        if 2 * words < len(found) and not (short and not candidates):
            if not candidates and _is_title(row, rows[at + 1 :]):
                continue
            first = at
            break
        if candidates:
            above = rows[candidates[-1]][0]
            adjacent = candidates[-1] == at - 1 and not above.startswith("#")
            if not (adjacent or _heads_genes(above)):
                candidates.clear()
        candidates.append(at)
    if first is None:
        fallback = next(at for at, row in enumerate(rows) if not cells.is_filler(row))
        return _best_header(rows, candidates) if candidates else fallback, True
    row, names = rows[first], cells.trimmed(rows[first])[1:]
    if not candidates:
        if len(names) == 1 and names[0] not in samples and _may_be_either(row[0]):
            raise text.error(
                f"{row[0]!r} could be the first gene, or head a sample named {names[0]!r}. If it "
                "is a gene, add the header 'gene_id' and 'count'; if not, call it 'gene_id'.",
                text.line_number + first,
            )
        if is_id_heading(row[0]) or not row[0] or _are_samples(names, samples):
            return first, True
        some = [row[column] for column in numeric if column < len(row)]
        mixed = len(some) > 1 and any(map(_is_word, some))
        return first, mixed and not _is_like_ids(row[0], rows[first + 1 :])
    at = _best_header(rows, candidates)
    if any(cell in samples for candidate in candidates for cell in rows[candidate][1:]):
        return at, True
    if _are_samples(names, samples) or _is_numeric_header(text, rows, at, first):
        return first, True
    _refuse_spoilt_gene(text, rows, at, first)
    return at, True


def _heads_genes(cell: str) -> bool:
    """Whether a cell is a heading of ids that no gene is likely to be called."""
    return cell.lower().startswith(_PLAIN_HEADINGS) and is_id_heading(cell)


def _may_be_either(cell: str) -> bool:
    return is_id_heading(cell) and _SHORT_WORD.fullmatch(cell) is not None


def _is_title(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row of numbers, such as library sizes, is no gene and has the header under it."""
    headers = (other for other in below[:_TITLE_ROWS] if _heads_genes(other[0]))
    return (
        any(any(map(_is_word, header[1:])) for header in headers)
        and not is_id_heading(row[0])
        and not _is_like_ids(row[0], below[_TITLE_ROWS:])
    )


def _best_header(rows: list[list[str]], candidates: list[int]) -> int:
    def merit(at: int) -> tuple[bool, ...]:
        names = cells.trimmed(rows[at])
        return len(set(names)) == len(names), is_id_heading(names[0]), len(names) > 1

    return max(candidates, key=merit)


def _are_samples(names: list[str], samples: Collection[str]) -> bool:
    return 1 < len(names) == len(set(names)) and all(name in samples for name in names)


def _is_like_ids(cell: str, rows: list[list[str]]) -> bool:
    """Whether a cell has the runs of capitals, small letters and digits that some id has."""

    def pattern(name: str) -> str:
        return re.sub("[0-9]+", "0", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", name)))

    return bool(cell) and pattern(cell) in {pattern(row[0]) for row in rows}


def _is_numeric_header(text: Text, rows: list[list[str]], at: int, first: int) -> bool:
    """Whether the first row of numbers names the samples, and the words above are a title."""
    above, (heading, *names) = cells.trimmed(rows[at]), cells.trimmed(rows[first])
    headed = is_id_heading(above[0]) and not above[0].lower().startswith("samp")
    if len(set(names)) < len(names) or not (names and all(names)):
        return False
    plain = _heads_genes(heading)
    if headed:
        second = plain or folded(heading) in ("name", "sample", "samples", "sampleid", "samplename")
        if not second or len(names) == 1 or len(above) <= len(names):
            return False
        if len(set(above[1:]) - {""}) < len(names):
            return True
        raise text.error(
            f"{heading!r} could be the first gene, or head samples named {listing(names, 3)}. If "
            "it is a gene, give a sample table; if not, remove one of the two rows of headings.",
            text.line_number + first,
        )
    if len(above) == len(names):
        # R's header, or a title that happens to be as wide.
        return plain and any(" " in cell for cell in above)
    odd = (
        all(map(str.isdecimal, names))
        and not (cells.is_missing(heading) or any(map(str.isdigit, heading)))
        and not _is_like_ids(heading, rows[first + 1 :])
        # An empty corner is how R and pandas write a header, so it takes more to doubt it.
        and (bool(above[0]) or names == sorted(names, key=float))
    )
    if not (plain or odd):
        return False
    if plain and (first > at + 1 or len(set(above[1:]) - {""}) < len(names)):
        return True
    raise text.error(
        f"{heading!r} could be the first gene, or head samples named {listing(names, 3)}. If it "
        "is a gene, call the first cell of the header 'gene'; if not, remove the rows above it. "
        "A sample table settles it too.",
        text.line_number + first,
    )


def _refuse_spoilt_gene(text: Text, rows: list[list[str]], at: int, first: int) -> None:
    """Refuse a header that could as well be a gene with a word among its values."""
    heading, *names = cells.trimmed(rows[at])
    if is_id_heading(heading) or len(names) != len(cells.trimmed(rows[first])) - 1:
        return
    # With one value to a row, nothing tells a spoilt one from the name of a sample.
    lone = len(names) == 1 and folded(names[0]) not in ("count", "counts")
    one_word = bool(heading) and " " not in heading and _is_word(rows[first][0])
    like_gene = _is_like_ids(heading, rows[first:]) or (lone and one_word)
    if like_gene and (lone or any(map(cells.is_number, names))):
        words = [name for name in names if _is_word(name)]
        raise text.error(
            f"{heading!r} could head the gene ids, or be a gene whose "
            f"{listing(words)} is not a number. Correct the value, or call the first cell of the "
            "header 'gene'.",
            text.line_number + at,
        )


def _full_header(text: Text, line: int, names: list[str], body: list[list[str]]) -> list[str]:
    if not body:
        raise text.error("there are no rows under the header.", line)
    if len(names[0]) > 1:
        names[0] = names[0].removeprefix("#").strip()
    longer = [row for row in body if len(row) > len(names)]
    if 2 * len(longer) <= len(body) or not any(row[len(names)] for row in longer):
        return names
    width = mode(len(cells.trimmed(row)) for row in longer)
    # After R's row names, a heading such as "gene" has ids under it, and not values.
    misplaced = is_id_heading(names[0]) and not any(_is_word(row[1]) for row in longer)
    if not names[0] or misplaced or width > len(names) + 1:
        raise text.error(
            f"the header has {len(names):,} cells, but the rows under it have {width:,}.", line
        )
    return ["", *names]


def _id_column(
    names: list[str],
    contents: Sequence[Sequence[str]],
    labels: list[int],
    samples: Collection[str],
) -> tuple[int | None, Sequence[int]]:
    """The column of gene ids, and those before it that merely number the rows."""
    first = contents[0]
    worded = [column for column in labels if any(map(_is_word, contents[column]))]
    headed = [column for column in labels if is_id_heading(names[column])]
    if not names[0] and not any(first) and (worded or headed):
        # The table starts further to the right.
        return min(worded + headed), ()
    counting = any(list(first) == [str(i + start) for i in range(len(first))] for start in (0, 1))
    # Each round of saving and reading with R or pandas adds another.
    after = min({*worded, *headed} - {0}, default=0)
    numbered = all(
        _COUNTER.fullmatch(names[column]) and all(map(str.isdecimal, contents[column]))
        for column in range(after)
    )
    if after and numbered and (counting or after > 1):
        return after, range(after)
    if 0 in labels:
        return (headed[0] if headed and is_annotation(names[0]) else 0), ()
    last = len(names) - 1
    if names[0] and 1 not in labels[:-1] and last in (*worded, *headed) and len(labels) == 1:
        return last, ()
    like_ids = all(cell.count(".") != 1 for cell in first) and 2 * len(set(first)) > len(first)
    if not names[0] or any(map(_is_word, first)) or (like_ids and names[0] not in samples):
        return 0, ()
    return next(iter(headed or worded), None), ()
