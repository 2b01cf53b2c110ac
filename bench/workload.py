"""A real table and some jobs on it, for the benchmarks that test the service itself."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from service import ROOT, Json

PENGUINS = (ROOT / "examples" / "penguins.csv").read_bytes()


def job(dataset: str, hidden: list[int], epochs: int, **more: object) -> Json:
    return {
        "dataset": dataset,
        "target": "species",
        "preset": "plain",
        "model": {"hidden": hidden},
        "optimizer": {"epochs": epochs},
        "regularization": {"dropout": 0.1},
        "diagnosis": {"reference": "none"},
        **more,
    }


def tiny_job(dataset: str, **more: object) -> Json:
    return job(dataset, [16], 5, **more)


def endless_job(dataset: str) -> Json:
    return job(dataset, [256, 256], 1_000_000)


@contextmanager
def database(data_dir: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(data_dir / "fitwell.db")) as connection, connection:
        yield connection


def check(holds: object, complaint: str) -> None:
    """Ends the benchmark with a failing status unless `holds`."""
    if not holds:
        raise SystemExit(f"FAILED: {complaint}")
