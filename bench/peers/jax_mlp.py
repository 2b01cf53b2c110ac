"""JAX with the whole epoch, scoring included, as one `jit` around `lax.scan`."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from networks import L2, LEARNING_RATE, Network
from synthetic import Examples

Layers = list[dict[str, jax.Array]]
Rows = tuple[jax.Array, jax.Array]
State = tuple[Layers, Any]

OPTIMIZER = optax.chain(
    optax.add_decayed_weights(L2, mask=lambda layers: jax.tree.map(lambda p: p.ndim > 1, layers)),
    optax.adam(LEARNING_RATE),
)


def train(network: Network, examples: Examples) -> Iterator[float]:
    random = np.random.default_rng(0)
    layers = [
        {
            "weights": jnp.asarray(random.normal(0, (2 / n_in) ** 0.5, (n_in, n_out)), jnp.float32),
            "biases": jnp.zeros(n_out),
        }
        for n_in, n_out in pairwise(network.widths)
    ]
    state = layers, OPTIMIZER.init(layers)
    training, *scored = (
        (jnp.asarray(examples.x[rows]), jnp.asarray(examples.y[rows]))
        for rows in (slice(examples.n_train), examples.train_sample, examples.validation)
    )
    while True:
        # NumPy shuffles far faster than `jax.random.permutation`, which sorts.
        order = random.permutation(examples.n_train).astype(np.int32)
        state, scores = _compiled_epoch(state, training, order, scored, network.batch)
        _, (_, accuracy) = jax.block_until_ready(scores)
        yield float(accuracy)


def _epoch(
    state: State, training: Rows, order: jax.Array, scored: list[Rows], batch: int
) -> tuple[State, list[Rows]]:
    step = partial(_step, training)
    n_whole = len(order) // batch * batch
    state, _ = jax.lax.scan(step, state, order[:n_whole].reshape(-1, batch))
    if n_whole < len(order):
        state, _ = step(state, order[n_whole:])
    return state, [_scores(state[0], *rows) for rows in scored]


_compiled_epoch = jax.jit(_epoch, static_argnames="batch", donate_argnames="state")


def _step(training: Rows, state: State, batch: jax.Array) -> tuple[State, None]:
    layers, moments = state
    x, y = (array.at[batch].get(mode="promise_in_bounds") for array in training)
    gradients, _ = jax.grad(_scores, has_aux=True)(layers, x, y)
    updates, moments = OPTIMIZER.update(gradients, moments, layers)
    return (optax.apply_updates(layers, updates), moments), None


def _scores(layers: Layers, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Cross-entropy and accuracy. The compiler drops the accuracy from a training step."""
    for layer in layers[:-1]:
        x = jax.nn.relu(x @ layer["weights"] + layer["biases"])
    logits = x @ layers[-1]["weights"] + layers[-1]["biases"]
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()
    return loss, (logits.argmax(axis=1) == y).mean()
