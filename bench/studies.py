"""Checks forecasts against really adding the rows, and times searches and sweeps against peers."""

import argparse
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_breast_cancer, load_digits, make_friedman1

import synthetic
from peers import tuning
from report import figure, print_machine, print_section, print_table, times
from service import Json, Service, ServiceError, first_cores, serve
from verdicts import tasks as known

VALIDATION_ROWS = 2000
FORECAST_ROWS = (300, 1000)
TRIALS = 30
SWEEP_ROUNDS = 3
LAMBDAS = [0, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1]
SMALL: Json = {"preset": "plain", "model": {"hidden": [64, 64]}, "early_stopping": True}
PATIENT: Json = SMALL | {"optimizer": {"batch_size": 32, "epochs": 300}}
NO_PROBE: Json = {"diagnosis": {"reference": "none"}}

Rows = tuple[synthetic.Floats, NDArray[Any]]


@dataclass(frozen=True)
class Task:
    """The training rows, followed by the validation rows. Whole-number targets are classes."""

    name: str
    x: synthetic.Floats
    y: NDArray[Any]
    n_train: int

    def with_train_rows(self, n_train: int) -> "Task":
        rows = np.r_[:n_train, self.n_train : len(self.y)]
        return Task(self.name, self.x[rows], self.y[rows], n_train)

    def upload(self, service: Service) -> Json:
        """Uploads the rows, and returns the default job."""
        target = synthetic.names("class", self.y) if self.y.dtype.kind == "i" else self.y
        file = synthetic.to_csv(self.x, self.n_train, {synthetic.TARGET: target})
        dataset = service.upload(file)["id"]
        return {"dataset": dataset, "target": synthetic.TARGET, "split": {"column": synthetic.PART}}


def made_up(n_train: int, seed: int) -> list[Task]:
    """Tasks whose curves differ: steep and flat, with and without a floor of noise."""
    n_rows, random = n_train + VALIDATION_ROWS + seed, np.random.default_rng(seed)

    def classes(n_features: int, n_classes: int, noise: float) -> Rows:
        x, scores = synthetic.taught(n_rows, n_features, n_classes)
        return x, (scores + random.normal(0, noise, scores.shape)).argmax(axis=1)

    def numbers(n_features: int, noise: float) -> Rows:
        x, scores = synthetic.taught(n_rows, n_features, 1)
        return x, scores[:, 0] + random.normal(0, noise, n_rows)

    friedman_x, friedman_y = make_friedman1(n_rows, noise=1, random_state=seed)
    tasks = {
        "5 classes": classes(20, 5, 0.2),
        "2 noisy classes": classes(10, 2, 1),
        "numbers": numbers(12, 0.2),
        "noisy numbers": numbers(30, 1),
        "Friedman 1": (friedman_x.astype(np.float32).round(3), friedman_y),
    }
    return [Task(name, x, y, n_train) for name, (x, y) in tasks.items()]


def search_tasks() -> list[Task]:
    """The default space was chosen on the first three, and on six tables that are not here."""

    def bundled(name: str, rows: Rows) -> Task:
        order = np.random.default_rng(0).permutation(len(rows[1]))
        return Task(name, rows[0][order].astype(np.float32), rows[1][order], 2 * len(order) // 3)

    def of_family(index: int) -> Task:
        task = known.Task(seed=0, index=index)
        rows = task.draw(2000 + VALIDATION_ROWS)
        y = rows.y.astype(np.int64) if task.n_classes else rows.y
        return Task(str(task).rsplit(",", 1)[0], rows.x.astype(np.float32).round(3), y, 2000)

    return [
        bundled("digits", load_digits(return_X_y=True)),
        *(task for task in made_up(1500, 0) if task.name in ("5 classes", "Friedman 1")),
        bundled("breast cancer", load_breast_cancer(return_X_y=True)),
        *map(of_family, (2, 13, 30, 43, 47)),
    ]


def study(service: Service, body: Json) -> tuple[Json, float]:
    """The succeeded study, and the seconds since its POST by this client's clock."""
    start = time.perf_counter()
    found = service.post("/v1/studies", body)
    while found["finished_at"] is None:
        found = service.get(f"/v1/studies/{found['id']}?wait=60")
    if found["status"] != "succeeded":
        raise ServiceError(f"the study ended as {found['status']}: {found['error']}")
    return found, time.perf_counter() - start


def jobs_of(service: Service, found: Json) -> list[Json]:
    return list(service.get(f"/v1/jobs?study={found['id']}&limit=1000")["items"])


def loss(scored: Json) -> float:
    return float(scored["validation"]["loss"])


def forecast(seeds: range) -> None:
    print_section(
        "Size curve",
        "Each forecast against a job that really has the rows, on the same validation rows.",
    )
    cases: dict[tuple[str, int], list[tuple[float, float, float, bool]]] = {}
    tasks = [(t, n) for n in FORECAST_ROWS for seed in seeds for t in made_up(10 * n, seed)]
    with serve() as service:
        for index, (task, n_rows) in enumerate(tasks):
            # The default recipe is slower, so it gets the smallest tasks of one seed.
            for preset in ["plain", "tuned"] if index < 5 else ["plain"]:
                job = PATIENT if preset == "plain" else {}
                body = task.with_train_rows(n_rows).upload(service) | job | NO_PROBE
                result = study(service, {"kind": "size_curve", "job": body})[0]["result"]
                for told in result["forecast"]:
                    larger = task.with_train_rows(told["rows"]).upload(service)
                    real = loss(service.train(body | larger)[0]["result"])
                    low, high = told["interval"]
                    misses = [abs(x / real - 1) for x in (told["loss"], loss(result["points"][-1]))]
                    case = (misses[0], misses[1], (high - low) / 2 / real, low <= real <= high)
                    cases.setdefault((preset, told["factor"]), []).append(case)
    print_table(
        [
            "Preset",
            "Rows",
            "Inside the 90% interval",
            "Median miss",
            "Median half-width",
            "Miss of “no change”",
        ],
        (
            [
                preset,
                f"{factor}×",
                f"{sum(case[3] for case in found)} of {len(found)}",
                *(f"{median(case[at] for case in found):.1%}" for at in (0, 2, 1)),
            ]
            for (preset, factor), found in cases.items()
        ),
    )


def against_random(seeds: range) -> None:
    print_section(
        "Search against random search",
        f"{TRIALS} trials each in the default space, with {len(seeds)} seeds: geometric means.",
    )

    def rows(service: Service) -> Iterator[list[str]]:
        for task in search_tasks():
            job = task.upload(service) | SMALL | NO_PROBE

            def search(seed: int, job: Json = job, **settings: Any) -> tuple[float, int]:
                body = {"kind": "search", "job": job, "trials": TRIALS, "seed": seed, **settings}
                found, _ = study(service, body)
                results = [trial["result"] for trial in jobs_of(service, found) if trial["result"]]
                return loss(found["result"]["best"]), sum(one["epochs_run"] for one in results)

            ours = [search(seed) for seed in seeds]
            blind = [search(seed, sampler="random", prune=False) for seed in seeds]
            wins = sum(a[0] < b[0] for a, b in zip(ours, blind, strict=True))
            means = [geometric_mean(x[at] for x in runs) for at in (0, 1) for runs in (ours, blind)]
            yield [task.name, *map(figure, means), f"{wins} of {len(seeds)}"]

    with serve() as service:
        header = ["Task", "Loss", "Random's loss", "Epochs", "Random's epochs", "Wins"]
        print_table(header, rows(service))


def seconds_to_reach(service: Service, search: Json, goal: float, limit_s: float) -> float:
    """From a search's submission to the end of its first trial with a loss of `goal` or less."""
    found = service.post("/v1/studies", {"kind": "search", "time_limit_s": limit_s, **search})
    while True:
        found = service.get(f"/v1/studies/{found['id']}?wait=0.25")
        done = [trial for trial in jobs_of(service, found) if trial["status"] == "succeeded"]
        ends = [trial["finished_at"] for trial in done if loss(trial["result"]) <= goal]
        if ends or found["finished_at"]:
            break
    service.send("DELETE", f"/v1/studies/{found['id']}")
    start = datetime.fromisoformat(found["created_at"])
    return (datetime.fromisoformat(min(ends)) - start).total_seconds() if ends else math.inf


def against_optuna(seeds: range) -> None:
    print_section(
        "Search against Optuna over scikit-learn",
        f"How much sooner the best loss of Optuna's {TRIALS} trials is reached, on one core each, "
        "by seed. A dash: not in a third of its time.",
    )
    plain: Json = {"preset": "plain", "early_stopping": True}
    jobs = {"Same network": plain | NO_PROBE, "With the probe": plain, "`tuned`": {}}
    rows, every_ratio = [], []

    def shown(ratio: float) -> str:
        return times(ratio, 2) if ratio else "–"

    with serve(cores=first_cores(1)) as service:
        for task in search_tasks():
            peers_s, ratios = [], []
            for seed in seeds[:3]:
                goal, peer_s = tuning.optuna_search(task.x, task.y, task.n_train, TRIALS, seed)
                # A new upload each, so that no search finds the probe of another.
                bodies = (task.upload(service) | job | {"seed": seed} for job in jobs.values())
                searches = ({"job": body, "seed": seed} for body in bodies)
                ratios.append(
                    [peer_s / seconds_to_reach(service, s, goal, peer_s / 3) for s in searches]
                )
                peers_s.append(peer_s)
            by_job = zip(*ratios, strict=True)
            cells = [", ".join(map(shown, job)) for job in by_job]
            rows.append([task.name, figure(median(peers_s)), *cells])
            every_ratio += ratios
    rows.append(["Median", "", *(shown(median(job)) for job in zip(*every_ratio, strict=True))])
    print_table(["Task", "Optuna's seconds", *jobs], rows)


def sweep(_: range) -> None:
    cores = len(os.sched_getaffinity(0))
    print_section(
        "Sweep against validation_curve",
        f"{len(LAMBDAS)} values of λ, each for 100 epochs of `plain`, on {cores} cores.",
    )
    task = made_up(3000, 0)[0]
    runs: dict[str, list[tuple[float, float]]] = {"scikit-learn": []}
    with serve() as service:
        for _round in range(SWEEP_ROUNDS):
            runs["scikit-learn"].append(tuning.sweep(task.x, task.y, task.n_train, LAMBDAS, cores))
            for name, settings in [("The fits alone", NO_PROBE), ("With probe and verdicts", {})]:
                # A new upload, so that no round finds the probe of another.
                job = task.upload(service) | {"preset": "plain"} | settings
                found, seconds = study(service, {"kind": "sweep", "job": job, "values": LAMBDAS})
                runs.setdefault(name, []).append((loss(found["result"]["best"]), seconds))

    def row(name: str) -> list[str]:
        pairs = zip(runs["scikit-learn"], runs[name], strict=True)
        ratios = sorted(peer[1] / own[1] for peer, own in pairs)
        seconds = median(seconds for _, seconds in runs[name])
        return [name, figure(seconds), ", ".join(map(times, ratios)), figure(runs[name][0][0])]

    print_table(["", "Median seconds", "Speed-up in each round", "Best loss"], map(row, runs))


MEASURES: dict[str, Callable[[range], None]] = {
    "forecast": forecast,
    "random": against_random,
    "optuna": against_optuna,
    "sweep": sweep,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"some of {', '.join(MEASURES)}; default: all")
    parser.add_argument("--seeds", type=int, default=4, help="`optuna` takes at most three")
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(MEASURES):
        parser.error(f"no measure is named {min(unknown)}")
    print_machine()
    for measure in arguments.measures or MEASURES:
        MEASURES[measure](range(arguments.seeds))
