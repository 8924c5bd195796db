"""Runs, and the file of their results."""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

Row = dict[str, Any]


@dataclass(frozen=True)
class Run:
    method: str
    corpus: str
    seed: int = 0  # of the draw, the validation split and training
    shots: int | None = None  # labels a class; None is the standard split
    share: float = 1.0  # of the standard training split
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    def __str__(self) -> str:
        size = f"{self.shots} a class" if self.shots else f"{self.share:.1%} of the split"
        return f"{self.method} on {self.corpus}, {size}, seed {self.seed} {self.options or ''}"


class Results:
    """A JSON Lines file, which several processes may fill at once.

    ``data`` names the inputs. Rows from other inputs stay in the file, and are not used.
    """

    def __init__(self, path: Path, data: str | None = None) -> None:
        self.path, self.data = path, data
        self.reload()

    def reload(self) -> None:
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        rows = [self._parse(line, number) for number, line in enumerate(lines, 1) if line.strip()]
        data = self.data or (rows[-1][1]["data"] if rows else None)
        self.rows = {key: row for key, row in rows if row["data"] == data}

    def _parse(self, line: bytes, number: int) -> tuple[str, Row]:
        try:
            row = json.loads(line)
            return Run(**row["run"]).key, {**row, "data": row["data"]}
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"Line {number} of {self.path} is not a run's row ({error}). Delete that line, and "
                "its run is repeated."
            ) from error

    def get(self, run: Run) -> Row | None:
        return self.rows.get(run.key)

    def add(self, run: Run, facts: Row) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        line = json.dumps({"run": asdict(run), "data": self.data, **facts})
        with self._lock("file"), self.path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            ended = file.read(1) in (b"", b"\n")  # an editor may have dropped the last line end
            file.write(f"{line}\n".encode() if ended else f"\n{line}\n".encode())
        self.reload()

    @contextmanager
    def claim(self, run: Run) -> Iterator[bool]:
        """Whether ``run`` is still to do, and no other process is at it."""
        lock = self._lock(run.key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            yield False
            return
        try:
            with self._lock("file"):
                self.reload()
            yield self.get(run) is None
        finally:
            lock.release()

    def _lock(self, name: str) -> FileLock:
        digest = hashlib.sha256(f"{self.path.resolve()} {name}".encode()).hexdigest()[:20]
        return FileLock(Path(tempfile.gettempdir()) / f"pyg_stc-{digest}.lock")
