"""What regularisers and activations add to an epoch, and whether late epochs slow down."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from networks import STANDARD, Network
from report import milliseconds, print_section, print_table, times
from service import Json, Service, first_cores, serve

EXTRAS: dict[str, Json] = {
    "dropout": {"regularization": {"dropout": 0.2}},
    "L1": {"regularization": {"penalty": "l1"}},
    **{
        name: {"model": {"activation": name}}
        for name in ("tanh", "sigmoid", "gelu", "silu", "selu")
    },
}
N_ROUNDS = 9
N_EPOCHS = 3

# Each drives many weights, or their moments, towards the denormal numbers that slow a CPU down.
STRONG_REGULARISERS: dict[str, Json] = {
    "L2 of 1, Adam": {"regularization": {"lambda": 1}},
    "L2 of 1, SGD with momentum": {
        "regularization": {"lambda": 1},
        "optimizer": {"kind": "sgd", "momentum": 0.9, "learning_rate": 0.01},
    },
    "L1 of 0.01": {"regularization": {"lambda": 0.01, "penalty": "l1"}},
    "Weight decay of 10": {"regularization": {"lambda": 0, "weight_decay": 10}},
}
LONG_RUN_EPOCHS = 1000
N_LONG_RUNS = 7


def epoch_seconds(service: Service, body: Json) -> list[float]:
    """Runs a job, and returns the length of each epoch but the first by the server's clock."""
    job, _ = service.train(body)
    metrics = service.get(f"/v1/jobs/{job['id']}/metrics?limit=10000")["items"]
    return [end["elapsed_s"] - start["elapsed_s"] for start, end in pairwise(metrics)]


def extras(networks: Sequence[Network]) -> None:
    print_section(
        "Regularisers and activations over the bare epoch",
        f"One core. Each job's fastest epoch by `elapsed_s`, over that of a bare job (ReLU and L2) "
        f"run just before it; the median of {N_ROUNDS} such pairs, so that drift cancels.",
    )

    def row(service: Service, network: Network) -> list[str]:
        dataset_id = service.upload(network.examples().to_csv())["id"]

        def fastest(settings: Json) -> float:
            return min(epoch_seconds(service, network.job(dataset_id, N_EPOCHS, **settings)))

        pairs = [[(fastest({}), fastest(e)) for _ in range(N_ROUNDS)] for e in EXTRAS.values()]
        extra = [median(seconds / bare - 1 for bare, seconds in rounds) for rounds in pairs]
        bare = median(bare for rounds in pairs for bare, _ in rounds)
        return [str(network), milliseconds(bare), *(f"{share:+.0%}" for share in extra)]

    with serve(first_cores(1)) as service:
        print_table(["Network", "Bare, ms", *EXTRAS], (row(service, n) for n in networks))


def late_epochs() -> None:
    network = STANDARD[1]
    n_compared = LONG_RUN_EPOCHS // 10
    print_section(
        "Late epochs against early ones",
        f"One core, {network}, {LONG_RUN_EPOCHS} epochs. The fastest by `elapsed_s` of the first "
        f"{n_compared} and of the last {n_compared}, over {N_LONG_RUNS} runs.",
    )

    def rows(service: Service) -> Iterator[list[str]]:
        dataset_id = service.upload(network.examples().to_csv())["id"]
        for name, settings in {"Bare": {}, **STRONG_REGULARISERS}.items():
            job = network.job(dataset_id, LONG_RUN_EPOCHS, **settings)
            runs = [epoch_seconds(service, job) for _ in range(N_LONG_RUNS)]
            early = min(min(seconds[:n_compared]) for seconds in runs)
            late = min(min(seconds[-n_compared:]) for seconds in runs)
            yield [name, milliseconds(early), milliseconds(late), times(late / early)]

    with serve(first_cores(1)) as service:
        print_table(["Regulariser", "Early, ms", "Late, ms", "Late over early"], rows(service))
