"""Lets schemathesis call every route, and fails on a 5xx or an answer that breaks the schema.

It needs nats-server, for the routes of remote workers.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from report import print_table
from service import Json, Service, nats_server, serve
from workload import PENGUINS, tiny_job

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
    "use_after_free",
]
# Made-up ids name nothing, so most passes get real ones, and may not delete them.
KEEPING = ["--exclude-method", "DELETE", "--include-path-regex"]
STUDIES: list[Json] = [
    {"kind": "sweep", "values": [0, 0.1]},
    {"kind": "size_curve"},
    {"kind": "cross_validation", "folds": 2},
    {"kind": "bias_variance", "rounds": 3},
    {"kind": "search", "trials": 3},
    {"kind": "improve"},
]

# The parameters that are fixed, and the arguments that choose the routes.
Pass = tuple[Json, list[str]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=25, help="for each route and pass")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    common = ["--checks", ",".join(CHECKS), "--warnings", "off", "--suppress-health-check", "all"]
    common += ["--max-examples", str(options.examples), "--seed", str(options.seed)]

    memory = ["--memory", "256MiB"]
    with (
        nats_server() as nats,
        serve(flags=memory) as training,
        serve(flags=[*memory, "--workers", "0", "--nats", nats, "--ack-wait", "3600"]) as idle,
    ):
        statuses = [call(training, one, common) for one in training_passes(training)]
        statuses += [call(idle, one, common) for one in idle_passes(idle)]
        print_answers([training, idle])
    sys.exit(max(statuses))


def training_passes(service: Service) -> Iterator[Pass]:
    dataset = service.upload(PENGUINS)["id"]
    rows = service.get(f"/v1/datasets/{dataset}/rows?limit=3")["items"]
    yield {"path.id": dataset}, [*KEEPING, "/datasets/."]
    for job in [{"dataset": dataset, "target": "species"}, tiny_job(dataset, target="body_mass_g")]:
        yield {"path.id": service.train(job)[0]["id"], "body.rows": rows}, [*KEEPING, "/jobs/."]

    pixels = "".join(f"{n % 7},{n % 5},{n % 3},{n % 11},{'ab'[n % 2]}\n" for n in range(60))
    images = service.upload(f"a,b,c,d,kind\n{pixels}".encode())["id"]
    job = tiny_job(images, target="kind", features={"image_shape": [2, 2, 1]})
    yield {"path.id": service.train(job)[0]["id"]}, [*KEEPING, "/jobs/."]

    for settings in STUDIES:
        study = service.post("/v1/studies", {**settings, "job": tiny_job(dataset)})
        while not study["finished_at"]:
            study = service.get(f"/v1/studies/{study['id']}?wait=60")
        yield {"path.id": study["id"]}, [*KEEPING, "/studies/."]

    fixed = {"body.dataset": dataset, "body.target": "species", "query.dry_run": "true"}
    yield fixed, ["--include-operation-id", "create_job"]
    yield {}, []


def idle_passes(service: Service) -> Iterator[Pass]:
    """For a service that trains nothing, so that a made-up study may be of any size."""
    dataset = service.upload(PENGUINS)["id"]
    job = service.submit(tiny_job(dataset))
    worker, version = service.claim(job)
    fixed = {"path.id": worker, "header.Fitwell-Version": version, "query.dataset": dataset}
    fixed |= {"query.job": job, "query.attempt": "1"}
    # Leaving would end the lease that the other routes need.
    yield fixed, ["--exclude-operation-id", "dismiss_worker", "--include-path-regex", "/workers"]
    yield fixed, ["--include-operation-id", "dismiss_worker"]
    yield {"body.job": tiny_job(dataset)}, ["--include-operation-id", "create_study"]


def call(service: Service, one: Pass, common: list[str]) -> int:
    """Runs schemathesis, and returns its exit status."""
    fixed, selection = one
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch) / "schemathesis.toml"
        # With `=` between names and values, a JSON object is a TOML inline table.
        config.write_text("parameters = " + json.dumps(fixed, separators=(",", "=")))
        program = [str(Path(sys.executable).with_name("st")), "--config-file", str(config), "run"]
        arguments = [f"{service.url}/openapi.json", *common, *selection]
        return subprocess.run([*program, *arguments], cwd=scratch).returncode


def print_answers(services: list[Service]) -> None:
    """Shows that the calls got past the refusals, by the servers' own count."""
    pattern = r'_count\{method="(\w+)",route="(/v1[^"]*)",status="(\d)\d\d"\} (\d+)'
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    telemetry = "".join(service.send("GET", "/metrics")[1].decode() for service in services)
    for method, route, kind, count in re.findall(pattern, telemetry):
        counts[f"`{method} {route}`"][kind] += int(count)
    rows = [
        [name, *(str(seen[kind]) for kind in "245")] for name, seen in counts.items() if seen["2"]
    ]
    print_table(["Route", "2xx", "4xx", "5xx"], sorted(rows))


if __name__ == "__main__":
    main()
