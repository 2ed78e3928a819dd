"""Lines into cells, and cells into numbers, however a program or a person wrote them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>"})
SPACES = " "
REMARKS = ("#", "```")
AMBIGUOUS = (
    "could have a decimal mark or a thousands separator. Name the decimal mark with "
    "decimal='.' or decimal=',', or save the numbers without separators."
)

_DELIMITERS = ";,|"
_WORD = re.compile(r'"(?:[^"]|"")*"|\S+')
_GAPS = "' \u202f\u2009\u2019"
_NUMBER_LIKE = re.compile(
    rf"[-+\u2212]?(?:[.,]?\d[\d.,{_GAPS}]*(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE
)
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:(?:[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+|\d+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {mark: str.maketrans(mark, ".", other + _GAPS) for mark, other in ((".", ","), (",", "."))}
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TWO_POINTS = re.compile(r"\.[^.\n]*\.")
# JSON that has none of these is numbers and nulls.
_NOT_IN_NUMBERS = b',"[]{t \t\n\rf'
_PACKED_CELL = re.compile(rb"[^\0]+")
_LONG_CODE = 1e15
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_HARMLESS = re.compile(r"[-+]+|[-+]\d+(\.\d+)?|[-+]/[-+]")


class AmbiguousNumberError(ValueError):
    """A number such as 1,234 whose neighbours do not show how to read it."""


def find_delimiter(lines: Sequence[str]) -> str:
    """The character that cuts the most lines into the same number of cells, or ``SPACES``."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    if 2 * sum("\t" in line for line in lines) > len(lines):
        return "\t"

    def agreeing(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(split(line, delimiter)) for line in lines if delimiter in line)
        widths.pop(1, None)
        return max(widths.values(), default=0), widths.total()

    scores = {delimiter: agreeing(delimiter) for delimiter in _DELIMITERS}
    # A delimiter is also in the header, unlike a decimal comma or a bar inside ids.
    usable = [name for name, (_, present) in scores.items() if 2 * present > len(lines)]
    if not usable:
        return SPACES
    best = max(usable, key=lambda delimiter: scores[delimiter][::-1])
    if scores[best][1] == len(lines):
        return best
    spaces = agreeing(SPACES)
    return SPACES if spaces[0] > scores[best][1] and spaces[0] == len(lines) else best


def split(line: str, delimiter: str) -> list[str]:
    """The cells of a line, without quotes or padding."""
    if delimiter == SPACES:
        line, delimiter = with_tabs(line), "\t"
    cells = line.split(delimiter)
    if '"' in line and line.count('"') % 2 == 0:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return list(map(str.strip, cells))


def packed(column: Sequence[str]) -> bytes:
    """Cells as UTF-8, with a zero byte after each."""
    return "\0".join([*column, ""]).encode()


def unpacked(column: bytes) -> list[str]:
    """The inverse of ``packed``."""
    found = column.decode().split("\0")
    found.pop()
    return found


def with_tabs(line: str) -> str:
    """A line of cells separated by spaces, as one separated by tabs."""
    return "\t".join(_WORD.findall(line) if '"' in line else line.split())


def trimmed(cells: Sequence[str]) -> list[str]:
    """Cells without the empty ones at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return list(cells[:end])


def is_filler(cells: Sequence[str]) -> bool:
    """Whether a row is empty, a remark or the fence of a pasted table."""
    return not any(cells) or (cells[0].startswith(REMARKS) and not any(cells[1:]))


def is_missing(cell: str) -> bool:
    """Whether a cell says that there is no value."""
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number in some convention."""
    return cell.isdecimal() or _NUMBER_LIKE.fullmatch(cell) is not None


def to_number(cell: str, decimal: str) -> float | None:
    """The value of a cell, NaN if it is missing, or None if it is no number."""
    cell = cell.replace("\u2212", "-")
    if _NUMBERS[decimal].fullmatch(cell):
        return float(cell.translate(_PLAIN[decimal]))
    return np.nan if is_missing(cell) else None


def plain_numbers(column: bytes) -> NDArray[Any] | None:
    """A packed column as programs write one, all at once. None if a cell needs a closer look."""
    if any(byte in column for byte in _NOT_IN_NUMBERS):
        return None
    text = np.frombuffer(b"\0" + column, np.uint8)
    ends = text == 0
    listed = text + ends * np.uint8(ord(","))
    # Only the end of an empty cell stays zero.
    listed[1:][ends[1:] & ends[:-1]] = 0
    json = listed[1:].tobytes().replace(b"\0", b"null,")
    if b"N" in json:
        json = json.replace(b"NA", b"null")
    try:
        found = orjson.loads(b"[%b]" % json[:-1])
    except orjson.JSONDecodeError:
        return None
    values = np.fromiter(found, float, len(found))
    each = (cell[0].decode() for cell in _PACKED_CELL.finditer(column))
    if (abs(values) >= _LONG_CODE).any() or (b"." in column and not _shows_point(each)):
        return None
    return values if any(mark in json for mark in b".eEn") else values.astype(np.int64)


def find_decimal(cells: Collection[str], delimiter: str) -> str:
    """The decimal mark of some distinct cells, or "" if none has a point or a comma."""
    joined = "\n".join(cells)
    if "," not in joined and not _TWO_POINTS.search(joined) and _shows_point(cells):
        return "."
    marked = [cell for cell in cells if ("." in cell or "," in cell) and is_number(cell)]
    votes = Counter(map(_evident_mark, marked))
    if votes["."] or votes[","]:
        return "." if votes["."] >= votes[","] else ","
    if not marked:
        return ""
    whole = [cell for cell in cells if cell.isdecimal() and int(cell[:9])]
    # Thousands separators leave small whole numbers beside numbers with exactly three more digits.
    maybe_grouped = bool(whole) and max(map(len, whole)) <= 3
    if all("." in cell for cell in marked):
        suspect = delimiter == ";" or (delimiter != "," and min(len(marked), len(whole)) >= 2)
        if not (maybe_grouped and suspect):
            return "."
    elif delimiter == ";" and not maybe_grouped and all("," in cell for cell in marked):
        return ","
    raise AmbiguousNumberError(min(marked))


def _shows_point(cells: Iterable[str]) -> bool:
    return any("." in cell and is_number(cell) and _evident_mark(cell) == "." for cell in cells)


def _evident_mark(number: str) -> str:
    if _EITHER_MARK.fullmatch(number):
        return ""
    last = number[max(number.rfind("."), number.rfind(","))]
    # A mark that repeats separates thousands.
    return last if number.count(last) == 1 else ".,".replace(last, "")


def defused(labels: Sequence[str]) -> list[str]:
    """Labels with an apostrophe before any that a spreadsheet would run as a formula."""
    joined = "".join(labels)
    if not any(start in joined for start in _FORMULA_START):
        return list(labels)
    return [f"'{label}" if _is_formula(label.lstrip("'")) else label for label in labels]


def restored(labels: Sequence[str]) -> list[str]:
    """The inverse of ``defused``."""
    if "'" not in "".join(labels):
        return list(labels)
    return [
        label[1:] if label.startswith("'") and _is_formula(label.lstrip("'")) else label
        for label in labels
    ]


def _is_formula(label: str) -> bool:
    return label.lstrip(" ").startswith(_FORMULA_START) and not _HARMLESS.fullmatch(label)
