"""Times a peer's epochs. An epoch shuffles, trains, and scores both splits."""

import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from pkgutil import resolve_name
from statistics import median

from networks import Network
from synthetic import Examples

# Trains one more epoch each time it is advanced, and yields the validation accuracy.
Training = Callable[[Network, Examples], Iterator[float]]

TRAININGS = {
    "sklearn": "peers.sklearn_mlp:train",
    "torch": "peers.torch_mlp:train_f32",
    "torch-bf16": "peers.torch_mlp:train_bf16",
    "jax": "peers.jax_mlp:train",
}
MIN_EPOCHS = 3
MIN_SECONDS = 0.3

_examples = lru_cache(maxsize=1)(Network.examples)


def median_epoch_seconds(peer: str, network: Network) -> float:
    """One run from fresh weights. Its first epoch, which holds any compilation, is not timed."""
    train: Training = resolve_name(TRAININGS[peer])
    examples = _examples(network)
    epochs = train(network, examples)
    accuracy = next(epochs)
    seconds: list[float] = []
    while len(seconds) < MIN_EPOCHS or sum(seconds) < MIN_SECONDS:
        start = time.perf_counter()
        accuracy = next(epochs)
        seconds.append(time.perf_counter() - start)
    examples.check_learned(f"{peer} on {network}", accuracy)
    return median(seconds)
