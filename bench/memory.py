"""Whether the memory budget holds: reservations against real peaks, and a load under a cap."""

import argparse
import io
import json
import random
import resource
import tempfile
import threading
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles

import numpy as np
import pandas as pd

from report import megabytes, milliseconds, print_machine, print_section, print_table, times
from service import HOST, Json, Service, serve
from workload import PENGUINS, check, job, tiny_job

BUDGET_BYTES = 500_000_000
HARD_CAP_BYTES = BUDGET_BYTES * 5 // 4
N_CLIENTS = 6
NO_PROBE: Json = {"diagnosis": {"reference": "none"}}
PLAIN: Json = {"preset": "plain", **NO_PROBE}


def table(n_rows: int, n_numbers: int, n_classes: int = 0, n_levels: int = 0) -> bytes:
    numbers = np.random.default_rng(0).normal(size=(n_rows, n_numbers)).round(3)
    frame = pd.DataFrame(numbers).add_prefix("x")
    signal = (numbers[:, 0] + numbers[:, -1] ** 2).round(3)
    if n_levels:
        frame["c"] = [f"k{row * 7919 % n_levels}" for row in range(n_rows)]
    ranks = signal.argsort().argsort() * n_classes // n_rows
    frame["y"] = [f"c{rank}" for rank in ranks] if n_classes else signal
    return str(frame.to_csv(index=False)).encode()


def images(n_images: int, side: int) -> bytes:
    pixels = np.random.default_rng(0).integers(0, 256, (n_images, side, side, 3), dtype=np.uint8)
    file = io.BytesIO()
    np.savez(file, x=pixels, y=np.arange(n_images) % 4)
    return file.getvalue()


def zipped(file: bytes) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as writer:
        writer.writestr("table.csv", file)
    return archive.getvalue()


def reserved_peak_bytes(service: Service) -> float:
    lines = service.send("GET", "/metrics")[1].decode().splitlines()
    name = "fitwell_memory_reserved_peak_bytes "
    return next(float(line.removeprefix(name)) for line in lines if line.startswith(name))


def measured(name: str, data_dir: Path, work: Callable[[Service], object]) -> list[str]:
    """Each measurement has a fresh process, which has already answered a few small requests."""
    with serve(data_dir=data_dir, flags=["--checkpoint-interval", "0.1"]) as service:
        penguins = service.upload(PENGUINS)["id"]
        service.predict(service.train(tiny_job(penguins))[0]["id"], PENGUINS)
        idle = service.rss_bytes()
        work(service)
        used, reserved = service.peak_rss_bytes() - idle, reserved_peak_bytes(service)
    return [name, megabytes(reserved), megabytes(used), times(reserved / used, 2)]


def shape_rows(name: str, file: bytes, settings: Json, *uses: str) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        data_dir, ids = Path(scratch), {}

        def upload(service: Service) -> None:
            ids["dataset"] = service.upload(file)["id"]

        def body() -> Json:
            target = {} if file.startswith(b"PK") and "zip" not in name else {"target": "y"}
            return {"dataset": ids["dataset"], **target, **settings}

        def train(service: Service) -> None:
            ids["job"] = service.train(body())[0]["id"]

        def send(service: Service, method: str, route: str, content: bytes | None = None) -> None:
            status, answer = service.send(method, route.format(**ids), content)
            check(status == 200, f"{route} answered {status}: {answer[:300]!r}")

        def evaluate(service: Service, importance: bool) -> None:
            request = {"dataset": ids["dataset"], "importance": importance}
            send(service, "POST", "/v1/jobs/{job}/evaluate", json.dumps(request).encode())

        works: dict[str, Callable[[Service], object]] = {
            "upload": upload,
            "train": train,
            "submit": lambda service: service.dry_run(body()),
            "predict": lambda service: send(service, "POST", "/v1/jobs/{job}/predict", file),
            "evaluate": lambda service: evaluate(service, False),
            "importance": lambda service: evaluate(service, True),
            "export": lambda service: send(service, "GET", "/v1/jobs/{job}/model.onnx"),
            "curves": lambda service: send(service, "GET", "/v1/jobs/{job}/curves"),
        }
        for use in ("upload", "train", *(use for use in uses if use != "upload")):
            row = measured(f"{name}: {use}", data_dir, works[use])
            if use != "upload" or use in uses:
                yield row


def grid() -> None:
    print_section(
        "Reservations",
        "The most that was reserved, and the most resident memory above an idle server's.",
    )

    def epochs(count: int, **more: object) -> Json:
        return {"optimizer": {"epochs": count, **more}}

    def rows() -> Iterator[list[str]]:
        long, wide = table(2_000_000, 2), table(400, 8000)
        reading = ("upload", "predict", "evaluate")
        yield from shape_rows("2M × 2, plain", long, PLAIN | epochs(1), "submit", *reading)
        yield from shape_rows("300,000 × 30", table(300_000, 30), epochs(1), *reading)
        yield from shape_rows("400 × 8,000, plain", wide, PLAIN | epochs(9), "importance", *reading)
        yield from shape_rows("2,000 × 1,000", table(2000, 1000), epochs(2), "importance")
        classes = table(20_000, 10, n_classes=1000)
        yield from shape_rows("1,000 classes", classes, PLAIN | epochs(2), "predict", "evaluate")
        levels = table(100_000, 2, n_levels=20_000)
        yield from shape_rows("20,000 levels", levels, epochs(2), "export")
        linear = {"preset": "plain", "model": {"hidden": []}} | epochs(1)
        yield from shape_rows("5,000 levels, linear", table(10_000, 2, n_levels=5000), linear)
        large = PLAIN | {"model": {"hidden": [2400, 2400]}} | epochs(30)
        yield from shape_rows("2,400 × 2,400 units", table(100, 10), large, "predict", "export")
        batch = PLAIN | {"model": {"hidden": [256, 256]}} | epochs(2, batch_size=50_000)
        yield from shape_rows("A batch of 50,000", table(80_000, 10), batch)
        folds = {"preset": "plain", "model": {"hidden": [1000, 1000]}} | epochs(20)
        yield from shape_rows("Folds of 1,000 × 1,000 units", table(200, 10), folds)
        endless: Json = PLAIN | {"model": {"hidden": []}} | epochs(500_000)
        yield from shape_rows("500,000 epochs", table(20, 2), endless, "curves")
        yield from shape_rows("A zip", zipped(table(500_000, 10)), PLAIN | epochs(1), "upload")
        yield from shape_rows("Images", images(3000, 64), NO_PROBE | epochs(1), "upload", "predict")

    print_table(["Work", "Reserved, MB", "Used, MB", "Ratio"], rows())


@dataclass
class Load:
    """Clients that call every route but the workers', with large inputs where they can be."""

    service: Service
    stop: threading.Event = field(default_factory=threading.Event)
    statuses: Counter[tuple[str, int]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.files = {
            "penguins": PENGUINS,
            "long": table(400_000, 2),
            "wide": table(10_000, 99),
            "classes": table(3000, 10, n_classes=1000),
            "images": images(300, 32),
        }
        self.datasets = {name: self.service.upload(one)["id"] for name, one in self.files.items()}
        self.jobs = {name: self.service.train(self.body(name))[0]["id"] for name in self.files}

    def body(self, name: str) -> Json:
        target = {"penguins": {"target": "species"}, "images": {}}.get(name, {"target": "y"})
        return {"dataset": self.datasets[name], **target, **PLAIN, "optimizer": {"epochs": 2}}

    def call(self, method: str, route: str, body: Json | bytes | None = None, id_: str = "") -> str:
        """The id in the answer, if it made something."""
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        status, answer = self.service.send(method, route.format(id_), content)
        self.statuses[f"{method} {route.partition('?')[0].format('ID')}", status] += 1
        return str(json.loads(answer)["id"]) if status in (201, 202) else ""

    def client(self, seed: int) -> None:
        draws = random.Random(seed)
        kinds = [self.upload, self.read, self.use, self.train, self.study, self.dawdle]
        while not self.stop.wait(draws.uniform(0, 0.3)):
            draws.choice(kinds)(draws.choice(list(self.files)), draws)

    def upload(self, name: str, _: random.Random) -> None:
        if dataset := self.call("POST", "/v1/datasets", self.files[name]):
            self.call("DELETE", "/v1/datasets/{}", id_=dataset)

    def read(self, name: str, _: random.Random) -> None:
        for part in ("", "/rows?limit=10000"):
            self.call("GET", "/v1/datasets/{}" + part, id_=self.datasets[name])
        parts = ["", "/metrics", "/events", "/curves", "/curves.svg", "/diagnosis", "/model.onnx"]
        for part in parts + ["/augmented.png"] * (name == "images"):
            self.call("GET", "/v1/jobs/{}" + part, id_=self.jobs[name])
        for route in ("datasets", "jobs", "studies", "workers"):
            self.call("GET", f"/v1/{route}?limit=10000")
        for route in ("/", "/readyz", "/healthz", "/metrics", "/openapi.json"):
            self.call("GET", route)

    def use(self, name: str, draws: random.Random) -> None:
        importance, id_ = draws.random() < 0.3, self.jobs[name]
        whole = {"dataset": self.datasets[name]} if draws.random() < 0.5 else {}
        self.call("POST", "/v1/jobs/{}/predict", self.files[name], id_)
        self.call("POST", "/v1/jobs/{}/evaluate", {"importance": importance, **whole}, id_)
        self.call("GET", "/v1/jobs/{}/fit", id_=id_)

    def train(self, name: str, draws: random.Random) -> None:
        probe = {"diagnosis": {"reference": "auto"}} if name == "penguins" else {}
        self.call("POST", "/v1/jobs?dry_run=true", self.body(name))
        if id_ := self.call("POST", "/v1/jobs", self.body(name) | probe):
            self.call("GET", f"/v1/jobs/{{}}?wait={draws.randint(0, 3)}", id_=id_)
            self.call("POST", "/v1/jobs/{}/cancel", id_=id_)
            self.call("DELETE", "/v1/jobs/{}", id_=id_)

    def study(self, _: str, draws: random.Random) -> None:
        body = {"kind": "sweep", "job": self.body("penguins"), "values": [0, 0.01, 0.1]}
        if id_ := self.call("POST", "/v1/studies", body):
            for part in (f"?wait={draws.randint(0, 2)}", "/curves", "/curves.svg"):
                self.call("GET", "/v1/studies/{}" + part, id_=id_)
            self.call("POST", "/v1/studies/{}/cancel", id_=id_)
            self.call("GET", "/v1/studies/{}/events", id_=id_)
            self.call("DELETE", "/v1/studies/{}", id_=id_)

    def dawdle(self, *_: object) -> None:
        """Takes the start of a 40 MB answer slowly, and hangs up."""
        connection = HTTPConnection(HOST, self.service.port)
        route = f"/v1/jobs/{self.jobs['classes']}/predict"
        connection.request("POST", route, self.files["classes"])
        answer = connection.getresponse()
        self.statuses["POST /v1/jobs/ID/predict", answer.status] += 1
        for _piece in range(20):
            answer.read(100_000)
            time.sleep(0.1)
        connection.close()

    def small_predictions(self) -> list[float]:
        """The seconds of each: one row as JSON, or twenty as CSV, in turn."""
        frame = pd.read_csv(io.BytesIO(PENGUINS))
        row = json.dumps({"rows": frame[:1].to_dict("records")}).encode()
        seconds: list[float] = []
        bodies = [row, b"\n".join(PENGUINS.splitlines()[:21])]
        while not self.stop.wait(0.05):
            start = time.perf_counter()
            self.service.predict(self.jobs["penguins"], bodies[len(seconds) % 2])
            seconds.append(time.perf_counter() - start)
        return seconds


def mixed(minutes: float) -> None:
    print_section(
        "A mixed load",
        f"{N_CLIENTS} seeded clients for {minutes:g} minutes under `--memory 500MB`, with the "
        "process's data capped a quarter above that, while a job holds most of the budget.",
    )
    with serve(flags=["--memory", "500MB"]) as service:
        resource.prlimit(service.process.pid, resource.RLIMIT_DATA, (HARD_CAP_BYTES,) * 2)
        load = Load(service)
        large = service.submit(job(load.datasets["penguins"], [3000, 3000], 1_000_000))
        with ThreadPoolExecutor(N_CLIENTS + 1) as pool:
            small = pool.submit(load.small_predictions)
            clients = [pool.submit(load.client, seed) for seed in range(N_CLIENTS)]
            with suppress(TimeoutError):
                small.exception(60 * minutes)
            load.stop.set()
        check(service.process.poll() is None, "the server died")
        for client in clients:
            client.result()
        seconds, peak = small.result(), service.peak_rss_bytes()
        check(service.get(f"/v1/jobs/{large}")["status"] == "running", "the large job ended")
        refused = {key: count for key, count in load.statuses.items() if key[1] >= 400}
        # A job or a study may have ended before it is cancelled.
        refused = {key: count for key, count in refused.items() if key[1] != 409}
        figures = [
            ["Requests, besides the small predictions", f"{load.statuses.total():,}"],
            ["Routes", str(len({route for route, _ in load.statuses}))],
            ["Refused", str(refused or 0)],
            ["Most reserved, MB", megabytes(reserved_peak_bytes(service))],
            ["Most resident, MB", megabytes(peak)],
            ["Small predictions", f"{len(seconds):,}"],
            ["Their median, ms", milliseconds(median(seconds))],
            ["Their p99, ms", milliseconds(quantiles(seconds, n=100)[-1])],
        ]
        print_table(["Figure", "Value"], figures)
        check(peak <= BUDGET_BYTES, "resident memory passed the budget")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=["grid", "mixed"])
    parser.add_argument("--minutes", type=float, default=10, help="of the mixed load")
    options = parser.parse_args()
    print_machine()
    if options.test == "grid":
        grid()
    else:
        mixed(options.minutes)


if __name__ == "__main__":
    main()
