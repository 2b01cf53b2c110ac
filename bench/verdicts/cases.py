"""Trains good and bad models on a task, and takes each one's true loss from fresh rows."""

from dataclasses import dataclass

from service import Json, Service
from tables import LOG_LOSS_OFFSET
from verdicts.tasks import LATER, TRAINING_PERIOD, Task

FRESH_ROWS = 8000
VALIDATION = 0.3
# As shares of the span: a true gap is clearly low under the first, and high over the second.
LOW, HIGH = 0.05, 0.20
# As shares of a model's own loss: another job's gain is clearly small, or clearly large.
SMALL_GAIN, LARGE_GAIN = 0.10, 0.30
# The share of the baseline that is added to squared errors before they are compared in proportion.
SQUARED_ERROR_OFFSET = 0.002
OFFERED_BY_THE_PROBE = {"use_tuned", "use_linear", "use_small_network", "ignore_columns"}


@dataclass
class Case:
    """Where rows have dates, true losses are those of the training period unless named later."""

    task: str
    family: str
    drift: str | None
    model: str
    validation_rows: int
    diagnosis: Json
    true_loss: float
    best_loss: float
    span: float
    offset: float
    later_loss: float
    split: Json
    # The lowest training loss after the epoch that early stopping kept.
    train_loss_reached: float | None
    # The lowest true loss of the task's models, and of those and the jobs that its probe offered.
    best_model: float = 0.0
    best_tried: float = 0.0
    remedy: str | None = None
    # On the later rows.
    loss_after_remedy: float | None = None

    @property
    def bias(self) -> float:
        return max(0.0, float(self.diagnosis["losses"]["train"]) - self.best_loss)

    @property
    def variance(self) -> float:
        return self.true_loss - float(self.diagnosis["losses"]["train"])

    def level(self, gap: float) -> str | None:
        return "low" if gap < LOW * self.span else "high" if gap > HIGH * self.span else None

    @property
    def bias_level(self) -> str | None:
        """A model that went on to fit its rows is not too small, whichever epoch was kept."""
        level, reached = self.level(self.bias), self.train_loss_reached
        can_fit = reached is not None and self.level(reached - self.best_loss) == "low"
        return None if level == "high" and can_fit else level

    @property
    def rise_level(self) -> str | None:
        return self.level(self.later_loss - self.true_loss)

    def right_verdicts(self) -> list[str]:
        """None if the case is not clear. Several if only what another job gains is unclear."""
        gain = 1 - (self.best_tried + self.offset) / (self.true_loss + self.offset)
        # A clear rise on the later rows counts as high variance.
        levels = {self.level(self.variance), self.rise_level}
        variance = "high" if "high" in levels else "low" if levels == {"low"} else None
        match self.bias_level, variance:
            case "low", "low":
                content = ["good_fit"] if gain < LARGE_GAIN else []
                return content + (["underfit", "overfit"] if gain >= SMALL_GAIN else [])
            case "high", "low":
                return ["underfit"]
            case "high", "high":
                return ["underfit_and_overfit"]
            case "low", "high":
                excess = self.level(self.true_loss - self.best_tried)
                if excess == "high" or gain >= LARGE_GAIN:
                    return ["overfit"]
                if excess == "low" and gain < SMALL_GAIN and self.rise_level == "low":
                    return ["data_limited"]
                return ["overfit", "data_limited"]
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


def train_loss_reached(service: Service, job: Json) -> float | None:
    if not job["spec"]["early_stopping"]:
        return None
    curve = service.get(f"/v1/jobs/{job['id']}/curves")["train"]["loss"]
    after = [float(loss) for loss in curve[job["result"]["best_epoch"] :] if loss is not None]
    return min(after, default=None)


def run_task(service: Service, task: Task) -> list[Case]:
    base = base_job(task, service.upload(task.draw(task.n_rows).to_csv())["id"])
    fresh = task.draw(FRESH_ROWS, TRAINING_PERIOD)
    fresh_id = later_id = service.upload(fresh.to_csv())["id"]
    if task.family == "drifting":
        later_id = service.upload(task.draw(FRESH_ROWS, LATER).to_csv())["id"]
    baseline = task.baseline_loss(fresh)

    def true_loss(job: Json, dataset: str = fresh_id) -> float:
        scores = service.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": dataset})
        return float(scores["loss"] if task.n_classes else scores["rmse"] ** 2)

    cases = []
    for name, settings in models(task).items():
        job, diagnosis = diagnose(service, base | settings)
        loss = true_loss(job)
        case = Case(
            task=str(task),
            family=task.family,
            drift=task.drift,
            model=name,
            validation_rows=job["result"]["rows"]["validation"],
            diagnosis=diagnosis,
            true_loss=loss,
            best_loss=fresh.best_loss,
            span=baseline - fresh.best_loss,
            offset=LOG_LOSS_OFFSET if task.n_classes else SQUARED_ERROR_OFFSET * baseline,
            later_loss=loss if later_id == fresh_id else true_loss(job, later_id),
            split=job["spec"]["split"],
            train_loss_reached=train_loss_reached(service, job),
        )
        cases.append(case)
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
            case.loss_after_remedy = true_loss(service.train(postable[0]["job"])[0], later_id)
    return cases


def is_curable(case: Case) -> bool:
    """Clearly bad, and clearly not for want of data."""
    right = case.right_verdicts()
    return bool(right) and not {"good_fit", "data_limited"} & set(right)
