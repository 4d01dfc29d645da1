"""Recognise files that cytosemi wrote, so that a run's outputs are not taken for data."""

from pathlib import Path

from cytosemi.outputs import Ledger

ENHANCED_MARK = "Software", "cytosemi enhancer"  # a PNG text chunk, which stays with a copy of the file


def is_enhanced(path: Path) -> bool:
    with path.open("rb") as file:
        return "\0".join(ENHANCED_MARK).encode() in file.read(512)


class Provenance:
    """Looks files up in the ledgers of the folders above them. Each ledger is read once."""

    def __init__(self) -> None:
        self._ledgers: dict[Path, list[Ledger]] = {}

    def writer(self, path: Path) -> Path | None:
        """The output folder of the run that wrote this file, edited since or not."""
        entries = self._entries(path)
        return entries[0][0].root if entries else None

    def is_prediction(self, path: Path) -> bool:
        """Whether this is a predicted mask or table of labels that nobody has corrected."""
        return any(
            (name.startswith(("masks/", "instances/")) or name == "predictions.csv") and ledger.is_unedited(name)
            for ledger, name in self._entries(path.resolve())
        )

    def _entries(self, path: Path) -> list[tuple[Ledger, str]]:
        named = ((ledger, path.relative_to(ledger.root).as_posix()) for ledger in self._ledgers_over(path.parent))
        return [(ledger, name) for ledger, name in named if ledger.lists(name)]

    def _ledgers_over(self, folder: Path) -> list[Ledger]:
        if folder not in self._ledgers:
            above = self._ledgers_over(folder.parent) if folder != folder.parent else []
            try:
                ledger = Ledger(folder)
                self._ledgers[folder] = [ledger, *above] if ledger.path.is_file() else above
            except PermissionError:  # someone else's run, in a shared folder
                self._ledgers[folder] = above
        return self._ledgers[folder]
