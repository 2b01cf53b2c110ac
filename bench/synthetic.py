"""Made-up tables: standard normal features labelled by a random teacher network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]

TARGET = "label"
PART = "part"
TEACHER_WIDTH = 32


@dataclass(frozen=True)
class Examples:
    """The training rows, followed by a quarter as many validation rows."""

    x: Floats
    y: Integers
    n_train: int

    @property
    def validation(self) -> slice:
        return slice(self.n_train, None)

    @property
    def train_sample(self) -> slice:
        """The training rows that are scored each epoch: as many as there are validation rows."""
        return slice(0, len(self.y) - self.n_train)

    def check_learned(self, who: str, validation_accuracy: float) -> None:
        """Stops the benchmark unless the model beats the commonest class by a clear margin."""
        labels = self.y[self.validation]
        guessing = np.bincount(labels).max() / len(labels)
        if not validation_accuracy > guessing + 0.1 * (1 - guessing):
            raise SystemExit(
                f"{who} did not learn: accuracy {validation_accuracy:.3f}, guessing {guessing:.3f}"
            )

    def to_csv(self, **more_columns: NDArray[Any]) -> bytes:
        labels = names("class", self.y)
        return to_csv(self.x, self.n_train, {TARGET: labels, **more_columns})


def classification(n_train: int, n_features: int, n_classes: int) -> Examples:
    x, scores = taught(n_train + n_train // 4, n_features, n_classes)
    return Examples(x, scores.argmax(axis=1).astype(np.int32), n_train)


def taught(n_rows: int, n_features: int, n_outputs: int) -> tuple[Floats, Floats]:
    """Features and the teacher's standardised outputs; the same for the same shape."""
    random = np.random.default_rng([n_rows, n_features, n_outputs])
    # Three decimals keep the CSV small, and let it hold exactly what the peers are given.
    x = random.standard_normal((n_rows, n_features), dtype=np.float32).round(3)
    first = random.standard_normal((n_features, TEACHER_WIDTH), dtype=np.float32)
    second = random.standard_normal((TEACHER_WIDTH, n_outputs), dtype=np.float32)
    outputs = np.tanh(x @ (first / n_features**0.5)) @ second
    return x, ((outputs - outputs.mean(axis=0)) / outputs.std(axis=0)).astype(np.float32)


def names(prefix: str, codes: NDArray[np.integer[Any]]) -> NDArray[np.object_]:
    """Codes spelled as words, so that no reader takes them for numbers."""
    words = [f"{prefix}_{code}" for code in range(codes.max() + 1)]
    return np.array(words, dtype=object).take(codes)


def to_csv(x: Floats, n_train: int, more_columns: dict[str, NDArray[Any]]) -> bytes:
    """The features, `more_columns`, and a column that says which rows train and which validate."""
    parts = np.array(["train", "validation"], dtype=object)
    part = parts[(np.arange(len(x)) >= n_train).astype(np.intp)]
    features = {f"x{index}": column for index, column in enumerate(x.T)}
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table({**features, **more_columns, PART: part}), sink, options)
    return bytes(sink.getvalue().to_pybytes())
