"""The run folder: the one record of a study. Trials write it, and everything else reads it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqrl import storage

FORMAT = 1


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    @property
    def agent(self) -> Path:
        return self.path / "agent"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    def read(self) -> dict[str, Any]:
        """The trial's status and, once it has completed, its result."""
        if not (self.path / "trial.json").exists():
            return {"status": "pending"}
        return storage.read_record(self.path / "trial.json", FORMAT, "a trial")

    def write(self, record: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        storage.write_record(self.path / "trial.json", record, FORMAT)

    def update(self, **changes: Any) -> None:
        self.write(self.read() | changes)

    def rows(self) -> list[dict[str, Any]]:
        """The whole rows of metrics. A crash can leave part of one at the end."""
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        return [json.loads(line) for line in lines]

    def append_row(self, row: dict[str, Any]) -> None:
        with self.metrics.open("a") as file:
            file.write(storage.to_json(row) + "\n")

    def forget_rows_after(self, step: int) -> None:
        kept = (storage.to_json(row) + "\n" for row in self.rows() if row["step"] <= step)
        storage.write_bytes(self.metrics, "".join(kept).encode())


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / "study.json").exists()

    @property
    def stop_request(self) -> Path:
        """While this file exists, trials save their work and stop."""
        return self.path / ".stop"

    def read(self) -> dict[str, Any]:
        return storage.read_record(self.path / "study.json", FORMAT, "a run folder")

    def write(self, record: dict[str, Any]) -> None:
        storage.write_record(self.path / "study.json", record, FORMAT)

    def trial(self, name: str) -> TrialFolder:
        return TrialFolder(self.path / "trials" / name)
