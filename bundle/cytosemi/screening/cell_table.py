"""A slide's cells, kept on disk so that memory does not grow with their number."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

UNCLASSIFIED = "nucleus"
CROP_COLUMNS = ("crop_x", "crop_y", "crop_width", "crop_height")
_DECIMALS = 4


class CellTable:
    """Rows of named values. `label`, `flag` and `outline` are text; the rest are numbers, with NaN for none."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # a file of no name, which is gone when the process is
        self.columns: list[str] = []

    def close(self) -> None:
        self._database.close()

    def add(self, cells: Mapping[str, np.ndarray]) -> None:
        if not self.columns:
            self.columns = list(cells)
            # Columns are numbered, as their names hold the user's class names.
            self._database.execute(f"CREATE TABLE cells ({', '.join(map(self._column, cells))})")
        values = [(part.round(_DECIMALS) if part.dtype.kind == "f" else part).tolist() for part in cells.values()]
        self._database.executemany(
            f"INSERT INTO cells VALUES ({', '.join('?' * len(cells))})", zip(*values, strict=True)
        )

    def counts(self) -> dict[str, int]:
        """By label."""
        return dict(self._select(f"{self._column('label')}, COUNT(*)", "GROUP BY 1")) if self.columns else {}

    def whole_values(self, column: str, labels: Sequence[str]) -> np.ndarray:
        """Of the unflagged cells with these labels."""
        if not self.columns:
            return np.empty(0)
        rows = self._select(self._column(column), f"WHERE {self._is_whole(labels)}", labels)
        return np.fromiter((value for (value,) in rows), float)

    def derive(self, column: str, source: str, divisor: float, labels: Sequence[str]) -> None:
        """Add a column that holds `source` / `divisor` for the unflagged cells with these labels."""
        self.columns.append(column)
        self._database.execute(f"ALTER TABLE cells ADD {self._column(column)}")
        quotient = f"{self._column(column)} = ROUND({self._column(source)} / ?, 3)"
        self._database.execute(f"UPDATE cells SET {quotient} WHERE {self._is_whole(labels)}", (divisor, *labels))

    def ranked(self, column: str) -> Iterator[dict[str, Any]]:
        """Every cell, the highest in `column` first, with its place as `id`."""
        if self.columns:
            order = f"ORDER BY {self._column(column)} DESC, {self._column('y')}, {self._column('x')}"
            for place, row in enumerate(self._select("*", order), 1):
                yield dict(zip(self.columns, row, strict=True), id=place)

    def _column(self, name: str) -> str:
        return f"c{self.columns.index(name)}"

    def _is_whole(self, labels: Sequence[str]) -> str:
        return f"{self._column('flag')} = '' AND {self._column('label')} IN ({', '.join('?' * len(labels))})"

    def _select(self, what: str, how: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        return self._database.execute(f"SELECT {what} FROM cells {how}", values)
