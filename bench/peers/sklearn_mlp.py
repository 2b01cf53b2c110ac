"""scikit-learn's network on float32 arrays."""

from collections.abc import Iterator

import numpy as np
import sklearn
from sklearn.neural_network import MLPClassifier

from networks import L2, LEARNING_RATE, Network
from synthetic import Examples


def train(network: Network, examples: Examples) -> Iterator[float]:
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    model = MLPClassifier(
        hidden_layer_sizes=network.widths[1:-1],
        # scikit-learn divides its penalty by the batch size.
        alpha=L2 * network.batch,
        batch_size=network.batch,
        learning_rate_init=LEARNING_RATE,
        # A plain seed would repeat one shuffle in every call of `partial_fit`.
        random_state=np.random.RandomState(0),
    )

    def score(rows: slice) -> tuple[float, float]:
        probabilities, y = model.predict_proba(examples.x[rows]), examples.y[rows]
        loss = -np.log(probabilities[np.arange(len(y)), y].clip(min=1e-30)).mean()
        return float(loss), float((probabilities.argmax(axis=1) == y).mean())

    x, y = examples.x[: examples.n_train], examples.y[: examples.n_train]
    while True:
        model.partial_fit(x, y, classes=np.arange(network.widths[-1]))
        score(examples.train_sample)
        _, accuracy = score(examples.validation)
        yield accuracy
