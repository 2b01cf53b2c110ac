"""Time and peak memory as the rows, the jobs and a column's categories grow."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import synthetic
from networks import Network
from report import figure, megabytes, print_section, print_table, times
from service import Json, first_cores, serve

WIDTHS = (16, 64, 64, 4)
BATCH = 128
N_EPOCHS = 2
METHOD = (
    f"{N_EPOCHS} epochs of {' → '.join(map(str, WIDTHS))}, from POST to `succeeded`. The server is "
    "started afresh after the upload; memory is its peak resident size less its size when idle."
)
MEMORY_HEADER = ["Idle, MB", "Memory, MB", "Features as f32, MB", "Ratio"]

SHARED_ROWS = 1_000_000
CATEGORY_ROWS = 200_000
CATEGORY_COUNTS = (5, 5_000)


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int
    idle_bytes: int


@dataclass(frozen=True)
class Stored:
    """A data directory that holds one dataset, and a job on it."""

    data_dir: Path
    job: Json

    def run(self, n_jobs: int = 1, **changes: object) -> Usage:
        """Runs jobs at once, a core each, in a server that has not seen the upload's peak."""
        with serve(first_cores(n_jobs), self.data_dir) as service:
            idle_bytes = service.rss_bytes()
            start = time.perf_counter()
            bodies = [self.job | changes | {"seed": seed} for seed in range(n_jobs)]
            with ThreadPoolExecutor(n_jobs) as clients:
                jobs = [job for job, _ in clients.map(service.train, bodies)]
            seconds = time.perf_counter() - start
            last_start = max(datetime.fromisoformat(job["started_at"]) for job in jobs)
            if any(datetime.fromisoformat(job["finished_at"]) < last_start for job in jobs):
                raise SystemExit("the jobs were meant to run at once, but ran in turn")
            return Usage(seconds, service.peak_rss_bytes() - idle_bytes, idle_bytes)


def sharing() -> None:
    print_section("Memory of jobs on the same data", f"{SHARED_ROWS:,} rows. {METHOD}")
    with _stored(SHARED_ROWS) as stored:
        print_table(
            ["Jobs at once", *MEMORY_HEADER],
            ([str(n), *_memory_cells(stored.run(n), SHARED_ROWS)] for n in (1, 2)),
        )


def scaling(row_counts: Sequence[int]) -> None:
    print_section("Time and memory by rows", f"One core. {METHOD}")

    def row(n_rows: int) -> list[str]:
        with _stored(n_rows) as stored:
            usage = stored.run()
        seconds = [figure(usage.seconds), figure(usage.seconds / n_rows * 1e6)]
        return [f"{n_rows:,}", *seconds, *_memory_cells(usage, n_rows)]

    print_table(["Rows", "Seconds", "Per million rows", *MEMORY_HEADER], map(row, row_counts))


def categories() -> None:
    print_section(
        "A column of many categories",
        f"One core, {CATEGORY_ROWS:,} rows, with one more column; the faster of two runs. {METHOD}",
    )

    def usage(n_categories: int) -> Usage:
        codes = np.random.default_rng(0).integers(n_categories, size=CATEGORY_ROWS)
        # Naming the type keeps a column of so many values from being left out as free text.
        features = {"types": {"shop": "category"}}
        with _stored(CATEGORY_ROWS, shop=synthetic.names("shop", codes)) as stored:
            return min((stored.run(features=features) for _ in range(2)), key=lambda u: u.seconds)

    usages = {count: usage(count) for count in CATEGORY_COUNTS}
    few = usages[CATEGORY_COUNTS[0]]
    print_table(
        ["Categories", "Seconds", "Ratio", "Memory, MB", "Ratio"],
        (
            [
                f"{count:,}",
                figure(used.seconds),
                times(used.seconds / few.seconds),
                megabytes(used.peak_bytes),
                times(used.peak_bytes / few.peak_bytes),
            ]
            for count, used in usages.items()
        ),
    )


def _memory_cells(usage: Usage, n_rows: int) -> list[str]:
    encoded_bytes = n_rows * WIDTHS[0] * 4
    sizes = map(megabytes, (usage.idle_bytes, usage.peak_bytes, encoded_bytes))
    return [*sizes, times(usage.peak_bytes / encoded_bytes)]


@contextmanager
def _stored(n_rows: int, **more_columns: NDArray[np.object_]) -> Iterator[Stored]:
    """`n_rows` counts the validation rows too."""
    network = Network(WIDTHS, rows=n_rows * 4 // 5, batch=BATCH)
    with tempfile.TemporaryDirectory(prefix="fitwell-bench-") as data_dir:
        with serve(data_dir=Path(data_dir)) as service:
            dataset = service.upload(network.examples().to_csv(**more_columns))
        yield Stored(Path(data_dir), network.job(dataset["id"], N_EPOCHS))
