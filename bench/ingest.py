"""Times the upload of a large CSV against pandas and pyarrow merely parsing it, on two cores."""

import argparse
import math
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from report import figure, megabytes, print_machine, print_section, print_table, times
from service import first_cores, serve

NUMBER_COLUMNS = 24
BLOCK_ROWS = 50_000
CORES = 2

T = TypeVar("T")


@dataclass(frozen=True)
class Sample:
    path: Path
    rows: int
    first_mean: float

    @property
    def typed_bytes(self) -> int:
        """Eight bytes for a number and four for a category."""
        return self.rows * (8 * NUMBER_COLUMNS + 4)


def write_sample(path: Path, size_mb: int) -> Sample:
    """Standard normal numbers to four decimals and one category, in a block that is repeated."""
    random = np.random.default_rng(0)
    block = pd.DataFrame(random.standard_normal((BLOCK_ROWS, NUMBER_COLUMNS)).round(4))
    block = block.add_prefix("x")
    block["label"] = random.choice([f"class_{level}" for level in range(20)], BLOCK_ROWS)
    text = block.to_csv(index=False, header=False).encode()
    repeats = math.ceil(size_mb * 1e6 / len(text))
    with path.open("wb") as file:
        file.write(",".join(block.columns).encode() + b"\n")
        for _ in range(repeats):
            file.write(text)
        # Otherwise the first upload would wait for the disk to take this file too.
        os.fsync(file.fileno())
    return Sample(path, BLOCK_ROWS * repeats, float(block["x0"].mean()))


def time_upload(sample: Sample, cores: list[int]) -> tuple[float, int]:
    """Seconds until a new server has answered 201, and the most memory that it has held."""
    with serve(cores) as service:
        start = time.perf_counter()
        dataset = service.upload(sample.path)
        seconds = time.perf_counter() - start
        mean = dataset["columns"][0]["mean"]
        if dataset["rows"] != sample.rows or not math.isclose(mean, sample.first_mean):
            raise SystemExit(f"the upload was misread: {dataset}")
        return seconds, service.peak_rss_bytes()


def time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    del result  # Only now, so that freeing it is not timed.
    return seconds


def measure(sample: Sample, cores: list[int], rounds: int) -> list[str]:
    """One row of the report.

    Each of the three runs its rounds in a row, after one that is not counted. A virtual machine's
    first touch of a page is slow, so in turns each would pay for what the one before had not used.
    """

    def repeat(run: Callable[[], T]) -> list[T]:
        return [run() for _ in range(rounds + 1)][1:]

    uploads = repeat(partial(time_upload, sample, cores))
    by_pandas = repeat(partial(time_call, partial(pd.read_csv, sample.path)))
    by_pyarrow = repeat(partial(time_call, partial(pyarrow.csv.read_csv, sample.path)))
    size = sample.path.stat().st_size
    ours = median(seconds for seconds, _ in uploads)
    peak = max(peak for _, peak in uploads)
    peers = [median(by_pandas), median(by_pyarrow)]
    return [
        megabytes(size),
        *(f"{figure(seconds)} ({megabytes(size / seconds)})" for seconds in (ours, *peers)),
        *(times(seconds / ours) for seconds in peers),
        megabytes(peak),
        times(peak / sample.typed_bytes),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000], metavar="MB")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    cores = first_cores(CORES)
    os.sched_setaffinity(0, cores)
    pyarrow.set_cpu_count(CORES)

    print_machine()
    print_section(
        "Ingest",
        f"Median seconds (MB/s) of {arguments.rounds} rounds. fitwell receives the file over "
        "loopback, parses, profiles, stores and syncs it, sharing its cores with the client; "
        f"pandas {pd.__version__} and pyarrow {pyarrow.__version__} only parse it, from the page "
        "cache.",
    )
    header = ["CSV, MB", "fitwell", "pandas", "pyarrow", "Speed over pandas", "Over pyarrow"]
    with tempfile.TemporaryDirectory(prefix="fitwell-ingest-") as scratch:
        samples = (write_sample(Path(scratch) / "table.csv", size) for size in arguments.sizes)
        print_table(
            [*header, "Peak memory, MB", "Over the typed data"],
            (measure(sample, cores, arguments.rounds) for sample in samples),
        )


if __name__ == "__main__":
    main()
