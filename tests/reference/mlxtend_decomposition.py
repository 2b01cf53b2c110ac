"""Writes mlxtend_decomposition.json: made-up predictions, and mlxtend 0.25's split of the loss."""

import json
from pathlib import Path

import numpy as np
from mlxtend.evaluate import bias_variance_decomp

ROWS = 40


class Replay:
    """An estimator whose every refit gives the next round's predictions."""

    def __init__(self, predictions):
        self.rounds = iter(predictions)

    def fit(self, x, y):
        return self

    def predict(self, x):
        return next(self.rounds)


def case(targets, predictions):
    counts_errors = targets.dtype.kind == "i"
    x = np.zeros((ROWS, 1))
    loss, bias, variance = bias_variance_decomp(
        Replay(predictions),
        x,
        targets,
        x,
        targets,
        loss="0-1_loss" if counts_errors else "mse",
        num_rounds=len(predictions),
    )
    return {
        "counts_errors": counts_errors,
        "loss": loss,
        "bias": bias,
        "variance": variance,
        "targets": targets.tolist(),
        "predictions": predictions.tolist(),
    }


random = np.random.default_rng(0)
numbers = random.normal(10, 3, ROWS).round(2)
cases = [case(numbers, (0.7 * numbers + random.normal(2, 1, (9, ROWS))).round(2))]
# An even number of rounds makes ties.
for n_classes, rounds in [(2, 8), (4, 6), (4, 11)]:
    classes = random.integers(n_classes, size=ROWS)
    guesses = random.integers(n_classes, size=(rounds, ROWS))
    cases.append(case(classes, np.where(random.random(guesses.shape) < 0.25, classes, guesses)))
lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
Path(__file__).with_suffix(".json").write_text(f"[\n{lines}\n]\n")
