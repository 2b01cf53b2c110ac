"""Writes linear.csv and sklearn_optima.json: scikit-learn's optimum of each documented cost.

Run it in this folder, with scikit-learn and pandas installed.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, Ridge

ROWS, TRAIN = 160, 100
random = np.random.default_rng(0)
z = random.normal(size=(ROWS, 8))
z[:, 1] += 0.5 * z[:, 0]
signal = z[:, :3] @ [1.0, -0.7, 0.4]
table = pd.DataFrame(z * np.geomspace(0.1, 300, 8) + 5, columns=list("abcdefgh")).round(3)
features = list(table)
table["amount"] = (40 + 9 * (signal + random.normal(size=ROWS))).round(2)
table["flag"] = np.where(signal + random.normal(size=ROWS) > 0.7, "yes", "no")
scores = np.stack([signal, z[:, 3], -signal], 1) + random.gumbel(size=(ROWS, 3))
table["kind"] = np.array(["p", "q", "r"])[scores.argmax(1)]
table["part"] = np.where(np.arange(ROWS) < TRAIN, "train", "validation")
table.to_csv("linear.csv", index=False)

x = table[features].to_numpy()
x = (x - x[:TRAIN].mean(0)) / x[:TRAIN].std(0)


def regression(model):
    y = table["amount"].to_numpy()
    mean, deviation = y[:TRAIN].mean(), y[:TRAIN].std()
    predicted = model.fit(x[:TRAIN], (y[:TRAIN] - mean) / deviation).predict(x) * deviation + mean
    pair = y[TRAIN:], predicted[TRAIN:]
    return (
        model,
        predicted,
        {
            "loss": metrics.mean_squared_error(*pair),
            "rmse": metrics.root_mean_squared_error(*pair),
            "mae": metrics.mean_absolute_error(*pair),
            "r2": metrics.r2_score(*pair),
        },
    )


def classification(target, strength, l1_ratio=0, class_weight=None):
    y = table[target].to_numpy(str)
    model = LogisticRegression(
        C=1 / (TRAIN * strength),
        l1_ratio=l1_ratio,
        class_weight=class_weight,
        tol=1e-10,
        solver="saga" if l1_ratio else "lbfgs",
        max_iter=100_000,
        random_state=0,
    ).fit(x[:TRAIN], y[:TRAIN])
    probabilities = model.predict_proba(x)
    truth, held_out, predicted = y[TRAIN:], probabilities[TRAIN:], model.predict(x[TRAIN:])
    is_binary = target == "flag"
    how = {"pos_label": "yes"} if is_binary else {"average": "macro"}
    one_hot = truth[:, None] == model.classes_
    ranked = (one_hot[:, 1], held_out[:, 1]) if is_binary else (one_hot, held_out)
    return (
        model,
        probabilities,
        {
            "loss": metrics.log_loss(truth, held_out),
            "accuracy": metrics.accuracy_score(truth, predicted),
            "precision": metrics.precision_score(truth, predicted, **how),
            "recall": metrics.recall_score(truth, predicted, **how),
            "f1": metrics.f1_score(truth, predicted, **how),
            "roc_auc": metrics.roc_auc_score(*ranked),
            "average_precision": metrics.average_precision_score(*ranked),
        },
    )


def case(target, regularization, fitted, **settings):
    model, predicted, validation = fitted
    ignore = [name for name in ("amount", "flag", "kind") if name != target]
    job = {"target": target, "features": {"ignore": ignore}, "regularization": regularization}
    return {
        "job": job | settings,
        "sparsity": float(np.mean(model.coef_ == 0)),
        "predicted": predicted[:20].round(6).flatten().tolist(),
        "validation": {name: round(value, 6) for name, value in validation.items()},
    }


# Their squared errors are summed (Ridge) or halved (Lasso, ElasticNet); ours is the mean.
exact = {"tol": 1e-12, "max_iter": 100_000}
cases = [
    case("amount", {"lambda": 0.5}, regression(Ridge(TRAIN * 0.5 / 2))),
    case("amount", {"lambda": 30, "scale": "sum"}, regression(Ridge(30 / 2))),
    case("amount", {"lambda": 0.2, "penalty": "l1"}, regression(Lasso(0.2 / 2, **exact))),
    case(
        "amount",
        {"lambda": 0.5, "penalty": "elastic_net", "l1_ratio": 0.3},
        regression(ElasticNet(0.5 / 2, l1_ratio=0.3, **exact)),
    ),
    case("flag", {"lambda": 0.05}, classification("flag", 0.05)),
    case("flag", {"lambda": 0.04, "penalty": "l1"}, classification("flag", 0.04, 1)),
    case(
        "flag",
        {"lambda": 0.05},
        classification("flag", 0.05, class_weight="balanced"),
        class_weights="balanced",
    ),
    case("kind", {"lambda": 0.05}, classification("kind", 0.05)),
]
Path("sklearn_optima.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
