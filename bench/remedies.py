"""Whether verdicts and remedies hold on fresh rows of real tables, and across split seeds."""

import argparse
import json
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from holdout import Holdout, to_csv
from report import print_section, print_table, share
from service import Json, Service, ServiceError, serve
from tables import Table, read_index

MIN_FRESH_ROWS, MAX_FRESH_ROWS = 500, 5000
FEW_ROWS, SPLIT_SEEDS = 150, 10
# As ratios to a job's own loss on the fresh rows.
MUCH_BETTER, WORSE = 0.7, 1.05
CONTENT = ("good_fit", "data_limited")
JOBS: dict[str, Json] = {
    "default": {},
    "plain": {"preset": "plain"},
    "plain, stopped early": {"preset": "plain", "early_stopping": True},
    "plain, long": {"preset": "plain", "optimizer": {"epochs": 1000}},
    "linear": {"model": {"hidden": []}},
}


@dataclass
class Outcome:
    table: str
    size: int
    job: str
    diagnosis: Json
    loss: float
    # Each postable remedy in order: its `action`, fresh `loss`, and `ratio` to the job's loss.
    remedies: list[Json]
    # That ratio for the best job that any diagnosis on this upload offered.
    best_ratio: float = math.inf

    @property
    def verdict(self) -> str:
        return str(self.diagnosis["verdict"])

    @property
    def best_own_ratio(self) -> float:
        return float(min((remedy["ratio"] for remedy in self.remedies), default=math.inf))


def main() -> None:
    options = parse_options()
    tables = [table for folder in options.folders for table in read_index(folder, None)]
    if unknown := set(options.tables or []) - {table.name for table in tables}:
        raise SystemExit(f"no table is named {min(unknown)}")
    tables = [table for table in tables if not options.tables or table.name in options.tables]
    lengths = {table: len(table.read()) for table in tables}
    saved: Json = {}
    with serve() as service, ThreadPoolExecutor(2) as threads:
        if options.only != "agreement":
            draws = [
                (t, n) for t in tables for n in options.sizes if lengths[t] - n >= MIN_FRESH_ROWS
            ]
            found = threads.map(lambda d: try_remedies(service, d[0], d[1], options.seed), draws)
            outcomes = [outcome for some in found for outcome in some]
            saved["remedies"] = [asdict(outcome) for outcome in outcomes]
            print(f"{len(outcomes)} jobs on {len(draws)} uploads, with --seed {options.seed}.")
            print_contradictions(outcomes)
            print_first_remedies(outcomes)
            print_counts(outcomes)
        if options.only == "agreement" or (options.agreement and not options.only):
            enough = [table for table in tables if lengths[table] >= FEW_ROWS]
            told = threads.map(lambda table: across_seeds(service, table, options.seed), enough)
            saved["agreement"] = {t.name: d for t, d in zip(enough, told, strict=True)}
            print_agreement(saved["agreement"])
    if options.save:
        options.save.write_text(json.dumps(saved))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folders", type=Path, nargs="+", metavar="FOLDER", help="as bench/tables.py describes")
    add("--tables", nargs="+", metavar="NAME", help="default: all")
    add("--sizes", type=int, nargs="+", default=[150, 600, 2500], help="rows in each upload")
    add("--agreement", action="store_true", help="also compare verdicts across split seeds")
    add("--only", choices=["remedies", "agreement"], help="run this part alone")
    add("--seed", type=int, default=0, help="of the rows that are drawn (default: 0)")
    add("--save", type=Path, metavar="FILE", help="write every job here as JSON")
    return parser.parse_args()


def draw(service: Service, table: Table, size: int, seed: int) -> tuple[Json, Holdout]:
    """The default job on some random rows, which keep their order, and others as fresh rows."""
    frame = table.read(as_text=True)
    random = np.random.default_rng([seed, size, zlib.crc32(table.name.encode())])
    order = random.permutation(len(frame))
    rows, fresh = frame.iloc[np.sort(order[:size])], frame.iloc[order[size:][:MAX_FRESH_ROWS]]
    job = {
        "dataset": service.upload(to_csv(rows))["id"],
        "target": table.target,
        "task": "regression" if table.regression else "classification",
    }
    # The fresh rows are drawn at random, so a shuffle is the split that they answer.
    return service.shuffled(job), Holdout(fresh, rows, table.target, table.regression)


def try_remedies(service: Service, table: Table, size: int, seed: int) -> list[Outcome]:
    base, fresh = draw(service, table, size, seed)

    def key(spec: Json) -> str:
        return json.dumps(spec | {"name": None, "tags": [], "diagnosis": None}, sort_keys=True)

    jobs = {name: service.train(base | settings)[0] for name, settings in JOBS.items()}
    losses = {key(job["spec"]): fresh.loss(service, job) for job in jobs.values()}

    def loss_of(spec: Json) -> float:
        if key(spec) not in losses:
            try:
                # Its diagnosis is never read, so it needs no probe.
                job, _ = service.train(spec | {"diagnosis": {"reference": "none"}})
                losses[key(spec)] = fresh.loss(service, job)
            except ServiceError as error:
                print(f"A remedy failed on {size} rows of {table.name}, and is worse: {error}")
                losses[key(spec)] = math.inf
        return losses[key(spec)]

    outcomes = []
    for name, job in jobs.items():
        diagnosis = service.get(f"/v1/jobs/{job['id']}/diagnosis")
        outcome = Outcome(table.name, size, name, diagnosis, loss_of(job["spec"]), [])
        for remedy in (remedy for remedy in diagnosis["remedies"] if "job" in remedy):
            spec = service.dry_run(remedy["job"])["spec"]
            if spec["split"] == job["spec"]["split"]:
                loss = loss_of(spec)
                ratio = table.loss_ratio(loss, outcome.loss)
                outcome.remedies.append({"action": remedy["action"], "loss": loss, "ratio": ratio})
        outcomes.append(outcome)
    best = min((remedy["loss"] for o in outcomes for remedy in o.remedies), default=math.inf)
    for outcome in outcomes:
        outcome.best_ratio = table.loss_ratio(best, outcome.loss)
    return outcomes


def across_seeds(service: Service, table: Table, seed: int) -> list[Json]:
    base, _ = draw(service, table, FEW_ROWS, seed)
    bodies = [base | {"split": base["split"] | {"seed": s}} for s in range(SPLIT_SEEDS)]
    return [service.get(f"/v1/jobs/{service.train(b)[0]['id']}/diagnosis") for b in bodies]


def groups(outcomes: Sequence[Outcome]) -> dict[str, Sequence[Outcome]]:
    sizes = sorted({outcome.size for outcome in outcomes})
    return {
        "All": outcomes,
        **{f"{size:,} rows": [o for o in outcomes if o.size == size] for size in sizes},
        **{name: [o for o in outcomes if o.job == name] for name in JOBS},
    }


def print_contradictions(outcomes: Sequence[Outcome]) -> None:
    print_section(
        "Verdicts against offers",
        "The share of all jobs that are told `good_fit` or `data_limited` while a job on offer has "
        f"{1 - MUCH_BETTER:.0%} less loss on fresh rows: squared error, or log-loss plus 0.01.",
    )
    rows = [
        [
            name,
            share(o.verdict in CONTENT and o.best_ratio <= MUCH_BETTER for o in some),
            share(o.verdict in CONTENT and o.best_own_ratio <= MUCH_BETTER for o in some),
        ]
        for name, some in groups(outcomes).items()
    ]
    print_table(["Jobs", "Offered on that upload", "Offered by its own diagnosis"], rows)


def print_first_remedies(outcomes: Sequence[Outcome]) -> None:
    print_section(
        "First remedies",
        "What the first postable remedy that keeps the split does to the loss on fresh rows.",
    )
    advised = [outcome for outcome in outcomes if outcome.remedies]
    actions = sorted({outcome.remedies[0]["action"] for outcome in advised})
    by_action = {f"`{a}`": [o for o in advised if o.remedies[0]["action"] == a] for a in actions}
    rows = [
        [
            name,
            share(o.remedies[0]["ratio"] > WORSE for o in some),
            share(o.remedies[0]["ratio"] < 2 - WORSE for o in some),
        ]
        for name, some in (groups(advised) | by_action).items()
    ]
    print_table(["Jobs", f"Over {WORSE - 1:.0%} worse", f"Over {WORSE - 1:.0%} better"], rows)


def print_counts(outcomes: Sequence[Outcome]) -> None:
    print_section("Counts", "Each verdict, and the diagnoses that offer each action.")
    verdicts = sorted({outcome.verdict for outcome in outcomes})
    rows = [
        [name, *(str(sum(o.verdict == verdict for o in some)) for verdict in verdicts)]
        for name, some in groups(outcomes).items()
    ]
    print_table(["Jobs", *(f"`{verdict}`" for verdict in verdicts)], rows)
    offers = [{remedy["action"] for remedy in o.diagnosis["remedies"]} for o in outcomes]
    actions = Counter(action for offer in offers for action in sorted(offer)).most_common()
    rows = [[f"`{action}`", share(action in offer for offer in offers)] for action, _ in actions]
    print_table(["Action", "Offered"], rows)


def print_agreement(diagnoses: dict[str, list[Json]]) -> None:
    print_section(
        "Agreement",
        f"The default job on {FEW_ROWS} rows under {SPLIT_SEEDS} split seeds: the share that give "
        "the commonest verdict other than `inconclusive`.",
    )
    rows, shares = [], []
    for name, told in diagnoses.items():
        counts = Counter(diagnosis["verdict"] for diagnosis in told).most_common()
        shares.append(max((n for v, n in counts if v != "inconclusive"), default=0) / len(told))
        rows.append([name, f"{shares[-1]:.0%}", ", ".join(f"`{v}` {n}" for v, n in counts)])
    print_table(["Table", "Agree", "Verdicts"], [*rows, ["Mean", f"{fmean(shares):.1%}", ""]])


if __name__ == "__main__":
    main()
