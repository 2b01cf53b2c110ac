"""Remote workers: how a sweep scales, and what each worker costs the service. Needs nats-server."""

import argparse
import asyncio
import json
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles

from report import figure, megabytes, milliseconds, print_machine, print_section, print_table, times
from service import (
    HOST,
    Json,
    Service,
    binary,
    first_cores,
    nats_server,
    pinned,
    running,
    serve,
    until,
)
from synthetic import PART, TARGET, classification
from workload import PENGUINS, check, endless_job, tiny_job

N_ROUNDS = 3
N_VALUES = 32
LEAST_SPEED_UP = 1.8
REPORT_INTERVAL_S = 0.25
REPORTING_S = 4
N_SATURATING_RUNS = 16
N_TINY_JOBS = 2000


@dataclass(frozen=True)
class Cluster:
    """A service that trains nothing itself, and its NATS."""

    service: Service
    nats: str
    scratch: Path

    @contextmanager
    def workers(self, cores: Sequence[int]) -> Iterator[None]:
        """One worker on each of `cores`, with an empty cache."""
        with ExitStack() as stack:
            names = [str(uuid.uuid4()) for _ in cores]
            for name, core in zip(names, cores, strict=True):
                command = [str(binary()), "worker", "--server", self.service.url, "--name", name]
                command += ["--nats", self.nats, "--data-dir", str(self.scratch / name)]
                stack.enter_context(running(pinned(command, [core]), self.scratch / f"{name}.log"))
            listed = self.service.get
            until(lambda: {w["name"] for w in listed("/v1/workers")["items"]} >= set(names))
            yield

    def cpu_s(self) -> float:
        """What the service has used so far, in user and system time."""
        stat = Path(f"/proc/{self.service.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def cluster(cores: Sequence[int]) -> Iterator[Cluster]:
    # The made-up runs below send nothing to NATS, so they must not outlast ack_wait.
    flags = ["--workers", "0", "--ack-wait", "300"]
    with (
        tempfile.TemporaryDirectory(prefix="fitwell-bench-") as scratch,
        nats_server(cores) as url,
        serve(cores, flags=[*flags, "--nats", url]) as service,
    ):
        yield Cluster(service, url, Path(scratch))


def sweep(service: Service, table: bytes) -> tuple[float, list[Json]]:
    """The seconds from a sweep's POST to its end, and its scores."""
    job = {
        "dataset": service.upload(table)["id"],
        "target": TARGET,
        "preset": "plain",
        "split": {"column": PART},
        "optimizer": {"epochs": 40},
    }
    values = [10 ** (-6 + step / 8) for step in range(N_VALUES)]
    start = time.perf_counter()
    study = service.post("/v1/studies", {"kind": "sweep", "job": job, "values": values})
    while not study["finished_at"]:
        study = service.get(f"/v1/studies/{study['id']}?wait=60")
    seconds = time.perf_counter() - start
    check(study["status"] == "succeeded", f"the sweep failed: {study['error']}")
    return seconds, [point["validation"] for point in study["result"]["points"]]


def scaling() -> None:
    print_section(
        "A sweep on one worker and on two",
        f"{N_VALUES} values of λ on 25,000 rows of 32 features, with the downloads and the probe. "
        f"The service and NATS share the workers' two cores. Medians of {N_ROUNDS} rounds in turn.",
    )
    cores, table = first_cores(2), classification(20_000, 32, 4).to_csv()

    def locally() -> tuple[float, list[Json]]:
        with serve(cores) as service:
            return sweep(service, table)

    def remotely(n_workers: int) -> tuple[float, list[Json]]:
        with cluster(cores) as remote, remote.workers(cores[:n_workers]):
            return sweep(remote.service, table)

    rounds = [(locally(), remotely(1), remotely(2)) for _ in range(N_ROUNDS)]
    expected = rounds[0][0][1]
    check(all(scores == expected for one in rounds for _, scores in one), "the scores differ")
    seconds = [[one[column][0] for one in rounds] for column in range(3)]
    names = ["The local pool on two cores", "One worker of one core", "Two workers of one core"]
    print_table(
        ["Who trains", "Seconds", "Range", "Speed"],
        (
            [
                name,
                figure(median(own)),
                f"{figure(min(own))} to {figure(max(own))}",
                times(median(seconds[1]) / median(own)),
            ]
            for name, own in zip(names, seconds, strict=True)
        ),
    )
    speed_up = median(seconds[1]) / median(seconds[2])
    check(speed_up >= LEAST_SPEED_UP, f"two workers are only {times(speed_up)} as fast as one")


@dataclass
class Run:
    """Stands in for a worker's run: it holds a real lease, and reports without training."""

    route: str
    version: str
    epoch: int = 0

    def report(self, metrics: bytes, n_epochs: int, checkpoint: bytes) -> bytes:
        """The next request. `metrics` is an epoch's JSON with `%d` for its number."""
        first, self.epoch = self.epoch + 1, self.epoch + n_epochs
        epochs = b",".join(metrics % epoch for epoch in range(first, self.epoch + 1))
        kept = b',"checkpoint_epoch":%d' % self.epoch if checkpoint else b""
        body = b'{"rows_per_epoch":1,"epochs":[%b]%b}\n%b' % (epochs, kept, checkpoint)
        head = f"POST {self.route} HTTP/1.1\r\nHost: {HOST}\r\nFitwell-Version: {self.version}\r\n"
        return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def claim_runs(service: Service, dataset: str, count: int) -> list[Run]:
    runs = []
    for _ in range(count):
        job = service.submit(endless_job(dataset))
        worker, version = service.claim(job)
        runs.append(Run(f"/v1/workers/{worker}/report?job={job}&attempt=1", version))
    return runs


async def keep_reporting(
    port: int, runs: Sequence[Run], request: Callable[[Run], bytes], pause_s: float
) -> list[float]:
    """Each report's seconds. Like a real run, each pauses after every answer."""
    connections = [await asyncio.open_connection(HOST, port) for _ in runs]
    seconds, end = [], time.perf_counter() + REPORTING_S

    async def one(index: int) -> None:
        reader, writer = connections[index]
        await asyncio.sleep(pause_s * index / len(runs))
        while time.perf_counter() < end:
            writer.write(request(runs[index]))
            sent = time.perf_counter()
            await asyncio.wait_for(reader.readuntil(b'\r\n\r\n"continue"'), 30)
            seconds.append(time.perf_counter() - sent)
            await asyncio.sleep(pause_s)
        writer.close()

    await asyncio.gather(*map(one, range(len(runs))))
    return seconds


@contextmanager
def measured_cluster() -> Iterator[Cluster]:
    """The service and NATS on one core, and this client on another."""
    (own, other), before = first_cores(2), os.sched_getaffinity(0)
    with cluster([own]) as remote:
        os.sched_setaffinity(0, {other})
        try:
            yield remote
        finally:
            os.sched_setaffinity(0, before)


def reports() -> None:
    with measured_cluster() as remote:
        service = remote.service
        dataset = service.upload(PENGUINS)["id"]
        with remote.workers(first_cores(1)):
            real = service.get(f"/v1/jobs/{service.train(tiny_job(dataset))[0]['id']}/metrics")
            print_section(
                "The cost of a job",
                f"{N_TINY_JOBS:,} tiny jobs on a real worker: the POST, publishing, the claim, "
                "the digest and the outcome.",
            )
            before = remote.cpu_s()
            jobs = [service.submit(tiny_job(dataset)) for _ in range(N_TINY_JOBS)]
            service.wait(jobs[-1])
            cost_s = (remote.cpu_s() - before) / N_TINY_JOBS
            print_table(["The service's CPU a job, ms"], [[milliseconds(cost_s)]])
        compact = json.dumps(real["items"][0], separators=(",", ":")).encode()
        metrics = compact.replace(b'{"epoch":1,', b'{"epoch":%d,')

        def load(n_runs: int, n_epochs: int, n_bytes: int, pause_s: float) -> list[str]:
            runs, checkpoint = claim_runs(service, dataset, n_runs), bytes(n_bytes)
            before, start = remote.cpu_s(), time.perf_counter()
            seconds = asyncio.run(
                keep_reporting(
                    service.port, runs, lambda r: r.report(metrics, n_epochs, checkpoint), pause_s
                )
            )
            cpu_s, wall_s = remote.cpu_s() - before, time.perf_counter() - start
            if pause_s:
                latency = [median(seconds), quantiles(seconds, n=100)[-1]]
                return [f"{cpu_s / wall_s:.0%}", *map(milliseconds, latency)]
            return [milliseconds(cpu_s / len(seconds)), figure(len(seconds) / wall_s)]

        print_section(
            "The cost of a report",
            f"{N_SATURATING_RUNS} runs report without a pause for {REPORTING_S} s, to a service on "
            "one core.",
        )
        kinds = [("No news", 0, 0), ("1 epoch", 1, 0), ("25 epochs", 25, 0), ("250 epochs", 250, 0)]
        kinds.append(("1 epoch and a checkpoint of 1 MB", 1, 1_000_000))
        print_table(
            ["A report with", "The service's CPU, ms", "Reports a second"],
            ([name, *load(N_SATURATING_RUNS, n, size, 0)] for name, n, size in kinds),
        )
        print_section(
            "Many runs at a worker's own pace",
            f"Each reports one epoch, {REPORT_INTERVAL_S} s after its last answer.",
        )
        print_table(
            ["Runs", "The service's core is busy", "Median, ms", "p99, ms"],
            ([f"{n:,}", *load(n, 1, 0, REPORT_INTERVAL_S)] for n in (100, 500, 1000, 2000)),
        )


def downloads() -> None:
    print_section(
        "The cost of a download",
        "A table of 500,000 rows and 100 features, 20 times over loopback, from the page cache.",
    )
    with measured_cluster() as remote:
        service = remote.service
        dataset = service.upload(classification(400_000, 100, 2).to_csv())["id"]
        version = {"Fitwell-Version": service.get("/healthz")["version"]}
        route = f"/v1/workers/{uuid.uuid4()}/%s?dataset={dataset}"
        start = time.perf_counter()
        n_bytes = json.loads(service.send("GET", route % "digest", None, version)[1])["bytes"]
        hashing_s = time.perf_counter() - start

        connection, buffer = HTTPConnection(HOST, service.port), bytearray(1 << 20)
        before, start = remote.cpu_s(), time.perf_counter()
        for _ in range(20):
            connection.request("GET", route % "table", None, version)
            response, n_read = connection.getresponse(), 0
            while n_more := response.readinto(buffer):
                n_read += n_more
            check(n_read == n_bytes, "a download is incomplete")
        cpu_s, wall_s = remote.cpu_s() - before, time.perf_counter() - start
    gigabytes = 20 * n_bytes / 1e9
    figures = [milliseconds(hashing_s), figure(cpu_s / gigabytes), figure(gigabytes / wall_s)]
    print_table(
        ["MB", "Hashing it once, ms", "The service's CPU seconds a GB", "GB a second"],
        [[megabytes(n_bytes), *figures]],
    )


SECTIONS = {"scaling": scaling, "reports": reports, "downloads": downloads}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    chosen = parser.parse_args().sections
    for name in set(chosen) - set(SECTIONS):
        parser.error(f"no section is {name}")
    print_machine()
    for name in chosen or SECTIONS:
        SECTIONS[name]()


if __name__ == "__main__":
    main()
