"""Going on after a kill, to the very model that an unbroken run gives."""

import io
from collections.abc import Mapping
from typing import Any

import torch
from ignite.engine import Engine, Events

from cytosemi import ranks
from cytosemi.training.run_folder import CHECKPOINT, RunFolder


class ResumeHandler:
    """Save the run's state after each epoch, and load it at the start. List it after the handlers that it saves.

    Args:
        run: The run's folder.
        state: Everything with a `state_dict` that training changes, by name.
        seed: Seeds torch afresh for each epoch, so that no generator's state needs saving.
    """

    def __init__(self, run: RunFolder, state: Mapping[str, Any], seed: int) -> None:
        self.run, self.state, self.seed = run, state, seed

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._load)
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: torch.manual_seed(hash((self.seed, engine.state.epoch))))
        if ranks.is_first():
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)
            engine.add_event_handler(Events.COMPLETED, self._finish)

    def _load(self, engine: Engine) -> None:
        if (checkpoint := ranks.on_first(self._read)) is None:
            return
        saved = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)
        for name, part in self.state.items():
            part.load_state_dict(saved["state"][name])
        engine.state.epoch, engine.state.iteration = saved["epoch"], saved["iteration"]
        print(f"Resuming after epoch {engine.state.epoch} of {engine.state.max_epochs}.")

    def _read(self) -> bytes | None:
        if (self.run.root / CHECKPOINT).exists():
            return (self.run.root / CHECKPOINT).read_bytes()
        self.run.update(finished=False)
        return None

    def _save(self, engine: Engine) -> None:
        if engine.state.epoch == engine.state.max_epochs:
            return  # ignite would take a finished state for a request to start afresh
        state = {name: part.state_dict() for name, part in self.state.items()}
        buffer = io.BytesIO()  # torch's own writer reports a full disk obscurely
        torch.save({"epoch": engine.state.epoch, "iteration": engine.state.iteration, "state": state}, buffer)
        self.run.outputs.write_bytes(CHECKPOINT, buffer.getvalue())

    def _finish(self) -> None:
        self.run.update(finished=True)
        self.run.outputs.remove(CHECKPOINT)
        self.run.close()
