"""Fits a peer to a real table on one core, and scores it on the test rows."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tables import Table, parts

FITS = {"catboost": "peers.catboost_trees:fit", "realmlp": "peers.realmlp:fit"}


@dataclass(frozen=True)
class Problem:
    """Features and targets by side of the split. Classes are numbered from 0."""

    x: dict[str, pd.DataFrame]
    y: dict[str, NDArray[Any]]
    categories: list[str]
    regression: bool


# Fits on the training and validation rows. What it returns maps features to numbers, or to a
# probability for each class among the training rows.
Predict = Callable[[pd.DataFrame], NDArray[Any]]
Fit = Callable[[Problem], Predict]


class Outcome(TypedDict):
    """The test loss, and the time to fit."""

    score: float
    seconds: float


def fit_and_score(peer: str, table: Table) -> Outcome:
    fit: Fit = resolve_name(FITS[peer])
    problem = _problem(table)
    start = time.perf_counter()
    predict = fit(problem)
    seconds = time.perf_counter() - start
    predicted, y = predict(problem.x["test"]).astype(np.float64), problem.y["test"]
    if problem.regression:
        score = np.sqrt(np.mean((predicted.ravel() - y) ** 2))
    else:
        is_true_class = y[:, None] == np.unique(problem.y["train"])
        score = -np.log((predicted * is_true_class).sum(axis=1).clip(min=1e-15)).mean()
    return {"score": float(score), "seconds": seconds}


def _problem(table: Table) -> Problem:
    x = table.read()
    target = x.pop(table.target)
    y = target.to_numpy(float) if table.regression else pd.factorize(target, sort=True)[0]
    categories = list(x.select_dtypes(exclude="number"))
    x[categories] = x[categories].fillna("").astype(str)
    part = parts(len(x))
    sides = {str(side): part == side for side in np.unique(part)}
    return Problem(
        x={side: x[rows] for side, rows in sides.items()},
        y={side: y[rows] for side, rows in sides.items()},
        categories=categories,
        regression=table.regression,
    )
