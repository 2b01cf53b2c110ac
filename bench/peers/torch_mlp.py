"""PyTorch with tensors in memory, fused Adam and denormals flushed; bf16 by autocast."""

import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from networks import L2, LEARNING_RATE, Network
from synthetic import Examples

Forward = Callable[[nn.Module, torch.Tensor], torch.Tensor]


def _plain(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    return model(x)


def _onednn(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    """Plain f32 products go to MKL, which reaches only half of oneDNN's rate on some AMD CPUs."""
    return model(x.to_mkldnn()).to_dense()


def _autocast(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", torch.bfloat16):
        return model(x).float()


def _train(forwards: Sequence[Forward], network: Network, examples: Examples) -> Iterator[float]:
    """Trains with whichever of `forwards` is the fastest on this network."""
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    layers = []
    for n_in, n_out in pairwise(network.widths):
        layers += [nn.Linear(n_in, n_out), nn.ReLU(inplace=True)]
    model = nn.Sequential(*layers[:-1])
    # Decaying the biases too keeps the update one fused call, which is the faster for PyTorch.
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, weight_decay=L2, fused=True)
    x, y = torch.from_numpy(examples.x), torch.from_numpy(examples.y).long()

    def find_gradients(forward: Forward, batch: torch.Tensor) -> None:
        optimizer.zero_grad()
        logits = forward(model, x.index_select(0, batch))
        nn.functional.cross_entropy(logits, y.index_select(0, batch)).backward()

    def step_seconds(forward: Forward) -> float:
        step = partial(find_gradients, forward, torch.arange(network.batch))
        return min(timeit.repeat(step, number=1, repeat=5))

    forward = min(forwards, key=step_seconds)

    def score(rows: slice) -> tuple[float, float]:
        with torch.inference_mode():
            logits = forward(model, x[rows])
            loss = nn.functional.cross_entropy(logits, y[rows])
            return loss.item(), (logits.argmax(dim=1) == y[rows]).float().mean().item()

    while True:
        for batch in torch.randperm(examples.n_train).split(network.batch):
            find_gradients(forward, batch)
            optimizer.step()
        score(examples.train_sample)
        _, accuracy = score(examples.validation)
        yield accuracy


train_f32 = partial(_train, [_plain, _onednn])
train_bf16 = partial(_train, [_autocast])
