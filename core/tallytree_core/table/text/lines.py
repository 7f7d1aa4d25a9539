"""A text file, perhaps gzipped, as blocks of UTF-8."""

import codecs
import gzip
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

from tallytree_schemas import limits
from tallytree_schemas.errors import InvalidRequest, LimitExceeded, TooLarge, UnreadableFile

BLOCK_BYTES = 1 << 20
HEAD_BYTES = 1 << 18
"""The first block has this much, if the file does, since the layout is told from it."""
GZIP_MAGIC = b"\x1f\x8b"

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SET_ENCODING = "Name its encoding in the option `encoding`, or save it as UTF-8."


class Text:
    """Can be read more than once."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding and _known(encoding)
        self._named = encoding is not None

    @property
    def notes(self) -> list[str]:
        if self._named or self.encoding in (None, "utf-8"):
            return []
        if self.encoding == "utf-16":
            return ["The text is UTF-16."]
        return ["Check: the text was read as Windows-1252. If letters look wrong, set `encoding`."]

    def blocks(self) -> Generator[bytes]:
        """Whole lines, the last one ended too. UTF-8 is passed on unchecked, since only distinct cells need it."""
        rest, first, least = b"", True, HEAD_BYTES
        for block in self._utf8():
            block, first = block.removeprefix(codecs.BOM_UTF8) if first else block, False
            # A last CR may be half of a CR LF.
            end = (block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1) if len(rest) + len(block) > least else 0
            if end:
                yield b"".join((rest, memoryview(block)[:end]))
                rest, least = b"", 0
            rest += block[end:]
            LimitExceeded.check(len(rest), limits.ROW_BYTES, "bytes in one line")
        # DOS ends a file with Ctrl-Z.
        if rest := rest.removesuffix(b"\x1a"):
            yield rest if rest.endswith(b"\n") else rest + b"\n"

    def line_at(self, offset: int) -> int:
        """The line, from 1, of a byte of `blocks`. Only errors ask, so reading counts no lines."""
        line = 1
        with closing(self.blocks()) as blocks:
            for block in blocks:
                line += count_lines(block[:offset])
                offset -= len(block)
                if offset <= 0:
                    break
        return line

    def _utf8(self) -> Iterator[bytes]:
        blocks = unpacked(self.path)
        for block in blocks:
            # ASCII reads alike in all that we detect, so the first block that is not ASCII decides.
            if self.encoding is None and not block.isascii():
                self.encoding = _detect(block)
            if self.encoding in (None, "utf-8"):
                yield block
            else:
                yield from _recoded(chain([block], blocks), str(self.encoding))


def _recoded(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    try:
        yield from map(str.encode, codecs.iterdecode(blocks, encoding))
    except UnicodeError:
        raise undecodable(encoding) from None


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def undecodable(encoding: str = "utf-8") -> UnreadableFile:
    return UnreadableFile(f"The file is not {encoding.upper()} text throughout. {_SET_ENCODING}", option="encoding")


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)  # Refuses the codecs that are not for text, such as zlib.
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        name = None
    if name in (None, "idna", "punycode", "unicode-escape", "raw-unicode-escape"):
        raise InvalidRequest(f"There is no text encoding {encoding!r}. Try one such as cp1250.", field="encoding")
    return str(name)


def _detect(block: bytes) -> str:
    from charset_normalizer import from_bytes

    # A table is no prose, so how messy it looks is left out of the choice: that ranking turns £ into Â£.
    best = from_bytes(
        block, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if best is None:
        detail = f"The file is not a table in a known format, nor UTF-8, UTF-16 or Windows-1252 text. {_SET_ENCODING}"
        raise UnreadableFile(detail, option="encoding")
    return codecs.lookup(best.encoding).name


def unpacked(path: Path) -> Generator[bytes]:
    """The file's bytes. No block ends within a character of UTF-8 or UTF-16."""
    size = 0
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
        try:
            while block := file.read(BLOCK_BYTES):
                ending = [block[-2:]]
                while len(ending) < 1 << 16 and not ending[-1].isascii():
                    ending.append(file.read(2))
                size += len(block)
                check_unpacked(size, raw.tell())
                yield block + b"".join(ending[1:])
        except (gzip.BadGzipFile, zlib.error, EOFError):
            raise UnreadableFile("The gzipped file is damaged or cut short.") from None


def check_unpacked(size: int, packed: int, limit: int = limits.UNPACKED_BYTES) -> None:
    """Real tables shrink to a tenth or so. Holding a file to a ratio refuses a bomb long before `limit` would."""
    allowed = min(limit, max(limits.FREELY_UNPACKED_BYTES, limits.UNPACKED_RATIO * packed))
    TooLarge.check(size, allowed, f"bytes unpacked from {packed:,}", "Send it as plain CSV or as Parquet.")
