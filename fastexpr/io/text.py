"""A possibly compressed text file as numbered lines, read in bounded memory."""

import io
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from charset_normalizer import from_bytes
from xopen import xopen

from fastexpr.errors import InputError

COMPRESSIONS = (".gz", ".bgz", ".bz2", ".xz", ".zst")
BLOCK_CHARS = 2**21
LONGEST_LINE = 2**27

# Points, digits and letters as East Asian keyboards type them.
_FULL_WIDTH = re.compile("[\uff0e\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]+")
_ENCODING_BYTES = 2**23
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class Block(NamedTuple):
    """Whole lines, each ending in a newline."""

    first_line: int
    n_lines: int
    text: str


class Text:
    """Lines that are taken one at a time or in blocks."""

    def __init__(self, name: str, pieces: Iterator[str]) -> None:
        self.name = name
        #: The number of the next line.
        self.line_number = 1
        #: Whether the last line has been reached, and has no line end.
        self.ends_abruptly = False
        self._pieces, self._buffer, self._at = pieces, "", 0

    def error(self, problem: str, line: int | None = None) -> InputError:
        """An error that names the file, and the line if there is one to blame."""
        return InputError(f"{self.name}{'' if line is None else f', line {line}'}: {problem}")

    def peek(self, n_lines: int) -> list[str]:
        """The next lines, which stay unread. Fewer are returned at the end or if they are huge."""
        lines: list[str] = []
        offset = 0
        while len(lines) < n_lines and offset < LONGEST_LINE // 8:
            if self._at + offset == len(self._buffer) and not self._extend():
                break
            end = self._buffer.index("\n", self._at + offset)
            lines.append(self._buffer[self._at + offset : end])
            offset = end + 1 - self._at
        return lines

    def lines(self) -> Iterator[str]:
        """Take lines one at a time."""
        while line := self.peek(1):
            self._at += len(line[0]) + 1
            self.line_number += 1
            yield line[0]

    def skip(self, n_lines: int) -> None:
        """Pass over some lines."""
        for _ in zip(range(n_lines), self.lines(), strict=False):
            pass

    def blocks(self, until: str | None = None) -> Iterator[Block]:
        """Take the remaining lines, or those before the first that starts with ``until``."""
        while self._at < len(self._buffer) or self._extend():
            end = len(self._buffer)
            if until and self._buffer.startswith(until, self._at):
                return
            if until:
                end = self._buffer.find(f"\n{until}", self._at) + 1 or end
            text, self._at = self._buffer[self._at : end], end
            block = Block(self.line_number, text.count("\n"), text)
            self.line_number += block.n_lines
            yield block

    def rest(self) -> str:
        """Take all the remaining lines as one text."""
        return "".join([self.without_zeros(block) for block in self.blocks()])

    def without_zeros(self, block: Block) -> str:
        """The text of a block, in which a zero byte would pass for the end of a cell."""
        if (at := block.text.find("\0")) >= 0:
            line = block.first_line + block.text.count("\n", 0, at)
            raise self.error("there is a zero byte, so the file is damaged. Copy it again.", line)
        return block.text

    def _extend(self) -> bool:
        piece = canonical(next(self._pieces, ""))
        if piece and not piece.endswith("\n"):
            self.ends_abruptly = not piece[-1].isspace() or piece[-1] == "\t"
            piece += "\n"
        self._buffer, self._at = self._buffer[self._at :] + piece, 0
        return bool(piece)


def canonical(text: str) -> str:
    """Text in which what looks the same is the same: accents, widths and kinds of space."""
    if text.isascii():
        return text
    text = text.replace("\u00a0", " ").replace("\u200b", "").replace("\ufeff", "")
    text = _FULL_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return unicodedata.normalize("NFC", text)


def from_string(name: str, content: str) -> Text:
    """Text that is already in memory."""
    return Text(name, iter([content.removesuffix("\n") + "\n"]))


def suffix_of(path: Path) -> str:
    """The extension in lower case, not counting that of a compression."""
    return Path(without_compression(path.name)).suffix.lower()


def without_compression(name: str) -> str:
    """A file name as it was before compression."""
    return name.rpartition(".")[0] if name.lower().endswith(COMPRESSIONS) else name


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The decompressed bytes of a file. Its first bytes, not its name, tell the compression."""
    with path.open("rb") as file, xopen(_Nameless(file), "rb", threads=0) as stream:
        yield stream


@contextmanager
def open_text(path: Path) -> Iterator[Text]:
    """The lines of a file in any usual compression, encoding and kind of line end."""
    with open_bytes(path) as stream:
        text: Text = Text(str(path), _pieces(path, stream, lambda: text.line_number - 1))
        yield text


@contextmanager
def decompressing(name: object, lines_read: Callable[[], int] = int) -> Iterator[None]:
    """Report a compressed stream that is cut short or corrupt."""
    try:
        yield
    except Exception as error:
        # Each decompressor has error types of its own.
        broken = isinstance(error, EOFError | zlib.error | lzma.LZMAError)
        broken |= type(error).__name__ in ("IsalError", "ZstdError", "error")
        if not (broken or (isinstance(error, OSError) and error.errno is None)):
            raise
        where = f" after line {lines_read()}" if lines_read() else ""
        raise InputError(
            f"{name} is truncated or corrupt{where} ({error}). Download or copy it again."
        ) from error


class _Nameless(io.BufferedReader):
    # xopen trusts an extension, but browsers unpack downloads without renaming them.
    name = ""


def _pieces(path: Path, stream: IO[bytes], lines_read: Callable[[], int]) -> Iterator[str]:
    reads, size = list[bytes](), 0
    with decompressing(path, lambda: sum(read.count(b"\n") for read in reads)):
        while size < _ENCODING_BYTES and (more := stream.read1(2**16)):  # type: ignore[attr-defined]
            reads.append(more)
            size += len(more)
    head = b"".join(reads)
    reads.clear()
    # A sample must not end inside a character, whether that has one byte or two.
    end = len(head) if len(head) < _ENCODING_BYTES else head.rfind(b"\n")
    matches = from_bytes(head[: end + end % 2], cp_isolation=_ENCODINGS, threshold=1)
    # Valid UTF-8 is no accident, though by its letters "TGF-β" ranks lower than its mojibake.
    texts = (match for match in matches if "\0" not in str(match)[:BLOCK_CHARS])
    match = min(texts, key=lambda text: "utf_8" not in text.could_be_from_charset, default=None)
    if match is None:
        raise InputError(f"{path} is not text, nor any other format that fastexpr reads.")
    # A start that is plain ASCII promises nothing about the rest.
    encoding = "utf_8" if match.encoding == "ascii" else match.encoding
    text = io.TextIOWrapper(io.BufferedReader(_Rejoined(head, stream)), encoding)
    del head, match, matches
    try:
        with decompressing(path, lines_read):
            while piece := text.read(BLOCK_CHARS):
                piece += (rest := text.readline(LONGEST_LINE))
                if len(rest) == LONGEST_LINE:
                    raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters.")
                yield piece
    except UnicodeError as error:
        raise InputError(
            f"{path} changes its encoding after line {lines_read()}. Save it as UTF-8."
        ) from error


class _Rejoined(io.RawIOBase):
    """Bytes that were already read, then the rest of their stream, which may be a pipe."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]
