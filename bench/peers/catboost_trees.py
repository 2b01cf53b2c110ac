"""CatBoost at its defaults, stopping early on the validation rows."""

from catboost import CatBoostClassifier, CatBoostRegressor

from peers.fits import Predict, Problem

PATIENCE = 100


def fit(problem: Problem) -> Predict:
    estimator = CatBoostRegressor if problem.regression else CatBoostClassifier
    model = estimator(thread_count=1, random_seed=0, verbose=False, allow_writing_files=False)
    model.fit(
        problem.x["train"],
        problem.y["train"],
        cat_features=problem.categories,
        eval_set=(problem.x["validation"], problem.y["validation"]),
        early_stopping_rounds=PATIENCE,
    )
    predict: Predict = model.predict if problem.regression else model.predict_proba
    return predict
