"""The options and arguments that several commands share, and the client or dataset that they name."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import tallytree
from tallytree._progress import announce_compiling
from tallytree.cli.output import tell_notes
from tallytree.cli.signatures import argument, flag, given, option, option_for
from tallytree.cli.words import read_columns
from tallytree_schemas.errors import InvalidRequest, UnknownDataset, UnreadableFile

if TYPE_CHECKING:
    from tallytree import Client, Dataset

FILE = argument("FILE", "A table, or - for standard input. With --url or --data-dir, a dataset's name.")
NAME = argument("NAME", "The dataset's name.")
WHERE = option("JSON", 'One more FILTER, or any filter as JSON: {"age": {"lt": 30}}.')
DECIMAL_MARK = option(".|,", "The decimal mark.")
DATE_ORDER = option("dmy|mdy", "How to read 03/04/2020.")
OUTPUT = option("FILE", "Write to this file.", "--output", "-o")
JSON = flag("Answer in JSON.", "--json")


@dataclass(frozen=True)
class Filters:
    terms: list[str] | None = argument("[FILTER]...", "Such as plan=basic,plus or 'age<30'; all must hold.")
    where: list[str] | None = WHERE

    @property
    def words(self) -> list[str]:
        return [*(self.terms or ()), *(self.where or ())]


@dataclass(frozen=True)
class Place:
    """Where datasets and trees are kept."""

    heading: ClassVar = "Stored data"
    url: str | None = option("URL", "Use the service at this address.")
    data_dir: Path | None = option("DIR", "Use the store in this folder, which no service may be using.")

    @property
    def named(self) -> bool:
        return self.url is not None or self.data_dir is not None

    def client(self, create: bool = False) -> "Client":
        """With neither option, the service at TALLYTREE_URL or at the usual address."""
        if self.data_dir is None:
            url = self.url if self.url is not None else os.environ.get("TALLYTREE_URL") or None
            return tallytree.connect() if url is None else tallytree.connect(url)
        if self.url is not None:
            raise InvalidRequest("Give --url or --data-dir, not both.")
        if not create and not self.data_dir.exists():
            raise InvalidRequest(f"There is no store in {self.data_dir}.")
        announce_compiling()
        return tallytree.open(self.data_dir)


@dataclass(frozen=True)
class Reading:
    """The fields of ReadOptions."""

    heading: ClassVar = "Reading a file"
    missing: list[str] | None = option("A,B", "Read these cell values as missing.")
    text: list[str] | None = option("COLUMNS", "Keep these columns as text.")
    encoding: str | None = option("NAME", "The file's encoding, if not UTF-8, UTF-16 or Windows-1252.")
    delimiter: str | None = option("CHAR", "What stands between cells; \\t for a tab.")
    decimal: str | None = DECIMAL_MARK
    date_order: str | None = DATE_ORDER
    header_row: int | None = option("N", "The line of the column names; 0 for none.")
    keep_empty_rows: bool | None = flag("Read a row of empty cells as missing values.")
    sheet: str | None = option("NAME", "The sheet of a workbook.")
    user_missing: bool | None = flag(
        "Read a .sav file's user-missing codes as missing.", "--user-missing/--no-user-missing"
    )
    labelled_as: str | None = option("codes|labels", "What a text file holds in a dataset's labelled columns.")

    def options(self) -> dict[str, Any]:
        lists = {name: read_columns(words, ()) for name, words in given(self).items() if type(words) is list}
        return given(self) | lists | ({"delimiter": "\t"} if self.delimiter == "\\t" else {})

    def refuse(self) -> None:
        """A stored dataset was read when it was uploaded, so these options would do nothing."""
        for name in given(self):
            raise InvalidRequest(f"{option_for(name)} is for reading a file. Give it to `tallytree upload`.")


def data_in(file: str) -> Any:
    """What the SDK should read for this argument."""
    if file == "-":
        return sys.stdin.buffer
    if not Path(file).exists():
        hint = "" if Path(file).suffix else " To name a stored dataset, add --url."
        raise UnreadableFile(f"There is no file {file!r}.{hint}")
    return Path(file)


@contextmanager
def dataset_in(file: str, place: Place, reading: Reading, about: Sequence[str] | None = None) -> Iterator["Dataset"]:
    """The stored dataset of that name, or the file as a dataset in a scratch store.

    `about` is the words of the command that name columns, unless it uses them all.
    """
    if place.named:
        reading.refuse()
        with place.client() as client:
            try:
                dataset = client.dataset(file)
            except UnknownDataset as error:
                hint = " That is a file: store it with `tallytree upload`, or leave out --url and --data-dir."
                raise UnknownDataset(error.detail + hint * os.path.isfile(file)) from None  # noqa: PTH113
            yield dataset
        return
    data = data_in(file)
    announce_compiling()
    with tallytree.open() as client:
        dataset = client.upload(_name_for(file), data, **reading.options())
        tell_notes(dataset._fields(), about)
        yield dataset


def _name_for(file: str) -> str:
    """A dataset's name, which a tree records and its SQL selects from."""
    stem = Path(file).name.partition(".")[0]
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in stem).strip("_")[:128] or "data"
