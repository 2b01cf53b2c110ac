"""Scores a job on rows that the service has never had, from its predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from service import Json, Service

# What a model is taken to give a class that it rules out, or does not know.
MIN_PROBABILITY = 1e-15


def to_csv(frame: pd.DataFrame) -> bytes:
    return str(frame.to_csv(index=False)).encode()


@dataclass(frozen=True)
class Holdout:
    """Losses are log-losses, or squared errors in the target's own units."""

    rows: pd.DataFrame
    uploaded: pd.DataFrame
    target: str
    regression: bool

    def scored(self) -> pd.DataFrame:
        """The rows with a label. No model could know a class that the upload lacks."""
        rows = self.rows.dropna(subset=self.target)
        return rows if self.regression else rows[rows[self.target].isin(self.uploaded[self.target])]

    def loss(self, service: Service, job: Json) -> float:
        rows = self.scored()
        answer = service.predict(job["id"], to_csv(rows))
        if self.regression:
            return float(((rows[self.target].astype(float) - answer["predictions"]) ** 2).mean())
        is_actual = rows[self.target].to_numpy(str)[:, None] == np.array(answer["classes"], str)
        given = (np.array(answer["probabilities"]) * is_actual).sum(1)
        return float(-np.log(given.clip(MIN_PROBABILITY)).mean())

    def skill(self, service: Service, job: Json) -> float:
        """The share of the loss of the upload's mean or prior that the job removes."""
        actual, known = self.scored()[self.target], self.uploaded[self.target]
        if self.regression:
            baseline = ((actual.astype(float) - known.astype(float).mean()) ** 2).mean()
        else:
            baseline = -np.log(actual.map(known.value_counts(normalize=True))).mean()
        return 1 - self.loss(service, job) / float(baseline)
