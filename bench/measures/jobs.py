"""What the service adds around training: throughput of small jobs, and the latency of one."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from networks import STANDARD, Network
from report import figure, milliseconds, print_section, print_table, times
from service import first_cores, serve

N_SMALL_JOBS = 40
SMALL_JOB_EPOCHS = 200
N_ROUNDS = 3

TINY = Network((8, 128, 128, 3), rows=240, batch=128)
TINY_JOB_EPOCHS = 5
N_SAMPLES = 50


def throughput() -> None:
    network = STANDARD[1]
    print_section(
        "Many small jobs",
        f"{N_SMALL_JOBS} jobs of {SMALL_JOB_EPOCHS} epochs on {network}, from the first POST until "
        f"all have succeeded; the best of {N_ROUNDS} interleaved rounds.",
    )
    csv = network.examples().to_csv()

    def jobs_per_second(n_cores: int) -> float:
        with serve(first_cores(n_cores)) as service:
            job = network.job(service.upload(csv)["id"], SMALL_JOB_EPOCHS)
            start = time.perf_counter()
            for job_id in [service.submit(job | {"seed": seed}) for seed in range(N_SMALL_JOBS)]:
                service.wait(job_id)
            return N_SMALL_JOBS / (time.perf_counter() - start)

    rounds = [(jobs_per_second(1), jobs_per_second(2)) for _ in range(N_ROUNDS)]
    one, two = map(max, zip(*rounds, strict=True))
    print_table(
        ["Jobs a second, one core", "Two cores", "Ratio"],
        [[figure(one), figure(two), times(two / one)]],
    )


def latency() -> None:
    examples = TINY.examples()
    print_section(
        "Latency of a tiny job",
        f"{TINY_JOB_EPOCHS} epochs of {TINY} on {len(examples.y)} rows, from POST to `succeeded`, "
        f"{N_SAMPLES} times, each on a new upload. A sync is a 4 KiB append and its fsync, on the "
        "data directory's disk.",
    )
    with serve() as service:
        csv = examples.to_csv()
        jobs = [TINY.job(service.upload(csv)["id"], TINY_JOB_EPOCHS) for _ in range(N_SAMPLES)]
        samples = {
            "The job": [service.train(job)[1] for job in jobs],
            "One sync": list(_sync_seconds(service.data_dir.parent / "sync")),
        }
    print_table(
        ["", "Median, ms", "90th percentile, ms"],
        (
            [name, milliseconds(median(seconds)), milliseconds(quantiles(seconds, n=10)[-1])]
            for name, seconds in samples.items()
        ),
    )


def _sync_seconds(path: Path) -> Iterator[float]:
    with path.open("wb", buffering=0) as file:
        for _ in range(N_SAMPLES):
            start = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            yield time.perf_counter() - start
