"""One small convolutional network in PyTorch and in JAX, and the time of an epoch of it.

An epoch shuffles, trains, and scores the validation images and as many training images.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fashion

CHANNELS, HIDDEN, BATCH, RATE = (32, 64), 128, 128, 0.001
N_TRAIN, N_VALIDATION = 5120, 1280
FEATURES = 7 * 7 * CHANNELS[-1]
# Either peer scores far faster in batches that stay in the cache than all at once.
SCORED = [slice(start, start + BATCH) for start in range(0, N_VALIDATION, BATCH)]

Training = Callable[[Any, Any], Iterator[float]]


def _torch(bf16: bool, pixels: Any, labels: Any) -> Iterator[float]:
    """Channels last, fused Adam, denormals flushed, and ReLU after pooling, where it is cheaper."""
    import torch
    from torch import nn

    torch.set_flush_denormal(True)
    layers: list[nn.Module] = []
    for n_in, n_out in zip((1, *CHANNELS), CHANNELS, strict=False):
        convolution = nn.Conv2d(n_in, n_out, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(n_out), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    front = nn.Sequential(*layers)
    dense = nn.Linear(FEATURES, HIDDEN, bias=False), nn.BatchNorm1d(HIDDEN), nn.ReLU(inplace=True)
    back = nn.Sequential(*dense, nn.Linear(HIDDEN, 10))
    model = nn.ModuleList([front, back]).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
    x, y = torch.from_numpy(pixels), torch.from_numpy(labels).long()

    def forward(images: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            features = front(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)
            return back(features).float()

    while True:
        model.train()
        for batch in torch.randperm(N_TRAIN).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(forward(x[batch]), y[batch]).backward()
            optimizer.step()
        model.eval()
        with torch.inference_mode():
            for first in (0, N_TRAIN):
                logits = torch.cat([forward(x[first:][rows]) for rows in SCORED])
                wanted = y[first:][:N_VALIDATION]
                nn.functional.cross_entropy(logits, wanted).item()
                accuracy = (logits.argmax(1) == wanted).float().mean().item()
        yield accuracy


def _jax(pixels: Any, labels: Any) -> Iterator[float]:
    """A compiled step. It pools by reshaping, since XLA takes `reduce_window` back slowly."""
    import jax
    import jax.numpy as jnp
    import optax

    random, optimizer = np.random.default_rng(0), optax.adam(RATE)
    shapes = [(3, 3, 1, CHANNELS[0]), (3, 3, *CHANNELS), (FEATURES, HIDDEN), (HIDDEN, 10)]
    layers = [
        {
            "weights": jnp.asarray(random.normal(0, (2 / np.prod(shape[:-1])) ** 0.5, shape), "f4"),
            "gain": jnp.ones(shape[-1]),
            "bias": jnp.zeros(shape[-1]),
        }
        for shape in shapes
    ]
    running = [(jnp.zeros(shape[-1]), jnp.ones(shape[-1])) for shape in shapes[:-1]]

    def scores(layers: Any, running: Any, h: Any, y: Any, training: bool) -> Any:
        updated = []
        for layer, (mean, variance) in zip(layers, running, strict=False):
            if layer["weights"].ndim == 4:
                axes = ("NHWC", "HWIO", "NHWC")
                h = jax.lax.conv_general_dilated(
                    h, layer["weights"], (1, 1), "SAME", None, None, axes
                )
            else:
                h = h.reshape(len(h), -1) @ layer["weights"]
            if training:
                over = tuple(range(h.ndim - 1))
                old, mean, variance = (mean, variance), h.mean(over), h.var(over)
                updated.append((0.9 * old[0] + 0.1 * mean, 0.9 * old[1] + 0.1 * variance))
            h = (h - mean) * (layer["gain"] * jax.lax.rsqrt(variance + 1e-5)) + layer["bias"]
            if h.ndim == 4:
                h = h.reshape(len(h), h.shape[1] // 2, 2, h.shape[2] // 2, 2, -1).max((2, 4))
            h = jax.nn.relu(h)
        logits = h @ layers[-1]["weights"] + layers[-1]["bias"]
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()
        return loss, (updated, (logits.argmax(1) == y).mean())

    @partial(jax.jit, donate_argnums=(0, 1, 2))
    def step(layers: Any, running: Any, moments: Any, h: Any, y: Any) -> Any:
        gradients, (running, _) = jax.grad(scores, has_aux=True)(layers, running, h, y, True)
        updates, moments = optimizer.update(gradients, moments)
        return optax.apply_updates(layers, updates), running, moments

    score, moments = jax.jit(partial(scores, training=False)), optimizer.init(layers)
    while True:
        for batch in random.permutation(N_TRAIN).reshape(-1, BATCH):
            layers, running, moments = step(layers, running, moments, pixels[batch], labels[batch])
        for first in (0, N_TRAIN):
            found = [score(layers, running, pixels[first:][r], labels[first:][r]) for r in SCORED]
            accuracy = float(np.mean([accuracy for _, (_, accuracy) in found]))
        yield accuracy


TRAININGS: dict[str, Training] = {
    "PyTorch f32": partial(_torch, False),
    "PyTorch bf16": partial(_torch, True),
    "JAX": _jax,
}
_runs: dict[str, Iterator[float]] = {}


def epoch_seconds(peer: str) -> float:
    """Trains one more epoch. The very first, which holds any compilation, is not timed."""
    if peer not in _runs:
        images = fashion.load("train")[: N_TRAIN + N_VALIDATION]
        pixels = ((images.x - images.x.mean()) / images.x.std()).astype(np.float32)[..., None]
        _runs[peer] = TRAININGS[peer](pixels, images.y.astype(np.int32))
        next(_runs[peer])
    start = time.perf_counter()
    accuracy = next(_runs[peer])
    seconds = time.perf_counter() - start
    if accuracy < 0.7:
        raise SystemExit(f"{peer} did not learn: its accuracy is {accuracy}")
    return seconds
