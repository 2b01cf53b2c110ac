"""Made-up tasks whose best possible loss is known."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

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
# These add a column that the split should go by to a function of one of the smooth families.
KEYS = {"grouped": "id", "drifting": "date"}
SMOOTH = ("linear", "teacher", "friedman", "hinges")
ROWS_PER_ENTITY = 8
# The deviation of an entity's own effect, where the signal's is 1.
EFFECT = 0.7
# Time runs from 0 to 1 over an upload. A drift starts where the training period ends and is soon
# complete, so that the training period has one best loss, and the later rows clearly differ.
UPLOAD, TRAINING_PERIOD, LATER = (0.0, 1.0), (0.0, 0.7), (1.0, 1.3)
DRIFT_TAKES = 0.1
DRIFTS = ("level", "function", None)
FIRST_DAY, DAYS = np.datetime64("2015-01-01"), 2000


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


def _log_losses(logits: Array, y: NDArray[np.int64]) -> Array:
    return np.asarray(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(y)), y])


@dataclass(frozen=True)
class Rows:
    x: Array
    y: Array
    # The loss of predicting with the true function.
    best_loss: float
    # The name and then the cells of an id or a date, if there is one.
    key: Sequence[str] = ()

    def to_csv(self) -> bytes:
        header = ",".join([*(f"x{i}" for i in range(self.x.shape[1])), "y"])
        text = io.BytesIO()
        np.savetxt(text, np.column_stack([self.x, self.y]), "%.5g", ",", header=header, comments="")
        if not self.key:
            return text.getvalue()
        lines = zip(self.key, text.getvalue().decode().splitlines(), strict=True)
        return "".join(f"{key},{line}\n" for key, line in lines).encode()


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
        function = str(self.random.choice(SMOOTH)) if self.family in KEYS else self.family
        self.signals = [_family(function, self.n_features, self.random) for _ in range(n_signals)]
        turn = seed + index // len(families)
        self.drift = DRIFTS[turn % len(DRIFTS)] if self.family == "drifting" else None
        self.n_entities = 0
        n_read = self.n_features if self.family == "dense" else INFORMATIVE
        sample = self._raw(self.random.normal(size=(20_000, n_read)))
        self.mean, self.deviation = sample.mean(0), sample.std(0)

    def __str__(self) -> str:
        kind = f"{self.n_classes} classes" if self.n_classes else "a number"
        noise = "noisy" if self.is_noisy else "clean"
        family = f"{self.family} {self.drift}" if self.drift else self.family
        return f"{family}, {kind}, {noise}, {self.n_rows} × {self.n_features}"

    def _raw(self, x: Array) -> Array:
        return np.column_stack([signal(x) for signal in self.signals])

    def _signal(self, x: Array) -> Array:
        return np.asarray((self._raw(x) - self.mean) / self.deviation)

    def _logits(self, signal: Array) -> Array:
        logits = signal * (2.0 if self.is_noisy else 7.0)
        return np.column_stack([np.zeros(len(logits)), logits]) if self.n_classes == 2 else logits

    def draw(self, n_rows: int, period: tuple[float, float] = UPLOAD) -> Rows:
        """Each draw has entities of its own. Only dates heed `period`."""
        x = self.random.normal(size=(n_rows, self.n_features))
        if self.family == "grouped":
            return self._grouped(x)
        if self.family == "drifting":
            return self._drifting(x, np.linspace(*period, n_rows, endpoint=False))
        return self._labelled(x, self._signal(x))

    def _labelled(self, x: Array, signal: Array) -> Rows:
        if not self.n_classes:
            noise = self.random.normal(size=len(x)) * (1.0 if self.is_noisy else 0.2)
            return Rows(x, signal[:, 0] + noise, float(np.mean(noise**2)))
        logits = self._logits(signal)
        y = (logits + self.random.gumbel(size=logits.shape)).argmax(1)
        return Rows(x, y.astype(np.float64), float(_log_losses(logits, y).mean()))

    def _grouped(self, x: Array) -> Rows:
        entity = np.sort(self.random.integers(len(x) // ROWS_PER_ENTITY, size=len(x)))
        # Every other feature is constant within an entity.
        x[:, ::2] = x[entity, ::2]
        signal = self._signal(x)

        def effects() -> Array:
            return self.random.normal(0, EFFECT, signal.shape)

        rows = self._labelled(x, signal + effects()[entity])
        # A new entity's effect cannot be known, so the best prediction averages over it.
        if self.n_classes:
            y = rows.y.astype(np.int64)
            given = [np.exp(-_log_losses(self._logits(signal + effects()), y)) for _ in range(400)]
            best_loss = -np.log(np.mean(given, axis=0)).mean()
        else:
            best_loss = np.mean((rows.y - signal[:, 0]) ** 2)
        ids = self.n_entities + 1 + entity
        self.n_entities = int(ids[-1])
        return Rows(x, rows.y, float(best_loss), [KEYS[self.family], *map(str, ids)])

    def _drifting(self, x: Array, time: Array) -> Rows:
        done = np.clip((time[:, None] - TRAINING_PERIOD[1]) / DRIFT_TAKES, 0, 1)
        # The function turns by 60° in two planes of its features.
        angle = done * (np.pi / 3 if self.drift == "function" else 0)
        turned = (x[:, 0:INFORMATIVE:2] + 1j * x[:, 1:INFORMATIVE:2]) * np.exp(1j * angle)
        signal = self._signal(np.stack([turned.real, turned.imag], 2).reshape(len(x), -1))
        if self.drift == "level":
            signal += done * (-1) ** np.arange(signal.shape[1])
        dates = FIRST_DAY + (time * DAYS).astype(np.int64)
        return replace(self._labelled(x, signal), key=[KEYS[self.family], *map(str, dates)])

    def baseline_loss(self, rows: Rows) -> float:
        if not self.n_classes:
            return float(rows.y.var())
        shares = np.unique(rows.y, return_counts=True)[1] / len(rows.y)
        return float(-(shares * np.log(shares)).sum())
