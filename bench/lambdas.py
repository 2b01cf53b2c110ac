"""Checks the table in docs/python.md that converts other libraries' penalties to fitwell's."""

import json
import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor

from report import print_section, print_table
from service import Service, serve

ROWS, FEATURES, BATCH = 200, 4, 50
STEPS, RATE = 1000, 0.02
#: The converted value must fit this many times better than half of it or twice it.
MARGIN = 20


@dataclass(frozen=True)
class Case:
    name: str
    target: str
    #: The peer's probabilities of the second class, or its numbers.
    predictions: Any
    value: float
    setting: str = "lambda"
    penalty: str = "l2"


def main() -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, FEATURES))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    signal = x @ random.normal(size=FEATURES) + random.normal(size=ROWS)
    frame = pd.DataFrame(x).add_prefix("x").assign(label=(signal > 0.3) * 1, number=3 * signal + 5)

    print_section(
        "Converting λ",
        "The largest difference between a peer's predictions and fitwell's, for a linear model.",
    )
    wrong = []
    with serve() as service:

        def row(case: Case) -> list[str]:
            same, half, twice = (
                np.abs(fit(service, frame, case, case.value * factor) - case.predictions).max()
                for factor in (1, 0.5, 2)
            )
            if not same * MARGIN < min(half, twice):
                wrong.append(case.name)
            return [case.name, *(f"{difference:.1e}" for difference in (same, half, twice))]

        all_cases = cases(x, frame["label"].to_numpy(), frame["number"].to_numpy())
        print_table(["Peer", "As converted", "At half", "At twice"], map(row, all_cases))
    if wrong:
        sys.exit(f"these do not match: {', '.join(wrong)}")


def cases(x: Any, label: Any, number: Any) -> Iterator[Case]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    # Equal batches in a fixed order, with steps small enough to settle.
    mlp = {"hidden_layer_sizes": (), "alpha": 5, "batch_size": BATCH, "solver": "sgd"}
    mlp |= {"shuffle": False, "max_iter": 2000, "n_iter_no_change": 2000, "random_state": 0}
    classifier = MLPClassifier(**mlp).fit(x, label)
    yield Case("MLPClassifier", "label", classifier.predict_proba(x)[:, 1], 5 / BATCH)
    yield Case("MLPRegressor", "number", MLPRegressor(**mlp).fit(x, number).predict(x), 10 / BATCH)
    logistic = LogisticRegression(C=0.05, tol=1e-8).fit(x, label)
    yield Case("LogisticRegression", "label", logistic.predict_proba(x)[:, 1], 1 / (0.05 * ROWS))
    yield Case("Ridge", "number", Ridge(alpha=20).fit(x, number).predict(x), 2 * 20 / ROWS)
    lasso = Lasso(alpha=0.3).fit(x, number).predict(x)
    yield Case("Lasso", "number", lasso, 2 * 0.3 / number.std(), penalty="l1")

    yield Case("Keras L2", "label", in_keras(x, label, l2=0.05), 2 * 0.05)
    yield Case("Keras L1", "label", in_keras(x, label, l1=0.03), 0.03, penalty="l1")
    yield Case("PyTorch SGD", "label", in_torch(x, label, torch.optim.SGD, 0.1, rate=0.5), 0.1)
    yield Case("PyTorch Adam", "label", in_torch(x, label, torch.optim.Adam, 0.1), 0.1)
    decoupled = in_torch(x, label, torch.optim.AdamW, 1.0)
    yield Case("PyTorch AdamW", "label", decoupled, 1.0, setting="weight_decay")


def in_torch(x: Any, label: Any, kind: Any, weight_decay: float, rate: float = RATE) -> Any:
    inputs, targets = torch.tensor(x), torch.tensor(label, dtype=torch.float64)
    weights, bias = (torch.zeros(n, dtype=torch.float64, requires_grad=True) for n in (FEATURES, 1))
    groups = [{"params": [weights]}, {"params": [bias], "weight_decay": 0}]
    optimizer = kind(groups, lr=rate, weight_decay=weight_decay)
    for _ in range(STEPS):
        optimizer.zero_grad()
        logits = inputs @ weights + bias
        torch.nn.functional.binary_cross_entropy_with_logits(logits, targets).backward()
        optimizer.step()
    return (inputs @ weights + bias).sigmoid().detach().numpy()


def in_keras(x: Any, label: Any, **strengths: float) -> Any:
    # Keras reads this as it loads.
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    keras.utils.set_random_seed(0)
    regularizer = keras.regularizers.L1L2(**strengths)
    model = keras.Sequential([keras.layers.Dense(1, "sigmoid", kernel_regularizer=regularizer)])
    rates = keras.optimizers.schedules.CosineDecay(1.0, STEPS)
    model.compile(keras.optimizers.SGD(rates), "binary_crossentropy")
    for _ in range(STEPS):
        model.train_on_batch(x, label[:, None])
    return model.predict_on_batch(x)[:, 0]


def fit(service: Service, frame: Any, case: Case, value: float) -> Any:
    file = frame.to_csv(index=False).encode()
    job = {
        "dataset": service.upload(file)["id"],
        "target": case.target,
        "preset": "plain",
        "features": {"ignore": list({"label", "number"} - {case.target})},
        "split": {"validation": 0, "test": 0},
        "model": {"hidden": []},
        "optimizer": {"learning_rate": RATE, "batch_size": ROWS, "epochs": STEPS},
        "regularization": {case.setting: value, "penalty": case.penalty},
    }
    route = f"/v1/jobs/{service.train(job)[0]['id']}/predict"
    answer = json.loads(service.send("POST", route, file)[1])
    return np.array(answer["probabilities"])[:, 1] if "classes" in answer else answer["predictions"]


if __name__ == "__main__":
    main()
