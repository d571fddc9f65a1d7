"""Keeps a copy of a sweep on Google Drive, from which a new Colab session continues.

Training writes to the machine's own disk. On Drive a deleted file goes to the Trash and still counts against the quota,
so few checkpoints are written there, and none is deleted.
"""

import contextlib
import filecmp
import json
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from compart_jax.io import records, shards
from compart_jax.sweeps import planning

# Drive uploads a folder's files in any order, and a disconnect can lose some. This file lists what belongs there.
_LISTING = ".files.json"
_CHECKSUMS = "checksums.json"
_COPY_EVERY_SECONDS = 20
_CHECKPOINT_EVERY_SECONDS = 1800
_RUN_NAME = re.compile(r".*-seed\d+")


class DriveBackup:
    """Copies the runs of one sweep between `workdir` and `drive`.

    Every finished run's records are copied. Within `gigabytes`, so is a checkpoint of a run that has been training for
    half an hour, and with `keep_weights` each run's last one. The last one of a run that another starts from always is.
    """

    def __init__(self, workdir: Path, drive: Path, keep_weights: bool = False, gigabytes: float = 5) -> None:
        self._workdir, self._drive, self._keep_weights, self._most_bytes = workdir, drive, keep_weights, gigabytes * 1e9
        self._starting_points: tuple[str, ...] = ()
        self._done: set[str] = set()
        self._due_at: dict[str, float] = {}
        self._said: set[str] = set()

    def restore(self, planned: Sequence[planning.PlannedCondition]) -> None:
        """Brings back what an earlier session saved. A run that is not whole on Drive is left to be trained again."""
        self._starting_points = tuple(f"{each.after.name}-seed" for each in planned if each.after)
        for saved in _runs(self._drive):
            local, checkpoint = self._workdir / saved.name, _newest_checkpoint(saved)
            is_finished = _is_whole(saved, records.SUMMARY)
            needs_weights = not is_finished or saved.name.startswith(self._starting_points)
            if needs_weights and not checkpoint:
                # Also one that this session restored for another experiment, which needed no weights.
                if not _newest_checkpoint(local):
                    (local / records.SUMMARY).unlink(missing_ok=True)
                continue
            if needs_weights and checkpoint and not _newest_checkpoint(local):
                _copy_whole(checkpoint, local / records.CHECKPOINTS / checkpoint.name, _CHECKSUMS)
            if not (local / records.CONFIG).exists():
                _copy(saved, local, _records_of(saved) if is_finished else [records.CONFIG])
                self._done |= {saved.name} if is_finished else set()
        missing = [name for name in _beside_runs(self._drive) if not (self._workdir / name).exists()]
        _copy(self._drive, self._workdir, missing)

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Saves in the background, and once more however the block ends."""
        stop = threading.Event()

        def keep_saving() -> None:
            while not stop.wait(_COPY_EVERY_SECONDS):
                try:
                    self.save()
                except OSError as error:  # Drive may be full, or training may have just removed the checkpoint.
                    self._say_once(f"Copying to Drive failed, and will be tried again: {error.strerror or error}")

        thread = threading.Thread(target=keep_saving, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self.save()

    def save(self) -> None:
        _copy(self._workdir, self._drive, _beside_runs(self._workdir))
        for run in _runs(self._workdir):
            if run.name in self._done:
                continue
            if (run / records.SUMMARY).exists():
                is_starting_point = run.name.startswith(self._starting_points)
                if is_starting_point or self._keep_weights:
                    self._save_checkpoint(run, at_any_cost=is_starting_point)
                _copy_whole(run, self._drive / run.name, records.SUMMARY, _records_of(run))
                self._done.add(run.name)
            elif time.monotonic() > self._due_at.setdefault(run.name, time.monotonic() + _CHECKPOINT_EVERY_SECONDS):
                _copy(run, self._drive / run.name, [records.CONFIG])
                self._save_checkpoint(run, at_any_cost=False)
                del self._due_at[run.name]

    def _save_checkpoint(self, run: Path, at_any_cost: bool) -> None:
        if not (checkpoint := _newest_checkpoint(run)):
            return
        target = self._drive / checkpoint.relative_to(self._workdir)
        if _is_whole(target, _CHECKSUMS):
            return
        held = [*self._drive.glob(f"*/{records.CHECKPOINTS}"), checkpoint]
        size = sum((folder / name).stat().st_size for folder in held for name in _files(folder))
        if at_any_cost or size <= self._most_bytes:
            _copy_whole(checkpoint, target, _CHECKSUMS)
        else:
            self._say_once(f"Checkpoints may take {self._most_bytes / 1e9:g} GB of Drive, so no more are saved.")

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            print(f"warning: {text}", file=sys.stderr)


def copy_shards(source: Path, target: Path) -> bool:
    """Copies a folder that `prepare` made, unless the target has it. Returns whether the target has it now."""
    if not _is_whole(target, shards.MANIFEST) and _is_whole(source, shards.MANIFEST):
        _copy_whole(source, target, shards.MANIFEST)
    return _is_whole(target, shards.MANIFEST)


def _copy_whole(source: Path, target: Path, marker: str, names: Sequence[str] | None = None) -> None:
    """The listing goes first and the marker last, so that `_is_whole` is false of a copy that was cut short."""
    names = sorted(_files(source) if names is None else names, key=lambda name: name == marker)
    target.mkdir(parents=True, exist_ok=True)
    (target / _LISTING).write_text(json.dumps({"format_version": 1, "files": names}))
    _copy(source, target, names)


def _is_whole(folder: Path, marker: str) -> bool:
    try:
        listed = json.loads((folder / _LISTING).read_text())["files"] if (folder / _LISTING).exists() else []
    except ValueError:
        return False
    return all((folder / name).exists() for name in (marker, *listed))


def _copy(source: Path, target: Path, names: Sequence[str]) -> None:
    for name in names:
        if not ((target / name).exists() and filecmp.cmp(source / name, target / name)):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            # Under another name first, since a file that Drive had no room for would be left cut short.
            partial = (target / name).with_name(f".{Path(name).name}.partial")
            shutil.copy2(source / name, partial)
            partial.replace(target / name)


def _files(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file()]


def _runs(folder: Path) -> list[Path]:
    return sorted(path.parent for path in folder.glob(f"*/{records.CONFIG}"))


def _records_of(run: Path) -> list[str]:
    return [name for name in _files(run) if not name.startswith(f"{records.CHECKPOINTS}/")]


def _beside_runs(folder: Path) -> list[str]:
    """The sweep's plans, and the report."""
    others = [path for path in folder.glob("[!.]*") if not _RUN_NAME.fullmatch(path.name)]
    inside = [f"{path.name}/{name}" for path in others if path.is_dir() for name in _files(path)]
    return inside + [path.name for path in others if path.is_file()]


def _newest_checkpoint(run: Path) -> Path | None:
    found = [path for path in run.glob(f"{records.CHECKPOINTS}/*") if path.name.isdecimal()]
    return max((path for path in found if _is_whole(path, _CHECKSUMS)), key=lambda path: int(path.name), default=None)
