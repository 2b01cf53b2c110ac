"""Time per epoch: fitwell through its HTTP API beside JAX, PyTorch and scikit-learn."""

import argparse
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from networks import STANDARD, Network, draw_ragged
from peak import peak_gflops
from peers.epochs import TRAININGS, median_epoch_seconds
from peers.process import peer_process
from report import mean_ratio, milliseconds, print_machine, print_section, print_table, times
from service import Service, first_cores, serve

# Our contenders are named by their `compute_precision`, each with the peers that it is held to.
RIVALS = {"auto": list(TRAININGS), "f32": [peer for peer in TRAININGS if peer != "torch-bf16"]}
LABELS = {
    "sklearn": "scikit-learn",
    "torch": "PyTorch",
    "torch-bf16": "PyTorch bf16",
    "jax": "JAX",
    "f32": "fitwell f32",
    "auto": "fitwell auto",
}
LONG_JOB_FLOPS = 1e11

# Seconds per epoch by contender.
Timings = dict[str, float]


def main() -> None:
    options = parse_options()
    groups = {
        "standard": [STANDARD[number] for number in options.networks],
        "ragged": draw_ragged(options.ragged, options.seed),
    }
    networks = [network for group in groups.values() for network in group]
    contenders = [name for name in LABELS if name in options.contenders]
    precisions = [name for name in contenders if name in RIVALS]
    peak = peak_gflops() if precisions else {}

    print_machine()
    print(f"Ragged shapes are drawn with --seed {options.seed}.")
    for precision in precisions:
        print(f"Peak of one core for {LABELS[precision]}: {peak[precision]:.0f} GFLOP/s.")
    for n_cores in options.cores:
        print_section(
            f"Milliseconds per epoch on {n_cores} {'core' if n_cores == 1 else 'cores'}",
            f"The best of {options.runs} interleaved runs. Peers: the median epoch, without the "
            "first or any compilation. fitwell: by the client's clock from POST to `succeeded`, "
            "a long job less a one-epoch job, over the epochs between them.",
        )
        timings = dict(measure(networks, contenders, first_cores(n_cores), options.runs))
        cores_peak = {precision: gflops * n_cores for precision, gflops in peak.items()}
        print_timings(timings, contenders, cores_peak)
        for precision in precisions:
            print_summary(timings, groups, precision)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    numbers = "; ".join(f"{number}: {network}" for number, network in STANDARD.items())
    add("--networks", nargs="*", type=int, choices=STANDARD, default=list(STANDARD), help=numbers)
    add("--ragged", type=int, default=2, help="how many ragged shapes to draw (default: 2)")
    add("--seed", type=int, default=random.randrange(10**6), help="of that draw (default: fresh)")
    add("--cores", nargs="+", type=int, default=[1, 2], help="numbers of cores (default: 1 2)")
    add("--contenders", nargs="+", choices=LABELS, default=list(LABELS))
    add("--runs", type=int, default=2, help="runs of which the best counts (default: 2)")
    return parser.parse_args()


def measure(
    networks: Sequence[Network], contenders: Sequence[str], cores: Sequence[int], n_runs: int
) -> Iterator[tuple[Network, Timings]]:
    """Contenders take turns on each network, so a change in the machine's load meets them all."""
    with ExitStack() as stack:
        peers = {p: stack.enter_context(peer_process(cores)) for p in contenders if p in TRAININGS}
        precisions = [name for name in contenders if name in RIVALS]
        service = stack.enter_context(serve(cores)) if precisions else None
        for network in networks:
            ours = OurRuns(service, network) if service else None
            best: Timings = {}
            for _ in range(n_runs):
                for peer, process in peers.items():
                    seconds = process.submit(median_epoch_seconds, peer, network).result()
                    best[peer] = min(seconds, best.get(peer, seconds))
                if ours:
                    best |= {precision: ours.run_again(precision) for precision in precisions}
            yield network, best


class OurRuns:
    """Times fitwell on one network."""

    def __init__(self, service: Service, network: Network) -> None:
        self.service = service
        self.network = network
        self.examples = network.examples()
        self.dataset_id = service.upload(self.examples.to_csv())["id"]
        self.best_seconds: dict[tuple[str, int], float] = {}
        # The first job on a dataset also encodes it, which would flatter the difference.
        service.train(network.job(self.dataset_id, 1))

    def run_again(self, precision: str) -> float:
        """Seconds per epoch, from the best long job and the best short job so far."""
        n_more = self.network.epochs_worth(LONG_JOB_FLOPS)
        short_seconds, _ = self._train(precision, 1)
        long_seconds, accuracy = self._train(precision, 1 + n_more)
        self.examples.check_learned(f"{LABELS[precision]} on {self.network}", accuracy)
        if long_seconds <= short_seconds:
            raise SystemExit("a long job took no longer than a short one: the machine is too busy")
        return (long_seconds - short_seconds) / n_more

    def _train(self, precision: str, n_epochs: int) -> tuple[float, float]:
        body = self.network.job(self.dataset_id, n_epochs, compute_precision=precision)
        job, seconds = self.service.train(body)
        if job["result"]["epochs_run"] != n_epochs:
            raise SystemExit(f"a job of {n_epochs} epochs ran {job['result']['epochs_run']}")
        key = precision, n_epochs
        self.best_seconds[key] = min(seconds, self.best_seconds.get(key, seconds))
        return self.best_seconds[key], job["result"]["validation"]["accuracy"]


def speedup(timings: Timings, precision: str) -> float | None:
    """The fastest rival's time over ours, if any rival ran."""
    rivals = [timings[peer] for peer in RIVALS[precision] if peer in timings]
    return min(rivals) / timings[precision] if rivals else None


def print_timings(
    timings: dict[Network, Timings], contenders: Sequence[str], peak: dict[str, float]
) -> None:
    precisions = [name for name in contenders if name in RIVALS]
    header = ["Network", "Rows", "Batch", *(LABELS[name] for name in contenders)]
    header += [f"{what}, {name}" for what in ("Speed-up", "Share of peak") for name in precisions]

    def row(network: Network, seconds: Timings) -> Iterator[str]:
        yield from (str(network), f"{network.rows:,}", str(network.batch))
        yield from (milliseconds(seconds[name]) for name in contenders)
        for name in precisions:
            ratio = speedup(seconds, name)
            yield times(ratio) if ratio else "–"
        for name in precisions:
            yield f"{network.epoch_flops() / seconds[name] / (peak[name] * 1e9):.0%}"

    print_table(header, (list(row(*entry)) for entry in timings.items()))
    print()


def print_summary(
    timings: dict[Network, Timings], groups: dict[str, list[Network]], precision: str
) -> None:
    rival = "the fastest f32 peer" if precision == "f32" else "the fastest peer"
    for group, networks in groups.items():
        ratios = {n: ratio for n in networks if (ratio := speedup(timings[n], precision))}
        if ratios:
            worst = min(ratios, key=ratios.__getitem__)
            print(
                f"- {LABELS[precision]} against {rival}, {group} networks: geometric mean "
                f"**{mean_ratio(ratios.values())}**, worst {times(ratios[worst])} ({worst})."
            )


if __name__ == "__main__":
    main()
