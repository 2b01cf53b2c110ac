"""Whether the default job's score holds on new entities and later rows, and what that costs.

The folder holds CSV files and an `index.json` that names the column a person would split by:
`[{"name": "wages", "file": "wages.csv.gz", "target": "wage", "group": "id"}, ...]`, or `"time"`,
which may be a list. A column `later` is 1 for the rows of new entities, or the latest ones.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean, median

import numpy as np
import pandas as pd

import synthetic
from holdout import Holdout, to_csv
from report import figure, milliseconds, print_machine, print_section, print_table
from service import Json, Service, serve
from tables import Table, read_index

TOO_HIGH = 0.15
ROWS_PER_ENTITY = 10
SKILLS = {
    "validation": "Validation",
    "later": "Later",
    "overstatement": "Overstatement",
    "later_refit": "Later, refit",
    "known": "Known entities",
    "known_refit": "Known, refit",
}


def main() -> None:
    options = parse_options()
    entries = index(options.folder, options.tables)
    plain = [entry["name"] for entry in index(options.plain, options.tables)]
    if unknown := set(options.tables or []) - {*plain, *(entry["name"] for entry in entries)}:
        raise SystemExit(f"no table is named {min(unknown)}")
    saved: Json = {}
    with serve() as service, ThreadPoolExecutor(2) as threads:

        def runs_of(entry: Json) -> list[Json]:
            seeds = range(options.split_seeds)
            return [measure(service, options.folder, entry, seed) for seed in seeds]

        if entries:
            saved["splits"] = print_skills(threads.map(runs_of, entries))
        if plain:
            tables = read_index(options.plain, plain)
            saved["plain"] = list(threads.map(lambda table: choice(service, table), tables))
            print_choices(saved["plain"])
        if options.cost:
            saved["cost"] = print_costs(service, options.rows)
    if options.save:
        options.save.write_text(json.dumps(saved))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, nargs="?", help="tables with a column `later`")
    add("--tables", nargs="+", metavar="NAME", help="of either folder (default: all)")
    add("--split-seeds", type=int, default=1, metavar="N", help="to average over (default: 1)")
    add("--plain", type=Path, metavar="FOLDER", help="list which of these tables change split")
    add("--cost", action="store_true", help="time the choice on made-up tables")
    add("--rows", type=int, nargs="+", default=[1000, 100_000, 1_000_000], help="for --cost")
    add("--save", type=Path, metavar="FILE", help="write every run here as JSON")
    options = parser.parse_args()
    if not (options.folder or options.plain or options.cost):
        parser.error("give a folder, --plain or --cost")
    return options


def index(folder: Path | None, names: Sequence[str] | None) -> list[Json]:
    entries = json.loads((folder / "index.json").read_text()) if folder else []
    return [entry for entry in entries if not names or entry["name"] in names]


def quoted(columns: str | list[str]) -> list[str]:
    return [f"`{name}`" for name in ([columns] if isinstance(columns, str) else columns)]


def split_of(job: Json) -> str:
    split = job["spec"]["split"]
    for kind in ("column", "group", "time"):
        if split[kind]:
            return f"{kind} {', '.join(quoted(split[kind]))}"
    return "copies" if split.get("by") == "copies" else "rows"


def validation_skill(service: Service, job: Json) -> float:
    """The training mean or prior and the validation mean are of at most 1,000 rows each."""
    fit, scores = service.get(f"/v1/jobs/{job['id']}/fit"), job["result"]["validation"]
    train, validation = fit["train_sample"]["actual"], fit["validation_sample"]["actual"]
    if job["spec"]["task"] == "regression":
        loss = scores["rmse"] ** 2
        baseline = loss / (1 - scores["r2"]) + (fmean(validation) - fmean(train)) ** 2
        return float(1 - loss / baseline)
    # A rare class may be missing from the sample, though not from the training rows.
    counts = np.bincount(np.array(train, int), minlength=len(fit["classes"])).clip(0.5)
    rows = {c["class"]: c["rows"] for c in fit["validation"]["per_class"]}
    weights = [rows.get(name, 0) for name in fit["classes"]]
    return float(1 - scores["loss"] / np.average(-np.log(counts / counts.sum()), weights=weights))


def measure(service: Service, folder: Path, entry: Json, seed: int) -> Json:
    target = entry["target"]
    frame = pd.read_csv(folder / entry["file"], dtype=str, keep_default_na=False, na_values=[""])
    is_later = frame.pop("later") != "0"
    earlier = frame[~is_later]

    def train(rows: pd.DataFrame, held: pd.DataFrame) -> tuple[Json, float, float]:
        """The default job on `rows`, and the skill on `held` of it and of its refit."""
        body: Json = {"dataset": service.upload(to_csv(rows))["id"], "target": target}
        job, _ = service.train(body | {"split": {"seed": seed}} if seed else body)
        spec = job["spec"]
        refit, _ = service.train(spec | {"split": spec["split"] | {"validation": 0, "test": 0}})
        holdout = Holdout(held, rows, target, spec["task"] == "regression")
        return job, holdout.skill(service, job), holdout.skill(service, refit)

    job, later, later_refit = train(earlier, frame[is_later])
    validation = validation_skill(service, job)
    skills = {"validation": validation, "later": later, "later_refit": later_refit}
    skills["overstatement"] = validation - later
    if "group" in entry:
        is_held = np.random.default_rng(seed).permutation(len(earlier)) < len(earlier) // 5
        _, skills["known"], skills["known_refit"] = train(earlier[~is_held], earlier[is_held])
    diagnosis = service.get(f"/v1/jobs/{job['id']}/diagnosis")
    told = " ".join([diagnosis["summary"], *(f["detail"] for f in diagnosis["findings"])])
    named = any(column in told for column in quoted(entry.get("group") or entry["time"]))
    return {"table": entry["name"], "named": named, "job": job, "diagnosis": diagnosis, **skills}


def tally(words: Iterable[str]) -> str:
    counts = Counter(words)
    return ", ".join(w if len(counts) == 1 else f"{w} ({n})" for w, n in counts.most_common())


def print_skills(tables: Iterable[list[Json]]) -> list[Json]:
    print_section(
        "Skill",
        "1 − loss / the loss of the mean or prior. The overstatement is the validation skill less "
        "the later rows'. Known entities are a random fifth of the earlier rows, held back.",
    )
    saved: list[Json] = []
    means: list[Json] = []

    def rows() -> Iterator[list[str]]:
        for runs in tables:
            saved.extend(runs)
            mean = {key: fmean(run[key] for run in runs) for key in SKILLS if key in runs[0]}
            means.append(mean | {"named": all(run["named"] for run in runs)})
            yield [
                runs[0]["table"],
                tally(split_of(run["job"]) for run in runs),
                tally(run["diagnosis"]["verdict"] for run in runs),
                tally("yes" if run["named"] else "no" for run in runs),
                *(f"{mean[key]:.3f}" if key in mean else "–" for key in SKILLS),
            ]
        columns = [[mean[key] for mean in means if key in mean] for key in SKILLS]
        yield ["Median", "", "", "", *(f"{median(c):.3f}" if c else "–" for c in columns)]
        yield ["Mean", "", "", "", *(f"{fmean(c):.3f}" if c else "–" for c in columns)]

    print_table(["Table", "Split", "Verdict", "Column named", *SKILLS.values()], rows())
    silent = sum(mean["overstatement"] > TOO_HIGH and not mean["named"] for mean in means)
    print(f"\nOverstated by more than {TOO_HIGH}, the column unnamed: {silent} of {len(means)}.")
    return saved


def choice(service: Service, table: Table) -> Json:
    dataset = service.upload(to_csv(table.read(as_text=True)))["id"]
    return {"table": table.name, **service.dry_run({"dataset": dataset, "target": table.target})}


def print_choices(plans: Sequence[Json]) -> None:
    changed = [plan for plan in plans if split_of(plan) != "rows"]
    print_section("Plain tables", f"{len(changed)} of {len(plans)} are not split by rows.")

    def why(plan: Json) -> str:
        return " ".join(w["detail"] for w in plan["warnings"] if w["code"] == "split_chosen")

    if changed:
        print_table(["Table", "Split", "Why"], ([p["table"], split_of(p), why(p)] for p in changed))


def made_up(n_rows: int, is_panel: bool) -> bytes:
    """Fifteen columns. A panel has stores that each have a level of their own, on several days."""
    x, signal = synthetic.taught(n_rows, 12, 1)
    random = np.random.default_rng(n_rows)
    frame = pd.DataFrame(x).add_prefix("x")
    y = signal[:, 0] + random.normal(0, 0.5, n_rows)
    if is_panel:
        store, day = np.divmod(np.arange(n_rows), ROWS_PER_ENTITY)
        frame["store"], frame["date"] = store, np.datetime64("2020-01-01") + day
        y += random.normal(size=n_rows)[store]
    else:
        frame["colour"] = synthetic.names("colour", random.integers(12, size=n_rows))
        frame["age"] = random.integers(18, 90, n_rows)
    return to_csv(frame.assign(y=y.round(3)))


def print_costs(service: Service, sizes: Sequence[int]) -> list[Json]:
    print_section(
        "Cost",
        "The first dry run on an upload, which is an upper bound on choosing the split, against "
        "the whole default job. They run one at a time.\n",
    )
    print_machine()
    saved: list[Json] = []

    def row(n_rows: int, kind: str) -> list[str]:
        body = {"dataset": service.upload(made_up(n_rows, kind == "panel"))["id"], "target": "y"}
        start = time.perf_counter()
        service.dry_run(body)
        dry = time.perf_counter() - start
        job, whole = service.train(body)
        diagnosis = service.get(f"/v1/jobs/{job['id']}/diagnosis")
        saved.append(
            {"table": kind, "rows": n_rows, "dry_run_s": dry, "job_s": whole}
            | {"job": job, "diagnosis": diagnosis}
        )
        figures = [milliseconds(dry), figure(whole), f"{dry / whole:.2%}"]
        return [kind, f"{n_rows:,}", split_of(job), *figures]

    header = ["Table", "Rows", "Split", "Dry run, ms", "Job, s", "Share"]
    print_table(header, (row(*case) for case in product(sizes, ["panel", "plain"])))
    return saved


if __name__ == "__main__":
    main()
