"""Whether `compute_precision: "auto"` costs any accuracy against `"f32"`."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

import synthetic
from networks import Network
from report import figure, mean_ratio, print_section, print_table
from service import Json, Service, serve
from tables import LOG_LOSS_OFFSET, Table

PRECISIONS = ("auto", "f32")

# bf16 keeps 8 bits of each operand, so its rounding is some twenty times this noise.
NOISE = 1e-4
N_FEATURES = 4
N_TRAIN = 8_000
N_EPOCHS = 300


def real_tables(tables: Sequence[Table], seeds: Sequence[int]) -> None:
    print_section(
        "Precision on real tables",
        f"The default job's test loss (log-loss or RMSE), the mean over seeds {list(seeds)}. "
        f"{LOG_LOSS_OFFSET} is added to each log-loss before dividing.",
    )
    counted_ratios = []

    def rows(service: Service) -> Iterator[list[str]]:
        for table in tables:
            job = table.upload(service) | {"diagnosis": {"reference": "none"}}
            auto, f32 = (
                fmean(table.test_loss(service, done) for done in runs)
                for runs in _at_each_precision(service, job, seeds)
            )
            ratio = table.loss_ratio(auto, f32)
            if table.counts_in_means():
                counted_ratios.append(ratio)
            yield [table.name, figure(auto, 4), figure(f32, 4), f"{ratio:.3f}"]

    with serve() as service:
        print_table(["Table", *PRECISIONS, "Ratio"], rows(service))
    if counted_ratios:
        print(f"\nGeometric mean, tables with few test rows aside: {mean_ratio(counted_ratios)}.")


def noise_free(seeds: Sequence[int]) -> None:
    print_section(
        "Precision on a nearly noise-free regression",
        f"Validation RMSE after {N_EPOCHS} epochs of a cosine schedule, the mean over seeds "
        f"{list(seeds)}. The target has deviation 1, and noise of {NOISE}.",
    )
    x, taught = synthetic.taught(N_TRAIN + N_TRAIN // 4, N_FEATURES, 1)
    noise = np.random.default_rng(0).normal(0, NOISE, len(x))
    linear = x.sum(axis=1, dtype=np.float64) / N_FEATURES**0.5
    cases = {"Linear": (linear, ()), "A teacher network": (taught[:, 0], (64, 64))}

    def rows(service: Service) -> Iterator[list[str]]:
        for name, (y, hidden) in cases.items():
            network = Network((N_FEATURES, *hidden, 1), rows=N_TRAIN, batch=64)
            job = network.job(
                service.upload(synthetic.to_csv(x, N_TRAIN, {synthetic.TARGET: y + noise}))["id"],
                N_EPOCHS,
                model={"activation": "tanh"},
                optimizer={"learning_rate": 0.01, "schedule": "cosine"},
                regularization={"lambda": 0},
            )
            auto, f32 = (
                fmean(done["result"]["validation"]["rmse"] for done in runs)
                for runs in _at_each_precision(service, job, seeds)
            )
            yield [name, str(network), figure(auto), figure(f32), f"{auto / f32:.3f}"]

    with serve() as service:
        print_table(["Target", "Network", *PRECISIONS, "Ratio"], rows(service))


def hard_cases(seeds: Sequence[int]) -> None:
    print_section(
        "Precision on heavy tails",
        f"Validation loss, the mean over seeds {list(seeds)}. Each job stops early.",
    )
    n_train, random = 16_000, np.random.default_rng(0)
    x, taught = synthetic.taught(n_train + n_train // 4, 12, 1)
    y = taught[:, 0] + random.normal(0, 0.2, len(x))
    is_wild = random.random(x.shape) < 0.001
    rare = synthetic.names("class", (y > np.quantile(y, 0.999)).astype(int))
    units = 10.0 ** np.linspace(-1, 3, x.shape[1])
    cases: dict[str, tuple[synthetic.Floats, NDArray[Any], Json]] = {
        "0.1% of cells 1,000 times too large": (np.where(is_wild, 1000 * x, x), y, {}),
        "0.1% of targets 100 times too large": (x, np.where(is_wild[:, 0], 100 * y, y), {}),
        "A class of 0.1%": (x, rare, {}),
        "Unscaled features": ((x * units).astype(np.float32), y, {"features": {"scaling": "none"}}),
    }

    def rows(service: Service) -> Iterator[list[str]]:
        for name, (features, target, changes) in cases.items():
            file = synthetic.to_csv(features, n_train, {synthetic.TARGET: target})
            job = changes | {
                "dataset": service.upload(file)["id"],
                "target": synthetic.TARGET,
                "early_stopping": True,
                "diagnosis": {"reference": "none"},
            }
            for preset in ("plain", "tuned"):
                auto, f32 = (
                    fmean(done["result"]["validation"]["loss"] for done in runs)
                    for runs in _at_each_precision(service, job | {"preset": preset}, seeds)
                )
                yield [name, f"`{preset}`", figure(auto, 4), figure(f32, 4), f"{auto / f32:.3f}"]

    with serve() as service:
        print_table(["Case", "Preset", *PRECISIONS, "Ratio"], rows(service))


def _at_each_precision(service: Service, job: Json, seeds: Sequence[int]) -> list[list[Json]]:
    """The finished jobs by precision and seed. They are posted together to fill every core."""
    submitted = [
        [service.submit(job | {"compute_precision": precision, "seed": seed}) for seed in seeds]
        for precision in PRECISIONS
    ]
    return [[service.wait(job_id) for job_id in job_ids] for job_ids in submitted]
