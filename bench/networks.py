"""The networks that are timed, and the fitwell job that trains each."""

import random
from dataclasses import dataclass
from itertools import pairwise

import synthetic
from service import Json

LEARNING_RATE = 1e-3
L2 = 1e-4


@dataclass(frozen=True)
class Network:
    """Layer widths from the features to the classes, training rows, and batch size."""

    widths: tuple[int, ...]
    rows: int
    batch: int

    def __str__(self) -> str:
        return " → ".join(map(str, self.widths))

    def examples(self) -> synthetic.Examples:
        return synthetic.classification(self.rows, self.widths[0], self.widths[-1])

    def epoch_flops(self) -> int:
        """The operations in one epoch's matrix products, its scoring included."""
        weights = [n_in * n_out for n_in, n_out in pairwise(self.widths)]
        forward = 2 * sum(weights)
        # The first layer passes no gradient back to the features.
        backward = 2 * forward - 2 * weights[0]
        return self.rows * (forward + backward) + 2 * (self.rows // 4) * forward

    def epochs_worth(self, flops: float) -> int:
        """How many epochs make about `flops` of work, within bounds that keep a timing sound."""
        return min(max(round(flops / self.epoch_flops()), 4), 1000)

    def job(self, dataset_id: str, n_epochs: int, **changes: object) -> Json:
        """The peers' work as a job. An object in `changes` merges with the one that it names."""
        job: Json = {
            "dataset": dataset_id,
            "target": synthetic.TARGET,
            "preset": "plain",
            "split": {"column": synthetic.PART},
            "model": {"hidden": self.widths[1:-1]},
            "optimizer": {
                "learning_rate": LEARNING_RATE,
                "batch_size": self.batch,
                "epochs": n_epochs,
            },
            "regularization": {"lambda": L2},
            "diagnosis": {"reference": "none"},
        }
        for key, value in changes.items():
            job[key] = job.get(key, {}) | value if isinstance(value, dict) else value
        return job


# By the number that selects each on the command line.
STANDARD = {
    1: Network((64, 64, 10), rows=1_536, batch=32),
    2: Network((16, 64, 64, 2), rows=32_768, batch=64),
    3: Network((54, 128, 128, 7), rows=32_768, batch=128),
    4: Network((32, 256, 256, 256, 26), rows=16_384, batch=256),
    5: Network((784, 256, 128, 10), rows=12_800, batch=128),
    6: Network((128, 512, 512, 512, 10), rows=16_384, batch=512),
}


def draw_ragged(count: int, seed: int) -> list[Network]:
    """Networks with no width, batch or row count that is a multiple of four."""
    draws = random.Random(seed)

    def ragged(low: int, high: int) -> int:
        return draws.choice([n for n in range(low, high) if n % 4])

    def network() -> Network:
        hidden = [ragged(30, 300) for _ in range(draws.randint(1, 3))]
        widths = (ragged(10, 150), *hidden, ragged(3, 20))
        return Network(widths, rows=ragged(4_000, 16_000), batch=ragged(30, 250))

    return [network() for _ in range(count)]
