"""CSV as spreadsheets save it, and CSV that is safe to open in one."""

import csv
import difflib
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from cytosemi.data.text import fold, read_text
from cytosemi.errors import InputError

Columns = Mapping[str, Sequence[str]]  # each column's headings, folded; the first that a table has is used

_HEADER_WITHIN_ROWS = 50
# Apostrophes are skipped so that text which already looks escaped is escaped again, and reads back as it was.
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?([eE][-+]?\d+)?\Z)['\s]*[-=+@]")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return csv_lines([header, *rows])


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which our reader drops."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
    return buffer.getvalue()


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and cells. The `required` columns must be there, and the first of them never empty."""
    text = read_text(path, cure="Save it from the spreadsheet as 'CSV UTF-8'.")
    try:
        delimiter, header_index, header = _find_header(text, columns)
        positions = _column_positions(path, header, columns, required)
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        numbered = [(reader.line_num, cells) for cells in islice(reader, header_index + 1, None)]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table ({error}). Look for a quote that is never closed.") from None
    rows = []
    for line, cells in numbered:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than headings. Quote text that holds '{delimiter}'.")
        row = dict.fromkeys(columns, "")
        row.update({column: _unescape(cells[index]) for column, index in positions.items() if index < len(cells)})
        if not any(row.values()) or (_heading(cells[0]) == header[0] and list(map(_heading, cells)) == header):
            continue
        if any("\n" in cell or "\0" in cell for cell in row.values()):
            raise InputError(f"{path}, line {line}: a cell spans lines. Look for a quote that is never closed.")
        if not row[required[0]]:
            raise InputError(f"{path}, line {line}: the {required[0]} is empty. Fill it in, or delete the row.")
        rows.append((line, row))
    return rows


def _find_header(text: str, columns: Columns) -> tuple[str, int, list[str]]:
    """The delimiter, row number and headings of the row that names most of our columns."""
    candidates = [
        (delimiter, index, list(map(_heading, cells)))
        for delimiter in ",;\t|"
        for index, cells in enumerate(
            islice(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), _HEADER_WITHIN_ROWS)
        )
    ]

    def score(candidate: tuple[str, int, list[str]]) -> list[int]:
        found = [bool(set(names) & set(candidate[2])) for names in columns.values()]
        return [found[0], sum(found), next(iter(columns)) in candidate[2]]

    return max(candidates, key=score, default=(",", 0, []))


def _column_positions(path: Path, header: list[str], columns: Columns, required: Sequence[str]) -> dict[str, int]:
    positions = {}
    others = [heading for heading in header if all(heading not in names for names in columns.values())]
    for column, names in columns.items():
        if heading := next((name for name in names if name in header), None):
            if header.count(heading) > 1:
                raise InputError(f"{path} has two columns named '{heading}'. Rename or delete one.")
            positions[column] = header.index(heading)
        elif near := difflib.get_close_matches(column, others, n=1, cutoff=0.8):
            raise InputError(f"{path} has a column '{near[0]}' but none named '{column}'. Correct the heading.")
    if missing := [column for column in required if column not in positions]:
        raise InputError(f"{path} has no '{missing[0]}' column. Its header should be like: {','.join(columns)}")
    return positions


def _heading(cell: str) -> str:
    return re.sub(r"[-_]", "", fold(cell))


def _unescape(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
