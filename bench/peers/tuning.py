"""scikit-learn's network, tuned by Optuna and by `validation_curve`.

The network is fitwell's `plain`. The first `n_train` rows train it and the rest validate it.
"""

import math
import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
import sklearn
from numpy.typing import NDArray
from sklearn.model_selection import validation_curve
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

Array = NDArray[Any]

BATCH = 128
EPOCHS = 100
PATIENCE = 10
RATES = (3e-4, 3e-2)
LAMBDAS = (1e-6, 0.1)
NETWORK = {"hidden_layer_sizes": (128, 128), "batch_size": BATCH}


def optuna_search(
    x: Array, y: Array, n_train: int, n_trials: int, seed: int
) -> tuple[float, float]:
    """The best validation loss and the seconds taken, with early stopping and median pruning."""
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    x, has_classes = _scaled(x, n_train), y.dtype.kind == "i"
    deviation = 1.0 if has_classes else float(y[:n_train].std())
    if not has_classes:
        y = ((y - y[:n_train].mean()) / deviation).astype(np.float32)
    classes = {"classes": np.unique(y)} if has_classes else {}

    def validation_loss(model: Any) -> float:
        if not has_classes:
            return float(np.mean((model.predict(x[n_train:]) - y[n_train:]) ** 2)) * deviation**2
        chances = model.predict_proba(x[n_train:])[np.arange(len(y) - n_train), y[n_train:]]
        return float(-np.log(chances.clip(min=1e-30)).mean())

    def objective(trial: Any) -> float:
        model = (MLPClassifier if has_classes else MLPRegressor)(
            learning_rate_init=trial.suggest_float("rate", *RATES, log=True),
            # scikit-learn divides its penalty by the batch size.
            alpha=BATCH * trial.suggest_float("lambda", *LAMBDAS, log=True),
            random_state=np.random.RandomState(seed),
            **NETWORK,
        )
        best = (math.inf, 0)
        for epoch in range(EPOCHS):
            model.partial_fit(x[:n_train], y[:n_train], **classes)
            best = min(best, (validation_loss(model), epoch))
            trial.report(best[0], epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
            if epoch - best[1] >= PATIENCE:
                break
        return best[0]

    pruner = optuna.pruners.MedianPruner(n_warmup_steps=PATIENCE)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner)
    start = time.perf_counter()
    with threadpool_limits(1):
        study.optimize(objective, n_trials=n_trials)
    return float(study.best_value), time.perf_counter() - start


def sweep(
    x: Array, y: Array, n_train: int, lambdas: Sequence[float], cores: int
) -> tuple[float, float]:
    """The best validation loss and the seconds taken, once the worker processes have started."""
    warnings.filterwarnings("ignore", message="Stochastic Optimizer: Maximum iterations")
    x = _scaled(x, n_train)

    def best_loss(epochs: int) -> float:
        _, scores = validation_curve(
            MLPClassifier(max_iter=epochs, n_iter_no_change=epochs, random_state=0, **NETWORK),
            x,
            y,
            param_name="alpha",
            param_range=[BATCH * value for value in lambdas],
            cv=[(np.arange(n_train), np.arange(n_train, len(y)))],
            scoring="neg_log_loss",
            n_jobs=cores,
        )
        return float(-scores.max())

    best_loss(epochs=1)
    start = time.perf_counter()
    return best_loss(EPOCHS), time.perf_counter() - start


def _scaled(x: Array, n_train: int) -> Array:
    return np.asarray(StandardScaler().fit(x[:n_train]).transform(x), dtype=np.float32)
