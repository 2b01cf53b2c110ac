"""Test loss and time to fit on real tables: the default job beside CatBoost and RealMLP."""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from peers.fits import FITS, Outcome, fit_and_score
from peers.process import peer_process
from report import figure, mean_ratio, print_machine, print_section, print_table, times
from service import Json, first_cores, serve
from tables import LOG_LOSS_OFFSET, MIN_TEST_ROWS, Table, read_index

LABELS = {"fitwell": "fitwell", "catboost": "CatBoost", "realmlp": "RealMLP"}


@dataclass(frozen=True)
class Ours:
    """Means over the seeds."""

    test_loss: float
    validation_loss: float
    seconds: float
    seconds_with_probe: float | None


@dataclass(frozen=True)
class Comparison:
    table: Table
    ours: Ours | None
    peers: dict[str, Outcome]


def main() -> None:
    options = parse_options()
    tables = read_index(options.folder, options.tables)
    peers = [peer for peer in FITS if peer in options.contenders]
    with_ours = "fitwell" in options.contenders
    results = options.folder / "peers.json" if options.recorded else options.peer_results

    print_machine()
    print_section(
        "Test loss (seconds to fit on one core)",
        "Log-loss for classes, RMSE for numbers. fitwell is timed from POST to `succeeded` with "
        f'`diagnosis.reference: "none"`, and is the mean over seeds {options.seeds} with settings '
        f"`{json.dumps(options.settings)}`. Ratios are our loss over the peer's, after adding "
        f"{LOG_LOSS_OFFSET} to each log-loss.",
    )
    if results and results.exists():
        print(f"Peers' figures found in {results.name} are reused: their times are not this run's.")
    comparisons: list[Comparison] = []

    def rows() -> Iterator[list[str]]:
        for table in tables:
            outcomes = {p: peer_outcome(p, table, results, options.recorded) for p in peers}
            ours = None
            if with_ours:
                ours = fit_ours(table, options.seeds, options.settings, options.probe)
            comparisons.append(Comparison(table, ours, outcomes))
            yield list(cells(comparisons[-1]))

    header = ["Table", *(LABELS[peer] for peer in peers)]
    if with_ours:
        header += ["fitwell", *(f"Over {LABELS[peer]}" for peer in peers)]
        header += ["Seconds with the probe", "Validation loss"]
    print_table(header, rows())
    print_means([c for c in comparisons if c.table.counts_in_means()], peers)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="CSV files and their index.json, as bench/tables.py describes")
    add("--tables", nargs="+", metavar="NAME", help="default: all")
    add("--contenders", nargs="+", choices=LABELS, default=list(LABELS))
    add("--seeds", nargs="+", type=int, default=[0], help="of our jobs (default: 0)")
    add("--settings", type=json.loads, default={}, metavar="JSON", help="added to our jobs")
    add("--no-probe", dest="probe", action="store_false", help="skip the timing with the probe")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--recorded", action="store_true", help="run no peer: read the folder's peers.json")
    add("--peer-results", type=Path, metavar="FILE", help="reuse peers' results, and add new ones")
    return parser.parse_args()


def peer_outcome(peer: str, table: Table, results: Path | None, recorded_only: bool) -> Outcome:
    """`results` is a JSON file, `{table: {peer: {"score": ..., "seconds": ...}}}`."""
    known: dict[str, dict[str, Outcome]] = {}
    if results and results.exists():
        known = json.loads(results.read_text())
    outcomes = known.setdefault(table.name, {})
    if peer not in outcomes:
        if recorded_only:
            raise SystemExit(f"{results} has no result for {peer} on {table.name}")
        with peer_process(first_cores(1)) as process:
            outcomes[peer] = process.submit(fit_and_score, peer, table).result()
        if results:
            results.write_text(json.dumps(known, indent=1))
    return outcomes[peer]


def fit_ours(table: Table, seeds: Sequence[int], settings: Json, probe: bool) -> Ours:
    with serve(first_cores(1)) as service:
        default = table.upload(service) | settings
        no_probe = default | {"diagnosis": {"reference": "none"}}
        runs = [service.train(no_probe | {"seed": seed}) for seed in seeds]
        return Ours(
            test_loss=fmean(table.test_loss(service, job) for job, _ in runs),
            validation_loss=fmean(table.loss(job["result"]["validation"]) for job, _ in runs),
            seconds=fmean(seconds for _, seconds in runs),
            # One seed only: later jobs on the same rows would find the probe cached.
            seconds_with_probe=service.train(default | {"seed": seeds[0]})[1] if probe else None,
        )


def cells(comparison: Comparison) -> Iterator[str]:
    table, ours = comparison.table, comparison.ours
    yield table.name if table.counts_in_means() else f"{table.name} †"
    for outcome in comparison.peers.values():
        yield f"{figure(outcome['score'], 4)} ({figure(outcome['seconds'], 2)})"
    if ours:
        yield f"{figure(ours.test_loss, 4)} ({figure(ours.seconds, 2)})"
        for outcome in comparison.peers.values():
            yield f"{table.loss_ratio(ours.test_loss, outcome['score']):.3f}"
        yield figure(ours.seconds_with_probe, 2) if ours.seconds_with_probe else "–"
        yield figure(ours.validation_loss, 4)


def print_means(comparisons: Sequence[Comparison], peers: Sequence[str]) -> None:
    print(f"\n† Fewer than {MIN_TEST_ROWS} test rows: in no mean.\n")
    for peer in peers:
        pairs = [(c.table, c.ours, c.peers[peer]) for c in comparisons if c.ours]
        if not pairs:
            continue
        losses = {t.name: t.loss_ratio(ours.test_loss, its["score"]) for t, ours, its in pairs}
        worst = max(losses, key=losses.__getitem__)
        speedups = [its["seconds"] / ours.seconds for _, ours, its in pairs]
        with_probe = [
            its["seconds"] / ours.seconds_with_probe
            for _, ours, its in pairs
            if ours.seconds_with_probe
        ]
        print(
            f"- Against {LABELS[peer]}, geometric means: **{mean_ratio(losses.values())}** its "
            f"loss (lower on {sum(ratio < 1 for ratio in losses.values())} of {len(losses)} "
            f"tables; worst {times(losses[worst])}, {worst}), at {mean_ratio(speedups)} its speed"
            + (f", or {mean_ratio(with_probe)} with the probe." if with_probe else ".")
        )


if __name__ == "__main__":
    main()
