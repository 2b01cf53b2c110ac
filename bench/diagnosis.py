"""How often the verdict is right, on tasks whose best possible loss is known."""

import argparse
import json
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import numpy as np

from report import print_section, print_table, share
from service import serve
from verdicts.cases import Case, is_curable, run_task
from verdicts.faults import FAULTS, planted
from verdicts.tasks import DRIFTS, FAMILIES, KEYS, Task

ENOUGH_ROWS = 300
ALL_FAMILIES = (*FAMILIES, *KEYS)


def main() -> None:
    options = parse_options()
    tasks = [Task(options.seed, index, options.families) for index in range(options.tasks)]
    narrow = [task for task in tasks if task.n_features < 20 and task.family not in KEYS]
    with serve() as service, ThreadPoolExecutor(2) as threads:
        cases = [c for found in threads.map(lambda t: run_task(service, t), tasks) for c in found]
        chosen = random.Random(options.seed).sample(narrow, min(options.faults, len(narrow)))
        faults = list(threads.map(lambda task: planted(service, task), chosen))
    if options.save:
        options.save.write_text(json.dumps([asdict(case) for case in cases]))
    print(f"{len(cases)} models on {len(tasks)} tasks, drawn with --seed {options.seed}.")
    print_verdicts([case for case in cases if case.right_verdicts()])
    print_splits(cases)
    print_remedies([case for case in cases if is_curable(case)])
    print_coverage(cases)
    print_faults(cases, faults)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tasks", type=int, default=112, help="of eight models each (default: 112)")
    add("--families", nargs="+", choices=ALL_FAMILIES, default=ALL_FAMILIES, help="default: all")
    add("--faults", type=int, default=8, help="tasks to plant each fault in (default: 8)")
    add("--seed", type=int, default=random.randrange(10**6), help="default: fresh")
    add("--save", type=Path, metavar="FILE", help="write every case here as JSON")
    return parser.parse_args()


def by_thresholds(gap: float, gain: float) -> Callable[[Case], bool]:
    """Whether the usual rule is right. It has no `data_limited`, so `overfit` counts for that."""

    def is_right(case: Case) -> bool:
        losses = case.diagnosis["losses"]
        overfits = losses["validation"] - losses["train"] > gap * losses["train"]
        underfits = losses["baseline"] - losses["train"] < gain * losses["baseline"]
        truth = case.bias_level == "high", "high" in (case.level(case.variance), case.rise_level)
        return (underfits, overfits) == truth

    return is_right


def row(name: str, cases: Sequence[Case]) -> list[str]:
    right = [case.diagnosis["verdict"] in case.right_verdicts() for case in cases]
    unsure = [case.diagnosis["verdict"] == "inconclusive" for case in cases]
    wrong = [not (a or b) for a, b in zip(right, unsure, strict=True)]
    return [name, share(right), share(unsure), share(wrong)]


def print_verdicts(clear: Sequence[Case]) -> None:
    many = [case for case in clear if case.validation_rows >= ENOUGH_ROWS]
    few = [case for case in clear if case.validation_rows < ENOUGH_ROWS]
    print_section(
        "Verdicts",
        "Clear cases: true bias and variance each under 5% or over 20% of the span. `good_fit` and "
        "`data_limited` are wrong if a job that was tried has 30% less loss.",
    )

    truths = sorted({" or ".join(case.right_verdicts()) for case in many})
    rows = [row(f"{ENOUGH_ROWS} validation rows or more", many)]
    rows += [
        row(f"– {t}", [c for c in many if " or ".join(c.right_verdicts()) == t]) for t in truths
    ]
    rows.append(row("Fewer", few))
    for name, cases in [(f"{ENOUGH_ROWS} or more", many), ("Fewer", few)]:
        rows.append(row(f"{name}, no id or date", [c for c in cases if c.family not in KEYS]))
        by_models = [replace(case, best_tried=case.best_model) for case in cases]
        rows.append(row(f"{name}, if the best job goes by the eight models alone", by_models))
    print_table(["Cases", "Right", "Inconclusive", "Wrong"], rows)

    def has_a_false_level(case: Case) -> bool:
        levels = [(case.diagnosis[g]["level"], getattr(case, g)) for g in ("bias", "variance")]
        truths = [(told, case.level(gap)) for told, gap in levels]
        return any(truth and told not in ("unknown", truth) for told, truth in truths)

    false = share(map(has_a_false_level, few))
    print(f"\n- With fewer rows, bias or variance has a false level: {false}.")
    grid = product(np.geomspace(0.02, 5, 40), np.linspace(0.02, 0.98, 49))
    gap, gain = max(grid, key=lambda pair: sum(map(by_thresholds(*pair), many)))
    usual, best = (share(map(by_thresholds(*pair), many)) for pair in [(0.1, 0.1), (gap, gain)])
    print(f"- The usual thresholds (0.1, 0.1): {usual}.")
    print(f"- The best in hindsight ({gap:.2f}, {gain:.2f}): {best}.")


def print_splits(cases: Sequence[Case]) -> None:
    print_section(
        "Entities and time",
        "The clear cases of two families, and the tasks whose split chose the id or the date. A "
        "clear rise from the training period to later rows counts as high variance.",
    )
    grouped, drifting = ([case for case in cases if case.family == family] for family in KEYS)
    groups = {"grouped": grouped, "drifting": drifting}
    groups |= {f"– {d or 'no drift'}": [c for c in drifting if c.drift == d] for d in DRIFTS}

    def chose_key(case: Case) -> bool:
        chosen = case.split["group" if case.family == "grouped" else "time"]
        return chosen in (KEYS[case.family], [KEYS[case.family]])

    rows = [
        [
            *row(name, [case for case in some if case.right_verdicts()]),
            share(chose_key(case) for case in some if case.model == "default"),
        ]
        for name, some in groups.items()
    ]
    print_table(["Family", "Right", "Inconclusive", "Wrong", "Split by it"], rows)


def print_remedies(bad: Sequence[Case]) -> None:
    def helped(case: Case) -> bool:
        return case.loss_after_remedy is not None and case.loss_after_remedy < case.later_loss

    print_section(
        "Remedies", "Whether the first postable remedy lowers the true loss of a clearly bad model."
    )
    actions = sorted({case.remedy for case in bad}, key=str)
    rows = [[a or "none offered", share(helped(c) for c in bad if c.remedy == a)] for a in actions]
    print_table(["First remedy", "Helped"], [["All", share(map(helped, bad))], *rows])


def print_coverage(cases: Sequence[Case]) -> None:
    def covers(case: Case, gap: str, truth: float) -> bool:
        low, high = case.diagnosis[gap]["interval"]
        return bool(low <= truth <= high)

    print_section("Intervals", "How often the 90% interval holds the truth, over all cases.")
    # `evaluate` is calibrated and the default job's gaps are not, so its truth is another model's.
    cases = [case for case in cases if case.model != "default"]
    print(f"\n- Variance: {share(covers(c, 'variance', c.variance) for c in cases)}.")
    print(f"- Bias over the best possible loss: {share(covers(c, 'bias', c.bias) for c in cases)}.")


def print_faults(cases: Sequence[Case], faults: Sequence[dict[str, set[str]]]) -> None:
    print_section(
        "Data faults", "Each planted once in each of some tasks; and raised on any clean task."
    )
    clean: dict[str, set[str]] = {f"control {i}": found["none"] for i, found in enumerate(faults)}
    for case in (case for case in cases if not case.drift):
        clean.setdefault(case.task, set()).update(f["code"] for f in case.diagnosis["findings"])
    rows = [
        [
            code,
            share(code in found[code] for found in faults),
            share(code in c for c in clean.values()),
        ]
        for code in FAULTS
    ]
    print_table(["Finding", "Found when planted", "Raised on a clean task"], rows)


if __name__ == "__main__":
    main()
