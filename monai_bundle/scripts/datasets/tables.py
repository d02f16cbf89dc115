"""CSV files as spreadsheets save and open them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from defusedcsv import csv as safe_csv

from ..errors import InputError
from ..text_files import decode_text
from .vocabulary import plain

SEPARATORS = ",;\t"
MAX_TITLE_LINES = 20


@dataclass(frozen=True)
class Row:
    cells: dict[str, str]
    """By the name of each column that was asked for and is there."""
    place: str


def read_table(path: Path, columns: Mapping[str, Sequence[str]]) -> tuple[set[str], list[Row]]:
    """The columns found, and the rows that are not empty. ``columns`` gives each one's other names, best first."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"The table {path} cannot be read: {error.strerror}.") from None
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a spreadsheet's own format. Save it as CSV.")
    text = decode_text(content) or ""
    lines = _lines(path, text, {plain(name) for column, others in columns.items() for name in (column, *others)})
    header = [plain(name) for name in next(lines, ("", []))[1]]
    found = {}
    for column, others in columns.items():
        if name := next((name for name in map(plain, (column, *others)) if name in header), None):
            if header.count(name) > 1:
                raise InputError(f"{path} has two columns named '{name}'. Remove one.")
            found[column] = header.index(name)
    rows = []
    for place, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(f"{place} has more cells than the header has names. Put quotes around a cell.")
        rows.append(Row({column: "".join(cells[index : index + 1]) for column, index in found.items()}, place))
    return set(found), rows


def _lines(path: Path, text: str, names: Set[str]) -> Iterator[tuple[str, list[str]]]:
    """From the header on. That is the first line to name two known columns, as a title may stand above it."""
    lines = list(io.StringIO(text, newline=""))
    headers = (
        (start, separator)
        for start, line in enumerate(lines[:MAX_TITLE_LINES])
        for separator in SEPARATORS
        if len(names & {plain(cell).strip('"') for cell in line.split(separator)}) > 1
    )
    start, separator = next(headers, (0, ","))
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [_as_typed(cell.strip()) for cell in cells]):
                yield f"{path}, line {start + reader.line_num}", cells
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num} cannot be read: {error}.") from None


def _as_typed(cell: str) -> str:
    """Undo the quote with which ``write_table`` keeps a cell from being a formula."""
    return cell[1:].replace("\\|", "|") if re.match(r"'([@+=%-]|\\\|)", cell) else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """CSV that a spreadsheet opens, with no cell taken for a formula."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        safe_csv.writer(file).writerows([header, *rows])
