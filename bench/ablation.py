"""What each part of the `tuned` recipe is worth: the loss without it, over the loss with it."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from report import mean_ratio, print_section, print_table
from service import Json, serve
from tables import Table, read_index

WITHOUT: dict[str, Json] = {
    "Embeddings": {"model": {"embedding_bins": 0}},
    "The ensemble": {"model": {"ensemble": 1}},
    "Averaged weights": {"optimizer": {"averaging": 0}},
    "Robust scaling": {"features": {"scaling": "standard"}},
    "Missing indicators": {"features": {"missing_indicators": False}},
    "β₂ = 0.95": {"optimizer": {"beta2": 0.999}},
    "Weight decay": {"regularization": {"weight_decay": 0}},
    "Label smoothing": {"regularization": {"label_smoothing": 0}},
    "Calibration": {"calibration": False},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="CSV files and their index.json, as bench/tables.py describes")
    add("--tables", nargs="+", metavar="NAME", help="default: all")
    add("--seeds", nargs="+", type=int, default=[0, 1], help="default: 0 1")
    add("--parts", nargs="+", choices=WITHOUT, default=list(WITHOUT), help="default: all")
    options = parser.parse_args()
    tables = read_index(options.folder, options.tables)

    with serve() as service, ThreadPoolExecutor(2) as threads:
        jobs = {t: t.upload(service) | {"diagnosis": {"reference": "none"}} for t in tables}

        def losses(table: Table, settings: Json) -> tuple[float, float]:
            runs = [service.train(jobs[table] | settings | {"seed": s})[0] for s in options.seeds]
            scores = [run["result"].get("calibrated", run["result"])["validation"] for run in runs]
            return fmean(map(table.loss, scores)), fmean(table.test_loss(service, r) for r in runs)

        def measure(settings: Json) -> list[tuple[float, float]]:
            return list(threads.map(lambda table: losses(table, settings), tables))

        def row(name: str) -> list[str]:
            each = list(zip(tables, measure(WITHOUT[name]), whole, strict=True))
            sides = ([t.loss_ratio(a[side], b[side]) for t, a, b in each] for side in (0, 1))
            return [name, *(mean_ratio(ratios, 4) for ratios in sides)]

        print_section("Ablation", f"Geometric means over the tables, with seeds {options.seeds}.")
        whole = measure({})
        print_table(["Without", "Validation loss", "Test loss"], map(row, options.parts))


if __name__ == "__main__":
    main()
