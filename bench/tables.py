"""A folder of real tables, split the same way for every contender.

The folder holds CSV files, which may be compressed, and an `index.json` that lists them:
`[{"name": "adult", "file": "adult.csv.gz", "target": "income", "task": "binary"}, ...]`.
A task is `regression`, `binary` or `multiclass`. Only an empty cell is missing.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from service import Json, Service

PART = "benchmark_part"
PARTS = np.array(["train", "train", "train", "validation", "test"])
# Some log-losses are near 0, where a bare ratio would be all noise.
LOG_LOSS_OFFSET = 0.01
# A table with fewer test rows is shown, but left out of the means.
MIN_TEST_ROWS = 100


@dataclass(frozen=True)
class Table:
    name: str
    path: Path
    target: str
    regression: bool

    def read(self, as_text: bool = False) -> pd.DataFrame:
        dtype = str if as_text else None
        return pd.read_csv(self.path, dtype=dtype, keep_default_na=False, na_values=[""])

    def counts_in_means(self) -> bool:
        return int(np.count_nonzero(parts(len(self.read())) == "test")) >= MIN_TEST_ROWS

    def upload(self, service: Service) -> Json:
        """Uploads the cells as they are spelled, with the split, and returns the default job."""
        frame = self.read(as_text=True)
        frame[PART] = parts(len(frame))
        return {
            "dataset": service.upload(frame.to_csv(index=False).encode())["id"],
            "target": self.target,
            "task": "regression" if self.regression else "classification",
            "split": {"column": PART},
        }

    def loss(self, scores: Json) -> float:
        """From one of fitwell's sets of scores: RMSE for numbers, log-loss for classes."""
        return float(scores["rmse" if self.regression else "loss"])

    def test_loss(self, service: Service, job: Json) -> float:
        return self.loss(service.post(f"/v1/jobs/{job['id']}/evaluate", {}))

    def loss_ratio(self, loss: float, other_loss: float) -> float:
        offset = 0 if self.regression else LOG_LOSS_OFFSET
        return (loss + offset) / (other_loss + offset)


def parts(n_rows: int) -> NDArray[np.str_]:
    """Each row's side of the split, by a multiplicative hash of its position: 60%, 20%, 20%."""
    hashes = np.arange(n_rows, dtype=np.int64) * 2654435761 % 2**32
    return PARTS.take(hashes * len(PARTS) >> 32)


def read_index(folder: Path, names: Sequence[str] | None) -> list[Table]:
    """The named tables, or else all of them, the smallest file first."""
    tables = {
        entry["name"]: Table(
            entry["name"], folder / entry["file"], entry["target"], entry["task"] == "regression"
        )
        for entry in json.loads((folder / "index.json").read_text())
    }
    if unknown := [name for name in names or [] if name not in tables]:
        raise SystemExit(f"no table is named {unknown[0]}; there are: {', '.join(tables)}")
    return sorted((tables[name] for name in names or tables), key=lambda t: t.path.stat().st_size)
