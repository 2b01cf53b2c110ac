"""What training costs beyond the bare epoch: regularisers, categories, jobs, memory, precision."""

import argparse
from collections.abc import Callable
from pathlib import Path

from measures import epoch, jobs, memory, precision
from networks import STANDARD
from report import print_machine
from tables import read_index

MEASURES: dict[str, Callable[[argparse.Namespace], None]] = {
    "extras": lambda options: epoch.extras([STANDARD[number] for number in options.networks]),
    "late-epochs": lambda _: epoch.late_epochs(),
    "categories": lambda _: memory.categories(),
    "throughput": lambda _: jobs.throughput(),
    "latency": lambda _: jobs.latency(),
    "memory": lambda _: memory.sharing(),
    "scaling": lambda options: memory.scaling(options.rows),
    "noise-free": lambda options: precision.noise_free(options.seeds),
    "hard-cases": lambda options: precision.hard_cases(options.seeds),
    "real-tables": lambda options: precision.real_tables(
        read_index(options.folder, options.tables), options.seeds
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help=f"{', '.join(MEASURES)} (default: all)")
    add("--networks", nargs="+", type=int, choices=STANDARD, default=[1, 2, 3, 4], help="extras")
    add("--rows", nargs="+", type=int, default=[100_000, 1_000_000, 5_000_000], help="scaling")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the measures of precision")
    add("--folder", type=Path, help="of tables, as for accuracy.py; real-tables needs it")
    add("--tables", nargs="+", metavar="NAME", help="real-tables (default: all)")
    options = parser.parse_args()

    possible = [name for name in MEASURES if options.folder or name != "real-tables"]
    for name in options.measures:
        if name not in possible:
            parser.error(f"{name} needs --folder" if name in MEASURES else f"no measure is {name}")
    print_machine()
    for name in options.measures or possible:
        MEASURES[name](options)


if __name__ == "__main__":
    main()
