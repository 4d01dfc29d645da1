"""The output folder: one run at a time, whole files only, and nothing of the user's overwritten."""

import hashlib
import json
import os
import shutil
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from cytosemi.data.text import list_some
from cytosemi.errors import InputError

STATE_FOLDER = ".cytosemi"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Ledger:
    """What was written under a folder. Its paths are relative, so the folder can be moved."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.path = root / STATE_FOLDER / "ledger.jsonl"
        # Earlier versions of a file count too: a kill may fall between recording a new one and moving it in.
        self._digests: dict[str, set[str]] = defaultdict(set)
        for line in self.path.read_bytes().splitlines() if self.path.is_file() else ():
            with suppress(ValueError):  # a line cut short by a kill
                name, digest = json.loads(line)
                self._digests[name].add(digest)

    def record(self, name: str, digest: str) -> None:
        if digest not in self._digests[name]:
            with self.path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps([name, digest]))  # the leading newline closes a line cut short
            self._digests[name].add(digest)

    def lists(self, name: str) -> bool:
        return name in self._digests

    def is_unedited(self, name: str) -> bool:
        path = self.root / name
        return self.lists(name) and path.is_file() and file_digest(path) in self._digests[name]


class OutputFolder:
    """A locked folder that is written to atomically. Use it in `with`, or through `open` and `close`."""

    _ledger: Ledger

    def __init__(self, root: Path) -> None:
        self.root = Path(root).absolute()
        self._scratch = self.root / STATE_FOLDER / "partial"
        # The system drops this lock when its process ends, however that happens.
        self._run_lock = FileLock(self.root / STATE_FOLDER / "lock", thread_local=False)
        self._thread_lock = threading.Lock()

    def open(self) -> Self:
        if self._run_lock.is_locked:
            return self
        with _explaining_failure(self.root):
            self._scratch.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._run_lock.acquire(blocking=False)
            except Timeout:
                raise InputError(
                    f"Another run is writing to {self.root}. Wait for it, or choose another --output_dir."
                ) from None
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch.mkdir()
            self._ledger = Ledger(self.root)
        return self

    def close(self) -> None:
        self._run_lock.release()

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def claim(self, relative_paths: Iterable[str | Path]) -> None:
        """Refuse now, before any work is done, if writing these files would overwrite the user's."""
        names = map(self._name, relative_paths)
        taken = [name for name in names if os.path.lexists(self.root / name) and not self._ledger.is_unedited(name)]
        if taken:
            raise InputError(
                f"Will not overwrite {list_some(taken)} in {self.root}: not written by cytosemi, or edited since. "
                "Move them away, or choose another --output_dir."
            )

    @contextmanager
    def writing(self, relative: str | Path) -> Iterator[Path]:
        """Give a temporary path with the same suffix, and move it into place if the block succeeds."""
        name = self._name(relative)
        target = self.root / name
        temporary = self._scratch / (uuid.uuid4().hex + "".join(target.suffixes[-2:]))
        with _explaining_failure(target):
            try:
                yield temporary
                digest = file_digest(temporary)
                with self._thread_lock:
                    self.claim([name])
                    target.parent.mkdir(parents=True, exist_ok=True)
                    self._ledger.record(name, digest)
                    temporary.replace(target)
            finally:
                temporary.unlink(missing_ok=True)

    def write_bytes(self, relative: str | Path, data: bytes) -> None:
        with self.writing(relative) as path:
            path.write_bytes(data)

    def write_text(self, relative: str | Path, text: str) -> None:
        self.write_bytes(relative, text.encode(errors="replace"))

    def write_table(self, relative: str | Path, text: str) -> None:
        """Write CSV text with a byte-order mark, without which Excel misreads names that are not English."""
        self.write_text(relative, "\ufeff" + text)

    def remove(self, relative: str | Path) -> None:
        """Delete a file if it is ours and unedited; otherwise leave it."""
        name = self._name(relative)
        with self._thread_lock:
            if self._ledger.is_unedited(name):
                (self.root / name).unlink()

    def _name(self, relative: str | Path) -> str:
        path = Path(relative)
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"{relative} lies outside the output folder")
        return path.as_posix()


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Make room, or choose another --output_dir."
        ) from error
