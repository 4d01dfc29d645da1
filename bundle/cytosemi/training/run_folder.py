"""The folder of one training run: what it was started with, and whether it may go on."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cytosemi import ranks
from cytosemi.errors import InputError
from cytosemi.inference.saved_model import MODEL_FILES
from cytosemi.outputs import OutputFolder
from cytosemi.training.migration import RUN_RECORD

FORMAT_VERSION = 3
CHECKPOINT = "checkpoint.pt"
_RESULTS = [*(f"model/{name}" for name in MODEL_FILES), "report.html"]


class RunFolder:
    """Lock `output_dir` for a run, refusing one that holds a run with other data or settings.

    Only the first rank opens it.

    Args:
        output_dir: The folder.
        settings: The whole config, flattened.
        inputs: Digests of what the run reads, by name.
        suggests_labels: Whether `label_next.csv` is among its results.
    """

    def __init__(
        self, output_dir: Path, settings: Mapping[str, Any], inputs: Mapping[str, str], suggests_labels: bool = True
    ) -> None:
        self.outputs = OutputFolder(Path(output_dir))
        self.root = self.outputs.root
        self._results = [*_RESULTS, *(["label_next.csv"] if suggests_labels else [])]
        fresh = {"format_version": FORMAT_VERSION, "settings": settings, "inputs": inputs, "finished": False}
        self.record: dict[str, Any] = json.loads(json.dumps(fresh, default=str))
        try:
            if ranks.on_first(self._take_over):
                raise SystemExit(0)
            self._refuse_other_data()
        except BaseException:
            self.close()
            raise

    def update(self, **fields: Any) -> None:
        self.record.update(fields)
        self.outputs.write_text(RUN_RECORD, json.dumps(self.record, indent=1))

    def close(self) -> None:
        self.outputs.close()

    def _refuse_other_data(self) -> None:
        if any(inputs != self.record["inputs"] for inputs in ranks.gather(self.record["inputs"])):
            raise InputError("The ranks see different data or models. Give every machine the same copy.")

    def _take_over(self) -> bool:
        """Whether the run is finished already."""
        self.outputs.open().claim([RUN_RECORD])
        if (self.root / RUN_RECORD).exists():
            earlier = json.loads((self.root / RUN_RECORD).read_text(encoding="utf-8"))
            self._refuse_changes(earlier)
            if earlier["finished"] and all((self.root / name).exists() for name in self._results):
                print(f"The run in {self.root} is already finished. Its model is {self.root / 'model'}.")
                return True
            self.record = earlier
        self.outputs.claim([CHECKPOINT, *self._results])
        return False

    def _refuse_changes(self, earlier: Mapping[str, Any]) -> None:
        if earlier["format_version"] > FORMAT_VERSION:
            raise InputError(f"The run in {self.root} was made by a newer cytosemi. Upgrade to go on with it.")
        before, now = earlier["settings"], self.record["settings"]
        changed = [name for name in sorted({*before, *now}) if before.get(name) != now.get(name)]
        if earlier["format_version"] < FORMAT_VERSION:
            changed = [name for name in changed if _is_users_change(name, before, now)]
        changes = [f"{name} was {before.get(name)}, is now {now.get(name)}" for name in changed]
        changes += [
            f"the {name} changed"
            for name, value in self.record["inputs"].items()
            if earlier["inputs"].get(name) != value
        ]
        if changes:
            raise InputError(
                f"{self.root} holds another run: {'; '.join(changes[:5])}. Nothing was overwritten. "
                "Give another --output_dir, or the earlier data and settings."
            )


def _is_users_change(name: str, before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Between formats, the configs' wiring differs and components gain arguments. New options are off by default."""
    if name not in before or name not in now:
        return "#" not in name
    return not any(str(settings[name]).startswith(("@", "$", "['@")) for settings in (before, now))


def digest(parts: Sequence[object]) -> str:
    """One fingerprint of texts and of files' contents, so that a moved data set is still the same one."""
    whole = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        else:
            whole.update(repr(part).encode())
    return whole.hexdigest()
