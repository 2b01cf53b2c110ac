"""Trains good and bad models on a task, and takes each one's true loss from fresh rows."""

from dataclasses import dataclass

from service import Json, Service
from verdicts.tasks import Task

FRESH_ROWS = 8000
VALIDATION = 0.3
# As shares of the span: a true gap is clearly low under the first, and high over the second.
LOW, HIGH = 0.05, 0.20
OFFERED_BY_THE_PROBE = {"use_tuned", "use_linear", "use_small_network", "ignore_columns"}


@dataclass
class Case:
    task: str
    model: str
    validation_rows: int
    diagnosis: Json
    true_loss: float
    best_loss: float
    span: float
    # The lowest true loss of the task's models, and of those and the jobs that its probe offered.
    best_model: float = 0.0
    best_tried: float = 0.0
    remedy: str | None = None
    loss_after_remedy: float | None = None

    @property
    def bias(self) -> float:
        return max(0.0, float(self.diagnosis["losses"]["train"]) - self.best_loss)

    @property
    def variance(self) -> float:
        return self.true_loss - float(self.diagnosis["losses"]["train"])

    def level(self, gap: float) -> str | None:
        return "low" if gap < LOW * self.span else "high" if gap > HIGH * self.span else None

    def right_verdicts(self) -> list[str]:
        """None if the case is not clear. Two if only the excess is unclear."""
        match self.level(self.bias), self.level(self.variance):
            case "low", "low":
                return ["good_fit"]
            case "high", "low":
                return ["underfit"]
            case "high", "high":
                return ["underfit_and_overfit"]
            case "low", "high":
                excess = self.level(self.true_loss - self.best_tried)
                return {"low": ["data_limited"], "high": ["overfit"]}.get(
                    excess or "", ["overfit", "data_limited"]
                )
        return []


def models(task: Task) -> dict[str, Json]:
    def plain(hidden: list[int], steps: int, rate: float = 0.003, **more: object) -> Json:
        epochs = max(1, round(steps * 64 / (task.n_rows * (1 - VALIDATION))))
        optimizer = {"epochs": epochs, "batch_size": 64, "learning_rate": rate}
        return {"preset": "plain", "model": {"hidden": hidden}, "optimizer": optimizer, **more}

    return {
        "default": {},
        "sensible": plain([64, 64], 5000, early_stopping=True, regularization={"lambda": 1e-3}),
        "linear": plain([], 1500, 0.01),
        "two units": plain([2], 2500),
        "large lambda": plain([64, 64], 1000, regularization={"lambda": 0.3}),
        "heavy dropout": plain([32, 32], 1000, regularization={"dropout": 0.85}),
        "cut short": plain([64, 64], 30, 0.0002),
        "wide and long": plain([128, 128], 5000),
    }


def base_job(task: Task, dataset_id: str) -> Json:
    kind = "classification" if task.n_classes else "regression"
    split = {"validation": VALIDATION, "test": 0}
    return {"dataset": dataset_id, "target": "y", "task": kind, "split": split}


def diagnose(service: Service, body: Json) -> tuple[Json, Json]:
    job, _ = service.train(body)
    return job, service.get(f"/v1/jobs/{job['id']}/diagnosis")


def run_task(service: Service, task: Task) -> list[Case]:
    base = base_job(task, service.upload(task.draw(task.n_rows).to_csv())["id"])
    fresh = task.draw(FRESH_ROWS)
    on_fresh = {"dataset": service.upload(fresh.to_csv())["id"]}
    span = task.baseline_loss(fresh) - fresh.best_loss

    def true_loss(job: Json) -> float:
        return float(service.post(f"/v1/jobs/{job['id']}/evaluate", on_fresh)["loss"])

    cases = []
    for name, settings in models(task).items():
        job, diagnosis = diagnose(service, base | settings)
        rows = job["result"]["rows"]["validation"]
        cases.append(Case(str(task), name, rows, diagnosis, true_loss(job), fresh.best_loss, span))
    # Whether the data is the limit turns on what can be reached, so the probe's word is checked.
    remedies = [remedy for case in cases for remedy in case.diagnosis["remedies"]]
    offered = {r["action"]: r["job"] for r in remedies if r["action"] in OFFERED_BY_THE_PROBE}
    best_model = min(case.true_loss for case in cases)
    best_tried = min([best_model, *(true_loss(service.train(job)[0]) for job in offered.values())])
    for case in cases:
        case.best_model, case.best_tried = best_model, best_tried
        postable = [remedy for remedy in case.diagnosis["remedies"] if "job" in remedy]
        if is_curable(case) and postable:
            case.remedy = postable[0]["action"]
            case.loss_after_remedy = true_loss(service.train(postable[0]["job"])[0])
    return cases


def is_curable(case: Case) -> bool:
    """Clearly bad, and clearly not for want of data."""
    right = case.right_verdicts()
    return bool(right) and not {"good_fit", "data_limited"} & set(right)
