"""Times `predict` against the same model in onnxruntime: a row at a time, and a large file."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv

from peers.onnx_file import score_file
from peers.process import peer_process
from report import figure, print_machine, print_section, print_table, times
from service import HOST, START_TIMEOUT_S, Service, first_cores, free_port, pinned, serve

PRESETS = ["tuned", "plain"]
TRAINING_ROWS = 20_000
CONNECTIONS = 16
#: The peer is timed at whichever of these is the fastest on a tenth of the file.
BATCH_SIZES = [512, 2048, 8192, 32768]
TOLERANCE = 1e-4
#: Each line of the file that its argument names is a body, and they are sent in turn.
WRK_SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["row", "file"], help="both by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3, help="of each round of single rows")
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the file")
    options = parser.parse_args()

    print_machine()
    with tempfile.TemporaryDirectory(prefix="fitwell-bench-") as scratch:
        if options.part != "file":
            compare_rows(Path(scratch), options.rounds, options.seconds)
        if options.part != "row":
            compare_files(Path(scratch), options.rounds, options.rows)


def table(n_rows: int, seed: int) -> Any:
    """12 numbers and 4 categories, two of each with gaps, and one of 3 classes."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{i}": random.normal(size=n_rows).round(4) for i in range(12)})
    for n_levels in (2, 5, 12, 200):
        names = [f"level_{level}" for level in range(n_levels)]
        codes = random.integers(n_levels, size=n_rows)
        frame[f"c{n_levels}"] = pd.Categorical.from_codes(codes, names)
    signal = frame["x2"] * frame["x3"] + frame["x0"] + frame["c2"].cat.codes
    for name in ("x0", "x1", "c5", "c200"):
        frame[name] = frame[name].mask(random.random(n_rows) < 0.05)
    return frame.assign(y=pd.qcut(signal, 3, labels=["low", "middle", "high"]))


def train(service: Service, preset: str) -> tuple[str, bytes]:
    """A job's `predict` route and its ONNX file. More epochs would not change its size."""
    dataset = service.upload(table(TRAINING_ROWS, seed=0).to_csv(index=False).encode())["id"]
    settings = {"preset": preset, "optimizer": {"epochs": 2}, "diagnosis": {"reference": "none"}}
    job = service.train({"dataset": dataset, "target": "y", **settings})[0]["id"]
    return f"/v1/jobs/{job}/predict", service.send("GET", f"/v1/jobs/{job}/model.onnx")[1]


def compare_rows(scratch: Path, rounds: int, seconds: int) -> None:
    if not shutil.which("wrk"):
        raise SystemExit("this needs wrk, such as from `apt-get install wrk`")
    print_section(
        "One row a request",
        f"Each server has one core, and wrk another, with {CONNECTIONS} connections. "
        f"Medians of {rounds} alternating rounds of {seconds} s.",
    )
    server_core, client_core = first_cores(2)
    rows = json.loads(table(1000, seed=1).drop(columns="y").to_json(orient="records"))
    bodies = [json.dumps({"rows": [row]}) for row in rows]
    (scratch / "bodies").write_text("\n".join(bodies))
    (scratch / "post.lua").write_text(WRK_SCRIPT)

    def rate(url: str) -> float:
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", "post.lua", url]
        command = pinned([*command, "--", "bodies"], [client_core])
        report = subprocess.check_output(command, cwd=scratch, text=True)
        found = re.search(r"Requests/sec:\s*([\d.]+)", report)
        if not found or "Non-2xx" in report or "Socket errors" in report:
            raise SystemExit(f"some requests failed:\n{report}")
        return float(found[1])

    def measure(preset: str) -> list[str]:
        with serve([server_core]) as service:
            route, model = train(service, preset)
            with fastapi_server(scratch, model, server_core) as peer_url:
                urls = [peer_url, service.url + route]
                check_agreement(*([ask(url, body) for body in bodies[:100]] for url in urls))
                pairs = [(rate(urls[0]), rate(urls[1])) for _ in range(rounds)]
        return summary(preset, pairs, [ours / theirs for theirs, ours in pairs])

    header = ["Model", "FastAPI, requests/s", "fitwell, requests/s", "Speed-up", "By round"]
    print_table(header, map(measure, PRESETS))


@contextmanager
def fastapi_server(scratch: Path, model: bytes, core: int) -> Iterator[str]:
    """The URL to post rows to."""
    (scratch / "model.onnx").write_bytes(model)
    port = free_port()
    command = [sys.executable, "-m", "peers.onnx_server", str(scratch / "model.onnx"), str(port)]
    with subprocess.Popen(pinned(command, [core]), cwd=Path(__file__).parent) as process:
        try:
            deadline = time.monotonic() + START_TIMEOUT_S
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(OSError), urllib.request.urlopen(f"http://{HOST}:{port}/docs"):
                    break
                time.sleep(0.05)
            yield f"http://{HOST}:{port}/predict"
        finally:
            process.kill()


def ask(url: str, body: str) -> Any:
    with urllib.request.urlopen(url, body.encode()) as answer:
        return json.load(answer)["probabilities"]


def compare_files(scratch: Path, rounds: int, n_rows: int) -> None:
    source, sample = scratch / "rows.csv", scratch / "sample.csv"
    theirs, ours = scratch / "theirs.csv", scratch / "ours.csv"
    rows = pyarrow.Table.from_pandas(table(n_rows, seed=1).drop(columns="y"))
    for path, part in [(source, rows), (sample, rows[: n_rows // 10])]:
        pyarrow.csv.write_csv(part, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    print_section(
        "A large file",
        f"From a CSV file of {n_rows:,} rows ({source.stat().st_size / 1e6:.0f} MB) to one of "
        f"predictions, on every core. Medians of {rounds} alternating rounds.",
    )
    cores = sorted(os.sched_getaffinity(0))

    def through_http(service: Service, route: str) -> float:
        headers = {"Accept": "text/csv", "Content-Length": str(source.stat().st_size)}
        start = time.perf_counter()
        with source.open("rb") as file:
            ours.write_bytes(service.send("POST", route, file, headers)[1])
        return time.perf_counter() - start

    def measure(preset: str) -> list[str]:
        with serve() as service, peer_process(cores) as peer:
            route, model = train(service, preset)

            def in_peer(file: Path, batch_rows: int) -> float:
                return peer.submit(score_file, model, file, theirs, len(cores), batch_rows).result()

            in_peer(sample, BATCH_SIZES[0])
            batch_rows = min(BATCH_SIZES, key=lambda size: in_peer(sample, size))
            pairs = [
                (in_peer(source, batch_rows), through_http(service, route)) for _ in range(rounds)
            ]
        check_agreement(*(pd.read_csv(file).drop(columns="prediction") for file in (theirs, ours)))
        return summary(preset, pairs, [their_s / our_s for their_s, our_s in pairs])

    header = ["Model", "pandas and onnxruntime, s", "fitwell, s", "Speed-up", "By round"]
    print_table(header, map(measure, PRESETS))


def check_agreement(theirs: Any, ours: Any) -> None:
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=TOLERANCE)


def summary(preset: str, pairs: list[tuple[float, float]], ratios: list[float]) -> list[str]:
    medians = [figure(median(side)) for side in zip(*pairs, strict=True)]
    spread = f"{times(min(ratios))} to {times(max(ratios))}"
    return [f"`{preset}`", *medians, times(median(ratios)), spread]


if __name__ == "__main__":
    main()
