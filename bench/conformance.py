"""Lets schemathesis call every route, and fails on a 5xx or an answer that breaks the schema."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from report import print_table
from service import Json, Service, serve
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=50, help="for each route and pass")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    with serve(flags=["--memory", "256MiB"]) as service, tempfile.TemporaryDirectory() as scratch:
        dataset = service.upload(PENGUINS)["id"]
        classes = service.train({"dataset": dataset, "target": "species"})[0]["id"]
        numbers = service.train(tiny_job(dataset, target="body_mass_g"))[0]["id"]

        # Made-up ids name nothing, so the first passes get real ones, and may not delete them.
        keeping = ["--exclude-method", "DELETE", "--include-path-regex"]
        rows = service.get(f"/v1/datasets/{dataset}/rows?limit=3")["items"]
        passes: list[tuple[Json, list[str]]] = [
            ({"path.id": dataset}, [*keeping, "/datasets/."]),
            ({"path.id": classes, "body.rows": rows}, [*keeping, "/jobs/."]),
            ({"path.id": numbers, "body.rows": rows}, [*keeping, "/jobs/."]),
            (
                {"body.dataset": dataset, "body.target": "species", "query.dry_run": "true"},
                ["--include-operation-id", "create_job"],
            ),
            ({}, []),
        ]
        config = Path(scratch) / "schemathesis.toml"
        program = [str(Path(sys.executable).with_name("st")), "--config-file", str(config), "run"]
        common = [f"{service.url}/openapi.json", "--checks", ",".join(CHECKS), "--warnings", "off"]
        common += ["--max-examples", str(options.examples), "--seed", str(options.seed)]
        common += ["--suppress-health-check", "all"]
        statuses = []
        for fixed, selection in passes:
            # With `=` between names and values, a JSON object is a TOML inline table.
            config.write_text("parameters = " + json.dumps(fixed, separators=(",", "=")))
            statuses.append(subprocess.run([*program, *common, *selection], cwd=scratch).returncode)
        print_answers(service)
    sys.exit(max(statuses))


def print_answers(service: Service) -> None:
    """Shows that the calls got past the refusals, by the server's own count."""
    pattern = r'_count\{method="(\w+)",route="(/v1[^"]*)",status="(\d)\d\d"\} (\d+)'
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for method, route, kind, count in re.findall(
        pattern, service.send("GET", "/metrics")[1].decode()
    ):
        counts[f"`{method} {route}`"][kind] += int(count)
    rows = [
        [name, *(str(seen[kind]) for kind in "245")] for name, seen in counts.items() if seen["2"]
    ]
    print_table(["Route", "2xx", "4xx", "5xx"], sorted(rows))


if __name__ == "__main__":
    main()
