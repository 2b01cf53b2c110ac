"""Plants each data fault in a task, to see whether its finding is raised."""

from dataclasses import replace

import numpy as np

from service import Service
from verdicts.cases import base_job, diagnose, models
from verdicts.tasks import Rows, Task

FAULTS = ["target_leakage", "duplicate_rows", "distribution_mismatch", "no_signal"]
ROWS = 2000


def planted(service: Service, task: Task) -> dict[str, set[str]]:
    """The faults that were found, by the one that was planted; `none` is the control."""
    clean, elsewhere, random = task.draw(ROWS), task.draw(ROWS // 2), task.random

    def relabelled(rows: Rows, share: float) -> Rows:
        is_swapped = random.random(len(rows.y)) < share
        return replace(rows, y=np.where(is_swapped, random.permutation(rows.y), rows.y))

    def found(rows: Rows, validation: Rows | None = None, shuffle: bool = False) -> set[str]:
        job = base_job(task, service.upload(rows.to_csv())["id"]) | models(task)["sensible"]
        if shuffle:
            job = service.shuffled(job)
        if validation:
            job["split"]["validation_dataset"] = service.upload(validation.to_csv())["id"]
        return {finding["code"] for finding in diagnose(service, job)[1]["findings"]} & set(FAULTS)

    leak = 3 * clean.y + 0.05 * random.normal(size=ROWS)
    again = np.concatenate([np.arange(ROWS), np.arange(ROWS // 5)])
    return {
        "target_leakage": found(replace(clean, x=np.column_stack([clean.x, leak]))),
        # The default split keeps copies together, and then there is nothing to find.
        "duplicate_rows": found(replace(clean, x=clean.x[again], y=clean.y[again]), shuffle=True),
        "distribution_mismatch": found(clean, relabelled(elsewhere, 0.4)),
        "no_signal": found(relabelled(clean, 1)),
        "none": found(clean, elsewhere),
    }
