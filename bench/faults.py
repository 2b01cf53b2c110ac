"""Kills the service, stops it, fills its disk and damages its files, and checks what is left."""

import argparse
import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path

from report import figure, print_machine, print_section, print_table
from service import HOST, Json, Service, ServiceError, binary, serve
from workload import PENGUINS, check, database, endless_job, job, tiny_job

N_CLIENTS = 3
MAX_LIFE_S = 0.5
# A model that lives in the database, one that is a file, and a run that several kills cut off.
SHAPES = [([16], 5), ([400, 400], 3), ([128, 128], 1500)]
SHAPE_WEIGHTS = [30, 4, 1]
# Long enough to be spooled to disk on its way in.
LARGE_TABLE = PENGUINS + PENGUINS.split(b"\n", 1)[1] * 99
DISK_BYTES = 24 << 20


@dataclass
class Ledger:
    """What one client was told. A request that got no answer is in neither part."""

    random: random.Random
    kept: dict[str, int] = field(default_factory=dict)  # A dataset's rows, or a job's shape.
    deleted: set[str] = field(default_factory=set)

    def churn(self, service: Service, dataset: str) -> None:
        """Uploads, submits and deletes until the server dies."""
        try:
            while True:
                self._act(service, dataset)
                time.sleep(self.random.uniform(0, 0.04))
        except (OSError, HTTPException):
            pass

    def _act(self, service: Service, dataset: str) -> None:
        action = self.random.choices(["upload", "submit", "delete"], [2, 3, 2])[0]
        if action == "upload":
            made = service.upload(self.random.choices([PENGUINS, LARGE_TABLE], [4, 1])[0])
            self.kept[f"/v1/datasets/{made['id']}"] = made["rows"]
        elif action == "submit":
            shape = self.random.choices(range(len(SHAPES)), SHAPE_WEIGHTS)[0]
            self.kept[f"/v1/jobs/{service.submit(job(dataset, *SHAPES[shape]))}"] = shape
        elif self.kept:
            path = self.random.choice(list(self.kept)[-20:])
            del self.kept[path]
            check(service.send("DELETE", path)[0] == 204, f"{path} was lost before its deletion")
            self.deleted.add(path)


def learned(service: Service, job_id: str) -> tuple[Json, bytes]:
    """A job's curves and its predictions, once it has succeeded."""
    service.wait(job_id)
    curves = service.get(f"/v1/jobs/{job_id}/curves") | {"elapsed_s": None}
    return curves, service.send("POST", f"/v1/jobs/{job_id}/predict", PENGUINS)[1]


def check_sound(data_dir: Path) -> None:
    with database(data_dir) as sql:
        verdict = sql.execute("PRAGMA integrity_check").fetchall()
        query = "SELECT file FROM datasets UNION SELECT file FROM artifacts WHERE file NOTNULL"
        named = {name for (name,) in sql.execute(query)}
    check(verdict == [("ok",)], f"integrity_check says {verdict}")
    present = {path.name for path in (data_dir / "files").iterdir()}
    check(named == present, f"rows and files differ in {named ^ present}")


def kills(n_kills: int, seed: int) -> None:
    print_section(
        "Kills",
        f"{N_CLIENTS} clients upload, submit and delete, and the server gets SIGKILL at a random "
        f"moment within {MAX_LIFE_S} s of each start (seed {seed}). Each job's curves and "
        "predictions must equal those of the same job never interrupted, bit for bit.",
    )
    moments = random.Random(seed)
    ledgers = [Ledger(random.Random(moments.random())) for _ in range(N_CLIENTS)]
    flags = ["--checkpoint-interval", "0.02"]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(N_CLIENTS) as clients:
        data_dir = Path(scratch)
        with serve(data_dir=data_dir) as service:
            dataset = service.upload(PENGUINS)["id"]
            expected = [learned(service, service.submit(job(dataset, *s))) for s in SHAPES]
        for _ in range(n_kills):
            with serve(data_dir=data_dir, flags=flags) as service:
                churning = [clients.submit(ledger.churn, service, dataset) for ledger in ledgers]
                time.sleep(moments.uniform(0, MAX_LIFE_S))
            for client in churning:
                client.result()

        counts = Counter({"Kills": n_kills})
        with serve(data_dir=data_dir) as service:
            for ledger in ledgers:
                for path, detail in ledger.kept.items():
                    if "jobs" in path:
                        same = learned(service, path.rsplit("/", 1)[1]) == expected[detail]
                    else:
                        same = len(service.get(f"{path}/rows?after={detail - 1}")["items"]) == 1
                    check(same, f"{path} is not what was acknowledged")
                    counts["Jobs kept" if "jobs" in path else "Datasets kept"] += 1
                for path in ledger.deleted:
                    check(service.send("GET", path)[0] == 404, f"{path} came back")
                    counts["Deletions kept"] += 1
            service.train(tiny_job(dataset))
            _drain(service)
        check_sound(data_dir)
        with database(data_dir) as sql:
            counts["Runs cut off"] = sql.execute("SELECT sum(attempt - 1) FROM jobs").fetchone()[0]
    print_table(list(counts), [[f"{count:,}" for count in counts.values()]])


def _drain(service: Service) -> None:
    for status in ("queued", "running"):
        for unfinished in service.get(f"/v1/jobs?status={status}&limit=10000")["items"]:
            service.wait(unfinished["id"])


def stop() -> None:
    print_section("SIGTERM", "From the signal to the exit, with a job training on every core.")
    rows = []
    for name, table, batch_size in [
        ("Short epochs", PENGUINS, 128),
        ("Epochs too long to wait for", LARGE_TABLE, 1),
    ]:
        with serve() as service:
            dataset = service.upload(table)["id"]
            for _ in range(2):
                optimizer = {"epochs": 1_000_000, "batch_size": batch_size}
                service.submit(job(dataset, [1024] * 4, 0, optimizer=optimizer))
            time.sleep(1)
            start = time.perf_counter()
            service.process.terminate()
            check(service.process.wait(timeout=10) == 0, "the exit status is not 0")
            rows.append([name, figure(time.perf_counter() - start)])
            with database(service.data_dir) as sql:
                states = sql.execute("SELECT status, epoch - checkpoint_epoch FROM jobs").fetchall()
            check(states == [("queued", 0)] * 2, f"jobs were left as {states}")
    print_table(["", "Seconds"], rows)


def full_disk(disk: Path | None) -> None:
    if disk is None:
        # The mount belongs to a namespace of its own, so it needs no root and ends with the child.
        mount = f'mount -t tmpfs -o size={DISK_BYTES} tmpfs "$0" && exec "$@" --disk "$0"'
        with tempfile.TemporaryDirectory() as point:
            unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, point]
            subprocess.run([*unshare, sys.executable, __file__, "full-disk"], check=True)
        return

    print_section("A full disk", "Another program fills the disk while a job runs.")
    with serve(data_dir=disk / "data", flags=["--checkpoint-interval", "0.1"]) as service:
        dataset, spare = service.upload(PENGUINS)["id"], service.upload(LARGE_TABLE)["id"]
        body = job(dataset, [64, 64], 10_000)
        running = service.submit(body)
        filler = _fill(disk / "filler")

        requests = {
            "Upload": ("POST", "/v1/datasets", LARGE_TABLE, 507),
            "Readiness": ("GET", "/readyz", None, 503),
            "Read": ("GET", f"/v1/jobs/{running}?wait=3", None, 200),
            "Submit": ("POST", "/v1/jobs", json.dumps(tiny_job(dataset)).encode(), 507),
            "Delete": ("DELETE", f"/v1/datasets/{spare}", None, 204),
        }
        rows = []
        for name, (method, path, content, expected) in requests.items():
            # The write-ahead log may have room left for a few more commits.
            tries = (service.send(method, path, content) for _ in range(1000))
            status, answer = next(itertools.dropwhile(lambda sent: sent[0] == 202, tries))
            check(status == expected, f"{name} answered {status}: {answer!r}")
            rows.append([name, str(status), json.loads(answer or "{}").get("code", "")])
        state = service.get(f"/v1/jobs/{running}")["status"]
        check(state == "running", f"the job is {state}, and did not wait for room")

        filler.unlink()
        resumed = learned(service, running)
        service.get("/readyz")
        _drain(service)
        check(resumed == learned(service, service.submit(body)), "the paused job's results differ")

        # It must also start on a full disk, with a run to recover, for anything to be deleted.
        endless = service.submit(endless_job(dataset))
        service.get(f"/v1/jobs/{endless}?wait=0.3")
    _fill(disk / "filler")
    _delete_on_start(disk / "data", f"/v1/jobs/{endless}")
    check_sound(disk / "data")
    print_table(["While it is full", "Status", "Code"], rows)
    print("\nWith room again and no restart, the job ended as one that never waited.")


def _delete_on_start(data_dir: Path, path: str) -> None:
    """Does not use `serve`, which waits for a readiness that a full disk denies."""
    command = [str(binary()), "serve", "--bind", f"{HOST}:0", "--data-dir", str(data_dir)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={}
    ) as process:
        try:
            greeting = process.stdout.readline() if process.stdout else b""
            check(greeting, "the server did not start on a full disk")
            service = Service(process, int(greeting.rsplit(b":", 1)[1]), data_dir)
            check(service.send("DELETE", path)[0] == 204, "a deletion was refused")
        finally:
            process.kill()


def _fill(path: Path) -> Path:
    with path.open("wb", buffering=0) as file:
        try:
            for _ in range(DISK_BYTES // 4096):
                file.write(bytes(4096))
        except OSError:
            return path
    raise SystemExit(f"{path.parent} is larger than {DISK_BYTES} bytes")


def flips(n_flips: int, seed: int) -> None:
    print_section(
        "Flipped bytes",
        "One bit of a stopped data directory is flipped, in a byte that is not 0. A server is then "
        "asked for all that it holds, and `fitwell check` is run.",
    )
    draws = random.Random(seed)
    with tempfile.TemporaryDirectory() as scratch:
        intact, damaged = Path(scratch) / "intact", Path(scratch) / "damaged"
        with serve(data_dir=intact) as service:
            dataset = service.upload(PENGUINS)["id"]
            jobs = [service.train(job(dataset, *shape))[0]["id"] for shape in SHAPES[:2]]
            expected = _all_answers(service, dataset, jobs)
            service.process.terminate()
            service.process.wait()

        def outcome(file: Path) -> str:
            shutil.rmtree(damaged, ignore_errors=True)
            shutil.copytree(intact, damaged)
            content = bytearray(file.read_bytes())
            while not content[at := draws.randrange(len(content))]:
                pass
            content[at] ^= 1 << draws.randrange(8)
            (damaged / file.relative_to(intact)).write_bytes(content)
            command = [str(binary()), "check", "--data-dir", str(damaged)]
            is_found = subprocess.run(command, capture_output=True, check=False).returncode != 0
            try:
                with serve(data_dir=damaged, ready="/healthz") as service:
                    answers = _all_answers(service, dataset, jobs)
            except ServiceError:
                answers = [(500, b"")]
            others = [own for own, right in zip(answers, expected, strict=False) if own != right]
            if any(status < 400 for status, _ in others):
                return "wrong"
            return "right" if not others else "error" if is_found else "unlisted"

        def row(file: Path) -> list[str]:
            counts = Counter(outcome(file) for _ in range(n_flips))
            kinds = ("right", "error", "unlisted", "wrong")
            return [f"`{file.suffix}`", *(str(counts[kind]) for kind in kinds)]

        header = ["File", "All right", "An error", "An error that `check` misses", "A wrong answer"]
        print_table(header, map(row, [*(intact / "files").iterdir(), intact / "fitwell.db"]))


def _all_answers(service: Service, dataset: str, jobs: list[str]) -> list[tuple[int, bytes]]:
    routes = ["/v1/datasets", "/v1/jobs", f"/v1/datasets/{dataset}/rows?limit=1000"]
    parts = ("", "/curves", "/diagnosis", "/fit")
    routes += [f"/v1/jobs/{id_}{part}" for id_ in jobs for part in parts]
    predictions = [service.send("POST", f"/v1/jobs/{id_}/predict", PENGUINS) for id_ in jobs]
    return [service.send("GET", route) for route in routes] + predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tests", nargs="*", metavar="TEST", help="kills, stop, full-disk or flips (default: all)")
    add("--kills", type=int, default=200)
    add("--flips", type=int, default=300, help="for each kind of file")
    add("--seed", type=int, default=0)
    add("--disk", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    tests: dict[str, Callable[[], None]] = {
        "kills": lambda: kills(options.kills, options.seed),
        "stop": stop,
        "flips": lambda: flips(options.flips, options.seed),
        "full-disk": lambda: full_disk(options.disk),
    }
    for name in set(options.tests) - set(tests):
        parser.error(f"no test is {name}")
    if options.disk is None:
        print_machine()
    for name in options.tests or tests:
        tests[name]()


if __name__ == "__main__":
    main()
