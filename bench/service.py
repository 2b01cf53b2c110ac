"""Runs `fitwell serve` on loopback for a benchmark, and talks to it over HTTP. Linux only."""

import json
import os
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import IO, Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
HOST = "127.0.0.1"
START_TIMEOUT_S = 30
REQUEST_TIMEOUT_S = 600


class ServiceError(Exception):
    """The service did not start, refused a request, or failed a job."""


def binary() -> Path:
    """The program under test: `$FITWELL_BIN`, or else the release build."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    return Path(os.environ.get("FITWELL_BIN", target / "release" / "fitwell"))


def pinned(command: Sequence[str], cores: Sequence[int] | None) -> list[str]:
    """`command` confined to `cores`. taskset replaces itself, so the pid is the command's."""
    prefix = ["taskset", "--cpu-list", ",".join(map(str, cores))] if cores else []
    return [*prefix, *command]


def first_cores(count: int) -> list[int]:
    """The first `count` of the cores that this process may use."""
    available = sorted(os.sched_getaffinity(0))
    if count > len(available):
        raise SystemExit(f"{count} cores are wanted, but only {len(available)} can be used")
    return available[:count]


@dataclass(frozen=True)
class Service:
    """A running server. Each request opens its own connection, so threads may share this."""

    process: subprocess.Popen[bytes]
    port: int
    data_dir: Path

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def send(
        self,
        method: str,
        path: str,
        body: bytes | IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[int, bytes]:
        """The status and body of the answer, whatever they are."""
        connection = HTTPConnection(HOST, self.port, timeout=REQUEST_TIMEOUT_S, blocksize=1 << 20)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def get(self, path: str) -> Json:
        return _accepted(path, *self.send("GET", path))

    def post(self, path: str, body: Json) -> Json:
        return _accepted(path, *self.send("POST", path, json.dumps(body).encode()))

    def upload(self, file: bytes | Path, name: str = "bench") -> Json:
        """Uploads a file, streaming it if it is on disk, and returns the dataset."""
        path = f"/v1/datasets?name={name}"
        if isinstance(file, bytes):
            return _accepted(path, *self.send("POST", path, file))
        with file.open("rb") as stream:
            length = {"Content-Length": str(file.stat().st_size)}
            return _accepted(path, *self.send("POST", path, stream, length))

    def dry_run(self, job: Json) -> Json:
        return self.post("/v1/jobs?dry_run=true", job)

    def shuffled(self, job: Json) -> Json:
        """`job`, split by rows. A release that has no `split.by` does that anyway."""
        split = job.get("split", {})
        by_rows = job | {"split": split | {"by": "rows"}}
        status, answer = self.send("POST", "/v1/jobs?dry_run=true", json.dumps(by_rows).encode())
        is_unknown = status == 422 and json.loads(answer).get("field") == "split.by"
        return job | {"split": split} if is_unknown else by_rows

    def predict(self, job_id: str, file: bytes) -> Json:
        path = f"/v1/jobs/{job_id}/predict"
        return _accepted(path, *self.send("POST", path, file))

    def submit(self, job: Json) -> str:
        """Posts a job and returns its id."""
        return str(self.post("/v1/jobs", job)["id"])

    def wait(self, job_id: str) -> Json:
        """The job once it has succeeded. Any other ending raises."""
        while (job := self.get(f"/v1/jobs/{job_id}?wait=60"))["status"] in ("queued", "running"):
            pass
        if job["status"] != "succeeded":
            raise ServiceError(f"job {job_id} ended as {job['status']}: {job['error']}")
        return job

    def train(self, job: Json) -> tuple[Json, float]:
        """The succeeded job, and the seconds since its POST by this client's clock."""
        start = time.perf_counter()
        finished = self.wait(self.submit(job))
        return finished, time.perf_counter() - start

    def claim(self, job_id: str) -> tuple[str, str]:
        """Claims a job as a new remote worker would. Returns that worker's id, and the release."""
        worker, version = str(uuid.uuid4()), self.get("/healthz")["version"]
        bid = json.dumps({"job": job_id, "free_bytes": 1 << 40, "max_bytes": 1 << 40}).encode()
        path = f"/v1/workers/{worker}/claim"
        award = _accepted(path, *self.send("POST", path, bid, {"Fitwell-Version": version}))
        if "granted" not in award:
            raise ServiceError(f"job {job_id} was not granted: {award}")
        return worker, version

    def peak_rss_bytes(self) -> int:
        """The most memory that the server has had resident since it started."""
        return self._memory_bytes("VmHWM")

    def rss_bytes(self) -> int:
        return self._memory_bytes("VmRSS")

    def _memory_bytes(self, field: str) -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


@contextmanager
def serve(
    cores: Sequence[int] | None = None,
    data_dir: Path | None = None,
    flags: Sequence[str] = (),
    ready: str = "/readyz",
) -> Iterator[Service]:
    """A server on a free port, killed on exit. Pass `data_dir` to keep data across restarts."""
    with tempfile.TemporaryDirectory(prefix="fitwell-bench-") as scratch:
        data_dir = data_dir or Path(scratch) / "data"
        log = Path(scratch) / "server.log"
        port = free_port()
        command = [str(binary()), "serve", "--bind", f"{HOST}:{port}", "--data-dir", str(data_dir)]
        with running(pinned([*command, *flags], cores), log) as process:
            service = Service(process, port, data_dir)
            _await_ready(service, log, ready)
            yield service


@contextmanager
def nats_server(cores: Sequence[int] | None = None) -> Iterator[str]:
    """The URL of a NATS with JetStream, killed on exit."""
    with tempfile.TemporaryDirectory(prefix="fitwell-bench-") as scratch:
        port, log = free_port(), Path(scratch) / "nats.log"
        command = ["nats-server", "-js", "-sd", scratch, "-a", HOST, "-p", str(port)]
        with running(pinned(command, cores), log):
            until(lambda: "Server is ready" in log.read_text())
            yield f"nats://{HOST}:{port}"


def until(has_started: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not has_started():
        if time.monotonic() > deadline:
            raise ServiceError("a process did not start")
        time.sleep(0.01)


@contextmanager
def running(command: Sequence[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """A process that is killed on exit."""
    # The caller's own FITWELL_TOKEN or FITWELL_NATS must not reach a throwaway server.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("FITWELL_") or name == "FITWELL_MAX_ISA"
    }
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return int(listener.getsockname()[1])


def _await_ready(service: Service, log: Path, route: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while service.process.poll() is None and time.monotonic() < deadline:
        try:
            if service.send("GET", route)[0] == 200:
                return
        except ConnectionError:
            pass
        time.sleep(0.01)
    raise ServiceError(f"{binary()} did not become ready:\n{log.read_text()}")


def _accepted(path: str, status: int, body: bytes) -> Json:
    if status >= 400:
        raise ServiceError(f"{path} answered {status}: {body.decode()}")
    answer: Json = json.loads(body)
    return answer
