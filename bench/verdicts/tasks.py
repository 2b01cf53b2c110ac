"""Made-up tasks whose best possible loss is known."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Signal = Callable[[Array], Array]

# A signal is a function of this many features. Any others are noise.
INFORMATIVE = 4


def _family(name: str, random: np.random.Generator) -> Signal:
    a, b = random.normal(size=(2, INFORMATIVE))
    hidden, out = random.normal(size=(INFORMATIVE, 8)), random.normal(size=8)
    families: dict[str, Signal] = {
        "linear": lambda x: x @ a,
        "products": lambda x: a[0] * x[:, 0] * x[:, 1] + a[1] * x[:, 2] * x[:, 3] + 0.3 * x @ b,
        "waves": lambda x: np.sin(2 * x + b) @ a,
        "steps": lambda x: (np.abs(x) > 0.4 + 0.3 * np.abs(b)) @ a,
        "radial": lambda x: np.exp(-((x - 0.3 * b) ** 2).sum(1) / 4),
        "teacher": lambda x: np.tanh(x @ hidden + out[::-1]) @ out,
    }
    return families[name]


FAMILIES = ["linear", "products", "waves", "steps", "radial", "teacher"]


@dataclass(frozen=True)
class Rows:
    x: Array
    y: Array
    # The loss of predicting with the true function.
    best_loss: float

    def to_csv(self) -> bytes:
        header = ",".join([*(f"x{i}" for i in range(self.x.shape[1])), "y"])
        text = io.BytesIO()
        np.savetxt(text, np.column_stack([self.x, self.y]), "%.5g", ",", header=header, comments="")
        return text.getvalue()


class Task:
    """Task number `index` of a round that `seed` names. The kinds take turns."""

    def __init__(self, seed: int, index: int) -> None:
        self.random = np.random.default_rng([seed, index])
        self.family = FAMILIES[index % len(FAMILIES)]
        self.n_classes = [0, 2, 0, 4][index // len(FAMILIES) % 4]
        self.is_noisy = bool(self.random.integers(2))
        self.n_rows = int(200 * 100 ** self.random.beta(1.5, 1.5))
        # Many idle features and few rows make even a linear model overfit.
        is_wide = index % 5 == 4 and self.n_rows < 2500
        self.n_features = self.n_rows // 7 if is_wide else int(self.random.integers(4, 13))
        n_signals = self.n_classes if self.n_classes > 2 else 1
        self.signals = [_family(self.family, self.random) for _ in range(n_signals)]
        sample = self._raw(self.random.normal(size=(20_000, INFORMATIVE)))
        self.mean, self.deviation = sample.mean(0), sample.std(0)

    def __str__(self) -> str:
        kind = f"{self.n_classes} classes" if self.n_classes else "a number"
        noise = "noisy" if self.is_noisy else "clean"
        return f"{self.family}, {kind}, {noise}, {self.n_rows} × {self.n_features}"

    def _raw(self, x: Array) -> Array:
        return np.column_stack([signal(x[:, :INFORMATIVE]) for signal in self.signals])

    def draw(self, n_rows: int) -> Rows:
        x = self.random.normal(size=(n_rows, self.n_features))
        signal = (self._raw(x) - self.mean) / self.deviation
        if not self.n_classes:
            noise = self.random.normal(size=n_rows) * (1.0 if self.is_noisy else 0.2)
            return Rows(x, signal[:, 0] + noise, float(np.mean(noise**2)))
        logits = signal * (2.0 if self.is_noisy else 7.0)
        if self.n_classes == 2:
            logits = np.column_stack([np.zeros(n_rows), logits])
        y = (logits + self.random.gumbel(size=logits.shape)).argmax(1)
        losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(n_rows), y]
        return Rows(x, y.astype(np.float64), float(losses.mean()))

    def baseline_loss(self, rows: Rows) -> float:
        if not self.n_classes:
            return float(rows.y.var())
        shares = np.unique(rows.y, return_counts=True)[1] / len(rows.y)
        return float(-(shares * np.log(shares)).sum())
