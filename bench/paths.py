"""Each upload format, regulariser, study and use of a model, at three sizes ten times apart."""

import argparse
import gzip
import io
import json
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from report import milliseconds, print_machine, print_section, print_table, times
from service import Json, Service, binary, serve

N_NUMBERS = 13
JOB: Json = {
    "target": "y",
    "preset": "plain",
    "model": {"hidden": [48, 48]},
    "optimizer": {"epochs": 3},
    "diagnosis": {"reference": "none"},
}
SETTINGS: dict[str, Json] = {
    "no regulariser": {},
    "elastic net, decay": {
        "regularization": {"lambda": 1e-4, "penalty": "elastic_net", "weight_decay": 0.1}
    },
    "dropout, smoothing": {"regularization": {"dropout": 0.2, "label_smoothing": 0.1}},
    "noise": {"augmentation": {"noise": 0.1}},
    "mixup": {"augmentation": {"mixup": 0.2}},
    "batch norm": {"model": {"hidden": [48, 48], "batch_norm": True}},
}
STUDIES: dict[str, Json] = {
    "sweep": {"values": [0, 1e-4, 1e-3, 1e-2]},
    "size_curve": {"fractions": [0.125, 0.25, 0.5, 1]},
    "cross_validation": {"folds": 4},
    "bias_variance": {"rounds": 4},
    "search": {"trials": 4},
    "improve": {},
}
Measure = Callable[[int], float]


@cache
def table(rows: int) -> Any:
    random = np.random.default_rng(rows)
    frame = pd.DataFrame(random.normal(size=(rows, N_NUMBERS)).round(4)).add_prefix("x")
    signal = frame["x0"] * frame["x1"] + frame["x2"] + random.normal(size=rows)
    return frame.assign(shop=random.choice(list("abcdefg"), rows), y=np.where(signal > 0, "a", "b"))


def _written(write: Callable[[io.BytesIO], object]) -> bytes:
    file = io.BytesIO()
    write(file)
    return file.getvalue()


@cache
def csv(rows: int) -> bytes:
    return _written(partial(table(rows).to_csv, index=False))


def pictures(count: int, size: tuple[int, int], kind: str) -> bytes:
    coarse = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    picture = _written(partial(Image.fromarray(coarse).resize(size).save, format=kind))

    def write(file: io.BytesIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for number in range(count):
                archive.writestr(f"class{number % 2}/{number}.{kind}", picture)

    return _written(write)


def seconds(work: Callable[[], object]) -> float:
    """The faster of two runs."""

    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once(), once())


def measures(service: Service, folder: Path) -> Iterator[tuple[str, Measure]]:
    def send(method: str, path: str, body: bytes | None = None, **headers: str) -> bytes:
        status, answer = service.send(method, path, body, headers)
        if status >= 400:
            raise SystemExit(f"{path} answered {status}: {answer.decode()}")
        return answer

    @cache
    def job(rows: int) -> Json:
        return JOB | {"dataset": service.upload(csv(rows))["id"]}

    @cache
    def trained(rows: int) -> str:
        return f"/v1/jobs/{service.train(job(rows))[0]['id']}"

    def study(kind: str, rows: int) -> None:
        # Remedies follow from a reference. This one is out of reach, so there are some to try.
        own = {"diagnosis": {"reference": {"loss": 0.3}}} if kind == "improve" else {}
        body = {"kind": kind, "job": job(rows) | own, **STUDIES[kind]}
        found = service.post("/v1/studies", body)
        while found["finished_at"] is None:
            found = service.get(f"/v1/studies/{found['id']}?wait=60")
        if found["status"] != "succeeded":
            raise SystemExit(json.dumps(found["error"]))

    def command(rows: int) -> Callable[[], object]:
        (folder / "rows.csv").write_bytes(csv(rows))
        job_id = trained(rows).rpartition("/")[2]
        words = ["predict", job_id, "rows.csv", "-o", "out.csv", "--server", service.url]
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        return partial(run, [binary(), *words])

    def measure(prepare: Callable[[int], Callable[[], object]]) -> Measure:
        return lambda rows: seconds(prepare(rows))

    def upload(file: Callable[[int], bytes]) -> Measure:
        return measure(lambda rows: partial(service.upload, file(rows)))

    def route(method: str, rest: str, body: Callable[[int], bytes], **headers: str) -> Measure:
        return measure(lambda n: partial(send, method, trained(n) + rest, body(n), **headers))

    def arrays(rows: int) -> bytes:
        x, y = table(rows).iloc[:, :N_NUMBERS], table(rows)["y"].to_numpy(str)
        return _written(lambda file: np.savez(file, x=x, y=y))

    yield "Upload CSV", upload(csv)
    yield "Upload gzip", upload(lambda rows: gzip.compress(csv(rows), 1))
    lines = {"orient": "records", "lines": True}
    yield "Upload JSON Lines", upload(lambda rows: table(rows).to_json(**lines).encode())
    yield "Upload Parquet", upload(lambda rows: _written(table(rows).to_parquet))
    yield "Upload `.npz`", upload(arrays)
    yield "Upload xlsx, 1/50 the rows", upload(lambda n: _written(table(n // 50).to_excel))
    yield "Upload 32 × 32 PNGs, 1/20", upload(lambda n: pictures(n // 20, (32, 32), "png"))
    photos = partial(pictures, size=(2000, 1500), kind="jpeg")
    yield "Upload 3-megapixel JPEGs, 1/5,000", upload(lambda rows: photos(rows // 5000))
    for name, settings in SETTINGS.items():
        run = partial(lambda own, rows: partial(service.train, job(rows) | own), settings)
        yield f"Job, {name}", measure(run)
    for kind in STUDIES:
        yield f"`{kind}`", measure(partial(lambda own, rows: partial(study, own, rows), kind))
    yield "Predict to JSON", route("POST", "/predict", csv)
    yield "Predict to CSV", route("POST", "/predict", csv, Accept="text/csv")
    yield "`fitwell predict`", measure(command)
    yield "Evaluate", route("POST", "/evaluate", lambda _: b"{}")
    for rest in ("/model.onnx", "/curves.svg", "/diagnosis"):
        yield f"`{rest}`", route("GET", rest, lambda _: b"")
    last_rows = "/v1/datasets/{dataset}/rows?after={after}"
    yield (
        "The last page of rows",
        measure(lambda n: partial(service.get, last_rows.format(**job(n), after=n - 100))),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="the smallest size")
    parser.add_argument("--only", default="", help="a part of the names to run")
    options = parser.parse_args()
    sizes = [options.rows * 10**power for power in range(3)]
    print_machine()
    print_section("Every path", "Milliseconds by the client's clock, the faster of two runs.")

    def row(name: str, measure: Measure) -> list[str]:
        found = [measure(rows) for rows in sizes]
        return [name, *map(milliseconds, found), times(found[2] / found[1], 2)]

    with serve() as service, tempfile.TemporaryDirectory() as folder:
        chosen = (pair for pair in measures(service, Path(folder)) if options.only in pair[0])
        header = ["Path", *(f"{rows:,} rows" for rows in sizes), "Last growth"]
        print_table(header, (row(*pair) for pair in chosen))


if __name__ == "__main__":
    main()
