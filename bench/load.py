"""The service under load: many pollers, a long queue, many stored jobs, and a long run."""

import argparse
import json
import os
import random
import selectors
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from report import figure, megabytes, milliseconds, print_machine, print_section, print_table, times
from service import HOST, Service, serve
from workload import PENGUINS, check, database, endless_job, job, tiny_job

N_POLLERS = 64
POLLING_S = 8
N_TIMINGS = 300
SOAK_READINGS = 10


def poll(service: Service, paths: Sequence[str], pause_s: float) -> list[float]:
    """Each request's seconds, from pollers that keep a connection and pause after each answer.

    They share one thread and raw sockets, so that this client takes little from the server.
    """
    requests = [f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode() for path in paths]
    seconds: list[float] = []
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        pollers = [
            stack.enter_context(socket.create_connection((HOST, service.port)))
            for _ in range(N_POLLERS)
        ]
        for number, poller in enumerate(pollers):
            selector.register(poller, selectors.EVENT_READ, number)
        start = time.perf_counter()
        due = deque((start + pause_s * number / N_POLLERS, number) for number in range(N_POLLERS))
        sent, received = [0.0] * N_POLLERS, [b""] * N_POLLERS
        while (now := time.perf_counter()) < start + POLLING_S:
            while due and due[0][0] <= now:
                number = due.popleft()[1]
                sent[number] = time.perf_counter()
                pollers[number].sendall(requests[number % len(requests)])
            for key, _ in selector.select(due[0][0] - now if due else 1):
                number = key.data
                received[number] += pollers[number].recv(1 << 20)
                if _is_whole(received[number]):
                    check(received[number].startswith(b"HTTP/1.1 200"), repr(received[number]))
                    seconds.append(time.perf_counter() - sent[number])
                    due.append((time.perf_counter() + pause_s, number))
                    received[number] = b""
    return seconds


def _is_whole(answer: bytes) -> bool:
    head, separator, body = answer.partition(b"\r\n\r\n")
    return bool(separator) and len(body) == int(head.split(b"content-length: ")[1].split()[0])


def polling() -> None:
    print_section(
        "Polling while every core trains",
        f"{N_POLLERS} clients for {POLLING_S} s, on the server's own cores; half read a running "
        "job, and half 10 of its epochs. Any answer but 200 ends the benchmark.",
    )
    with serve() as service:
        dataset = service.upload(PENGUINS)["id"]
        jobs = [service.submit(endless_job(dataset)) for _ in os.sched_getaffinity(0)]
        time.sleep(0.5)
        paths = [f"/v1/jobs/{id_}{rest}" for id_ in jobs for rest in ("", "/metrics?limit=10")]

        def row(pause_s: float) -> list[str]:
            seconds = poll(service, paths, pause_s)
            p50, p99 = median(seconds), quantiles(seconds, n=100)[-1]
            rate = figure(len(seconds) / POLLING_S)
            return [f"{pause_s * 1e3:.0f}", rate, milliseconds(p50), milliseconds(p99)]

        header = ["Pause between polls, ms", "Requests a second", "Median, ms", "p99, ms"]
        print_table(header, map(row, [0.1, 0.02, 0]))
        running = service.get("/v1/jobs?status=running")["items"]
        check(len(running) == len(jobs), "the jobs did not train throughout")


def queue(n_jobs: int, n_stored: int) -> None:
    print_section("A long queue", "Tiny jobs are queued with no worker; a restart then runs them.")
    with tempfile.TemporaryDirectory() as many, tempfile.TemporaryDirectory() as few:
        submit_s, run_s = _run_queue(Path(many), n_jobs)
        row = [f"{n_jobs:,}", figure(n_jobs / submit_s), figure(n_jobs / run_s)]
        print_table(["Jobs, all succeeded", "Accepted a second", "Finished a second"], [row])

        print_section(
            "Many stored jobs",
            f"The median of {N_TIMINGS} requests to each of two servers in turn. The queue's rows "
            f"are copied in SQL until there are {n_stored:,}.",
        )
        _run_queue(Path(few), 10)
        _copy_jobs(Path(many), n_stored)
        with serve(data_dir=Path(few)) as small, serve(data_dir=Path(many)) as large:
            header = ["Request", "10 jobs, ms", f"{n_stored:,} jobs, ms", "Ratio"]
            print_table(header, _compare_reads(small, large))


def _run_queue(data_dir: Path, n_jobs: int) -> tuple[float, float]:
    """The seconds to submit the jobs, and to run them."""
    with serve(data_dir=data_dir, flags=["--workers", "0"]) as service:
        dataset = service.upload(PENGUINS)["id"]
        start = time.perf_counter()
        bodies = (tiny_job(dataset, seed=seed, name="n", tags=["t"]) for seed in range(n_jobs))
        last = [service.submit(body) for body in bodies][-1]
        submit_s = time.perf_counter() - start
    start = time.perf_counter()
    with serve(data_dir=data_dir) as service:
        service.wait(last)
        while service.get("/v1/jobs?status=running")["items"]:
            pass
        run_s = time.perf_counter() - start
    with database(data_dir) as sql:
        outcomes = sql.execute("SELECT status, count(*) FROM jobs GROUP BY 1").fetchall()
    check(outcomes == [("succeeded", n_jobs)], f"the jobs ended as {outcomes}")
    return submit_s, run_s


def _copy_jobs(data_dir: Path, n_stored: int) -> None:
    with database(data_dir) as sql:
        names = [row[1] for row in sql.execute("PRAGMA table_info(jobs)")]
        columns = ", ".join(name for name in names if name not in ("seq", "id"))
        while (n_jobs := sql.execute("SELECT count(*) FROM jobs").fetchone()[0]) < n_stored:
            n_wanted = n_stored - n_jobs
            sql.execute(
                f"INSERT INTO jobs (id, {columns}) "
                f"SELECT randomblob(16), {columns} FROM jobs WHERE seq <= {n_wanted}"
            )
            sql.execute(f"INSERT INTO job_tags SELECT 't', seq FROM jobs WHERE seq > {n_jobs}")
            sql.execute(
                f"INSERT INTO metrics SELECT job + {n_jobs}, last_epoch, n_epochs, items "
                f"FROM metrics WHERE job <= {n_wanted}"
            )


def _compare_reads(*services: Service) -> list[list[str]]:
    routes = [
        "/v1/jobs/{id}",
        "/v1/jobs/{id}/metrics",
        "/v1/jobs?limit=10",
        "/v1/jobs?limit=10&status=succeeded",
        "/v1/jobs?limit=10&status=running",
        "/v1/jobs?limit=10&dataset={dataset}",
        "/v1/jobs?limit=10&dataset={dataset}&status=running",
        "/v1/jobs?limit=10&name=n",
        "/v1/jobs?limit=10&tag=t",
        "/v1/jobs?limit=10&sort=validation.loss",
        "/v1/jobs?limit=10&sort=validation.loss&status=succeeded",
        "/metrics",
    ]
    newest = [service.get("/v1/jobs?limit=1")["items"][0] for service in services]
    rows = []
    for route in routes:
        seconds: list[list[float]] = [[], []]
        for _ in range(N_TIMINGS):
            for service, item, timings in zip(services, newest, seconds, strict=True):
                path = route.format(id=item["id"], dataset=item["spec"]["dataset"])
                start = time.perf_counter()
                check(service.send("GET", path)[0] == 200, f"{path} was refused")
                timings.append(time.perf_counter() - start)
        small, large = map(median, seconds)
        rows.append([f"`{route}`", milliseconds(small), milliseconds(large), times(large / small)])
    return rows


def soak(minutes: float) -> None:
    print_section(
        "Memory over time",
        "Again and again: upload, train with a probe, follow, predict, evaluate, cancel, be "
        "refused, and delete all but one job in ten.",
    )
    draws = random.Random(0)
    with serve() as service:
        start, n_rounds = time.monotonic(), 0

        def reading(number: int) -> list[str]:
            nonlocal n_rounds
            while time.monotonic() < start + 60 * minutes * number / SOAK_READINGS:
                _soak_round(service, draws, keep=n_rounds % 10 == 0)
                n_rounds += 1
                time.sleep(0.25)
            process = Path(f"/proc/{service.process.pid}")
            held = [str(len(list((process / kind).iterdir()))) for kind in ("fd", "task")]
            elapsed = f"{(time.monotonic() - start) / 60:.1f}"
            return [elapsed, f"{n_rounds:,}", megabytes(service.rss_bytes()), *held]

        header = ["Minute", "Rounds", "Resident, MB", "Open files", "Threads"]
        print_table(header, map(reading, range(1, SOAK_READINGS + 1)))


def _soak_round(service: Service, draws: random.Random, keep: bool) -> None:
    dataset = service.upload(PENGUINS)["id"]
    reference = {"reference": "auto" if keep else "none"}
    body = job(dataset, [draws.randint(8, 96)], 20, diagnosis=reference)
    trained = f"/v1/jobs/{service.submit(body)}"
    cancelled = f"/v1/jobs/{service.submit(tiny_job(dataset))}"
    service.send("POST", f"{cancelled}/cancel")
    requests = [
        ("GET", f"{trained}/events", None, 200),
        *(("GET", f"{trained}/{part}", None, 200) for part in ("curves", "metrics", "diagnosis")),
        ("POST", f"{trained}/predict", PENGUINS, 200),
        ("POST", f"{trained}/evaluate", None, 200),
        ("POST", "/v1/jobs", json.dumps(body | {"lambda": 1}).encode(), 422),
        ("GET", f"/v1/{draws.random()}", None, 404),
        ("GET", "/metrics", None, 200),
        *(("DELETE", path, None, 204) for path in [cancelled, trained][: 1 if keep else 2]),
        ("DELETE", f"/v1/datasets/{dataset}", None, 204),
    ]
    for method, path, content, expected in requests:
        status, answer = service.send(method, path, content)
        check(status == expected, f"{method} {path} answered {status}: {answer!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tests", nargs="*", metavar="TEST", help="polling, queue or soak (default: all)")
    add("--queued", type=int, default=10_000, help="jobs to queue and run")
    add("--stored", type=int, default=100_000, help="jobs to list and poll among")
    add("--minutes", type=float, default=10, help="of the soak")
    options = parser.parse_args()
    tests: dict[str, Callable[[], None]] = {
        "polling": polling,
        "queue": lambda: queue(options.queued, options.stored),
        "soak": lambda: soak(options.minutes),
    }
    for name in set(options.tests) - set(tests):
        parser.error(f"no test is {name}")
    print_machine()
    for name in options.tests or tests:
        tests[name]()


if __name__ == "__main__":
    main()
