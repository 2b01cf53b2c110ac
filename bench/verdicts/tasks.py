"""Made-up tasks whose best possible loss is known."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Signal = Callable[[Array], Array]

# A signal is a function of this many features, and any others are noise. `dense` reads them all.
INFORMATIVE = 4
FAMILIES = (
    *("linear", "products", "waves", "steps", "radial", "teacher"),
    *("dense", "rules", "checkers", "friedman", "spiral", "hinges"),
)


def _family(name: str, n_features: int, random: np.random.Generator) -> Signal:
    if name == "dense":
        weights = random.normal(size=n_features)
        return lambda x: x @ weights + np.abs(x @ weights[::-1]) / 2
    a, b = random.normal(size=(2, INFORMATIVE))
    hidden, out = random.normal(size=(INFORMATIVE, 8)), random.normal(size=8)

    def rules(x: Array) -> Array:
        is_above = x > b / 2
        return np.asarray((is_above & ~np.roll(is_above, 1, axis=1)) @ a)

    def friedman(x: Array) -> Array:
        u = (1 + np.tanh(0.85 * x)) / 2
        terms = [np.sin(np.pi * u[:, 0] * u[:, 1]), 2 * (u[:, 2] - 0.5) ** 2, u[:, 3]]
        return np.asarray(np.column_stack(terms) @ a[:3])

    families: dict[str, Signal] = {
        "linear": lambda x: x @ a,
        "products": lambda x: a[0] * x[:, 0] * x[:, 1] + a[1] * x[:, 2] * x[:, 3] + 0.3 * x @ b,
        "waves": lambda x: np.sin(2 * x + b) @ a,
        "steps": lambda x: (np.abs(x) > 0.4 + 0.3 * np.abs(b)) @ a,
        "radial": lambda x: np.exp(-((x - 0.3 * b) ** 2).sum(1) / 4),
        "teacher": lambda x: np.tanh(x @ hidden + out[::-1]) @ out,
        "rules": rules,
        "checkers": lambda x: np.tanh(3 * np.sin(1.5 * x[:, :2] + b[:2]).prod(1)),
        "friedman": friedman,
        "spiral": lambda x: np.sin(
            np.arctan2(x[:, 0], x[:, 1]) + 2 * np.hypot(*x.T[:2]) + 3 * b[0]
        ),
        "hinges": lambda x: (x @ hidden + out).max(1),
    }
    return lambda x: families[name](x[:, :INFORMATIVE])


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

    def __init__(self, seed: int, index: int, families: Sequence[str] = FAMILIES) -> None:
        self.random = np.random.default_rng([seed, index])
        self.family = families[index % len(families)]
        self.n_classes = [0, 2, 0, 4][index // len(families) % 4]
        self.is_noisy = bool(self.random.integers(2))
        self.n_rows = int(200 * 100 ** self.random.beta(1.5, 1.5))
        # Many idle features and few rows make even a linear model overfit.
        is_wide = index % 5 == 4 and self.n_rows < 2500
        self.n_features = self.n_rows // 7 if is_wide else int(self.random.integers(4, 13))
        n_signals = self.n_classes if self.n_classes > 2 else 1
        self.signals = [
            _family(self.family, self.n_features, self.random) for _ in range(n_signals)
        ]
        n_read = self.n_features if self.family == "dense" else INFORMATIVE
        sample = self._raw(self.random.normal(size=(20_000, n_read)))
        self.mean, self.deviation = sample.mean(0), sample.std(0)

    def __str__(self) -> str:
        kind = f"{self.n_classes} classes" if self.n_classes else "a number"
        noise = "noisy" if self.is_noisy else "clean"
        return f"{self.family}, {kind}, {noise}, {self.n_rows} × {self.n_features}"

    def _raw(self, x: Array) -> Array:
        return np.column_stack([signal(x) for signal in self.signals])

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
