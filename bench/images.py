"""Convolutional networks on Fashion-MNIST: speed, the default job, and a small set's diagnosis."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from statistics import median

import fashion
from measures.epoch import epoch_seconds
from peers import convnets
from peers.process import peer_process
from report import figure, print_machine, print_section, print_table, times
from service import Json, Service, first_cores, serve

N_ROUNDS = 3
N_FEW = 2000
SMALL_NETWORK: Json = {
    "preset": "plain",
    "model": {
        "conv": [{"channels": channels, "pool": 2} for channels in convnets.CHANNELS],
        "hidden": [convnets.HIDDEN],
        "batch_norm": True,
    },
}


def speed() -> None:
    print_section(
        "An epoch beside the peers",
        f"Images a second, counting the {convnets.N_TRAIN:,} trained on; an epoch also scores "
        f"{2 * convnets.N_VALIDATION:,}. The median of {N_ROUNDS} turns each.",
    )
    images = fashion.load("train")[: convnets.N_TRAIN + convnets.N_VALIDATION]

    def row(n_cores: int) -> list[str]:
        cores = first_cores(n_cores)
        with serve(cores) as service, ExitStack() as stack:
            peers = {name: stack.enter_context(peer_process(cores)) for name in convnets.TRAININGS}
            job = SMALL_NETWORK | {
                "dataset": service.upload(images.to_npz())["id"],
                "split": {"validation": convnets.N_VALIDATION / len(images.y), "test": 0},
                "optimizer": {"epochs": 2, "batch_size": convnets.BATCH},
                "diagnosis": {"reference": "none"},
            }

            def turns() -> Iterator[float]:
                for precision in ("auto", "f32"):
                    yield epoch_seconds(service, job | {"compute_precision": precision})[0]
                for name, process in peers.items():
                    yield process.submit(convnets.epoch_seconds, name).result()

            seconds = [
                median(own) for own in zip(*(list(turns()) for _ in range(N_ROUNDS)), strict=True)
            ]
        rates = [figure(convnets.N_TRAIN / own) for own in seconds]
        return [str(n_cores), *rates, times(min(seconds[2:]) / seconds[0])]

    header = ["Cores", "fitwell", "fitwell f32", *convnets.TRAININGS, "Over the fastest peer"]
    print_table(header, (row(n_cores) for n_cores in (1, 2)))


def _run(service: Service, name: str, job: Json) -> tuple[Json, list[str]]:
    """The job's diagnosis, and its row of a table."""
    finished, seconds = service.train(job)
    test = service.post(f"/v1/jobs/{finished['id']}/evaluate", {})
    diagnosis = service.get(f"/v1/jobs/{finished['id']}/diagnosis")
    figures = [str(finished["result"]["epochs_run"]), figure(seconds), figure(test["loss"])]
    return diagnosis, [name, *figures, f"{test['accuracy']:.2%}", diagnosis["verdict"]]


def _uploads(service: Service, images: fashion.Images) -> Json:
    test = service.upload(fashion.load("t10k").to_npz())["id"]
    return {"dataset": service.upload(images.to_npz())["id"], "split": {"test_dataset": test}}


HEADER = ["Job", "Epochs", "Seconds", "Test loss", "Test accuracy", "Verdict"]


def default() -> None:
    print_section(
        "The default job",
        "Two cores. It splits the 60,000 training images itself, and is scored once on the "
        "official test images. The seconds run from the POST to the diagnosis.",
    )
    with serve(first_cores(2)) as service:
        job = _uploads(service, fashion.load("train"))
        print_table(HEADER, [_run(service, "Default", job)[1]])


def few() -> None:
    print_section(
        f"{N_FEW:,} training images",
        "The small network under `plain`, its remedies as the diagnosis gives them, and the "
        "default job. 500 more images validate, and the official test images score.",
    )

    def rows(service: Service) -> Iterator[list[str]]:
        data = _uploads(service, fashion.load("train")[: N_FEW + 500])
        yield _run(service, "Default", data)[1]
        diagnosis, row = _run(service, "`plain`", data | SMALL_NETWORK)
        yield row
        for remedy in diagnosis["remedies"]:
            if remedy["action"] in ("stop_early", "augment", "flip"):
                yield _run(service, f"Remedy `{remedy['action']}`", remedy["job"])[1]

    with serve(first_cores(2)) as service:
        print_table(HEADER, rows(service))


PARTS: dict[str, Callable[[], None]] = {"speed": speed, "default": default, "few": few}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    print_machine()
    for part in parser.parse_args().only or PARTS:
        PARTS[part]()
