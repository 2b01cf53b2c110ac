"""RealMLP (Holzmüller et al. 2024) at its tuned defaults, from pytabkit."""

import logging
import warnings

import pandas as pd
import torch

from peers.fits import Predict, Problem

# pytabkit 1.8 imports under PyTorch 2.16 only if its functions are left unscripted.
torch.jit.script = lambda function: function

from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor  # noqa: E402


def fit(problem: Problem) -> Predict:
    # Lightning's notices would land in the middle of the table.
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    settings = {"device": "cpu", "n_threads": 1, "random_state": 0}
    if problem.regression:
        model = RealMLP_TD_Regressor(**settings)
    else:
        # Its defaults aim at accuracy; these are its authors' settings for a good log-loss.
        model = RealMLP_TD_Classifier(**settings, val_metric_name="cross_entropy", use_ls=False)
    medians = problem.x["train"].median(numeric_only=True).fillna(0)

    def filled(x: pd.DataFrame) -> pd.DataFrame:
        """RealMLP refuses missing numbers."""
        return x.fillna(medians).astype(dict.fromkeys(problem.categories, "category"))

    model.fit(
        filled(problem.x["train"]),
        problem.y["train"],
        X_val=filled(problem.x["validation"]),
        y_val=problem.y["validation"],
        cat_col_names=problem.categories,
    )
    predict = model.predict if problem.regression else model.predict_proba
    return lambda x: predict(filled(x))
