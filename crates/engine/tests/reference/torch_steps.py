"""Writes torch_steps.json: small networks' outputs, gradients and 20 steps, from PyTorch in f64.

Run it in this folder, with torch installed.
"""

import json
from pathlib import Path

import torch
from torch.nn import functional

ROWS, STEPS, LEVELS = 11, 20, 40
ADAM = {"kind": "adam", "learning_rate": 0.01}
SGD = {"kind": "sgd", "learning_rate": 0.05}
MOMENTUM = {**SGD, "momentum": 0.9}
CASES = {
    "relu, three classes, Adam, L2": dict(hidden=[35, 3], optimizer=ADAM, l2=0.01),
    "tanh, two classes, momentum, L2": dict(
        activation="tanh", classes=2, optimizer=MOMENTUM, l2=0.1
    ),
    "sigmoid, a number, SGD": dict(activation="sigmoid", hidden=[5, 3], classes=0),
    "gelu, 34 classes, AdamW": dict(
        activation="gelu", hidden=[3], classes=34, optimizer=ADAM, weight_decay=0.5
    ),
    "silu, cosine, beta2": dict(
        activation="silu", optimizer={**ADAM, "schedule": "cosine", "beta2": 0.95}
    ),
    "selu, three layers": dict(activation="selu", hidden=[4, 5, 3], optimizer=MOMENTUM),
    "linear, 70 inputs": dict(hidden=[], numbers=70, classes=0, optimizer=ADAM),
    "batch norm": dict(
        batch_norm=True, hidden=[18, 3], activation="tanh", optimizer=MOMENTUM, l2=0.1
    ),
    "label smoothing, two classes": dict(classes=2, label_smoothing=0.2),
    "label smoothing, class weights": dict(label_smoothing=0.1, class_weights=[1, 2, 5]),
    "embeddings": dict(bins=[5, 3, 7], numbers=3, optimizer=ADAM, l2=0.01),
    "looked-up category": dict(lookup=True, hidden=[17], optimizer=ADAM, l2=0.01),
    "mixup": dict(mixup=True, bins=[4], lookup=True, class_weights=[3, 1, 2]),
    # A convolution is (channels, kernel, pool).
    "convolutions": dict(image=[5, 7, 3], conv=[(34, 3, 2), (3, 3, 1)], l2=0.01),
    "convolutions, batch norm": dict(
        image=[6, 5, 1],
        conv=[(3, 5, 1), (35, 1, 3), (4, 3, 1)],
        batch_norm=True,
        activation="tanh",
        optimizer={**MOMENTUM, "learning_rate": 0.005},
        l2=0.1,
    ),
    "convolution, sigmoid, mixup, Adam": dict(
        image=[4, 4, 2], conv=[(5, 3, 2)], activation="sigmoid", mixup=True, optimizer=ADAM
    ),
    "pixels without convolution": dict(image=[3, 2, 3], classes=0, mixup=True),
    "skip connections that cut and pad": dict(
        residual=True,
        hidden=[35, 18, 18, 20],
        activation="tanh",
        optimizer=SGD | {"learning_rate": 0.01},
    ),
    "skip connections, batch norm, Adam": dict(
        residual=True, hidden=[5, 5, 7], batch_norm=True, optimizer=ADAM, l2=0.01
    ),
}


def draw(*shape):
    """Multiples of 1/64, which are short to write and exact in f32."""
    return (torch.randn(*shape, dtype=torch.float64) * 32).round() / 64


def listed(tensors):
    return {name: [float(f"{x:.6g}") for x in t.flatten().tolist()] for name, t in tensors.items()}


def make_case(
    name,
    hidden=(6,),
    activation="relu",
    classes=3,
    numbers=4,
    optimizer=SGD,
    l2=0,
    weight_decay=0,
    batch_norm=False,
    label_smoothing=0,
    class_weights=None,
    bins=(),
    lookup=False,
    mixup=False,
    image=None,
    conv=(),
    residual=False,
):
    x = draw(ROWS, numbers) * 2
    if image:
        pixels = torch.randint(0, 256, (ROWS, *image))
        # A blank image makes every square of a pooling a tie.
        pixels[2] = 0
        centers, factors = 100 + 10 * torch.arange(image[2]), 1 / 128 + torch.arange(image[2]) / 256
        x = ((pixels - centers) * factors).double().flatten(1)
        height, width, channels = image
        patches = []
        for outputs, kernel, pool in conv:
            patches.append(kernel * kernel * channels)
            height, width, channels = -(height // -pool), -(width // -pool), outputs
        numbers = height * width * channels
    positions = (torch.rand(ROWS, len(bins)) * torch.tensor(bins) * 16).round().double() / 16
    levels = torch.randint(0, LEVELS, (ROWS, int(lookup)))
    y = torch.arange(ROWS) * 7 % classes if classes else draw(ROWS)
    shares = (torch.rand(ROWS) * 32).round().double() / 64 * mixup

    # Embeddings, four wide, follow the numbers from the next multiple of four.
    padding = -numbers % 4 if bins else 0
    widths = [numbers + padding + 4 * len(bins), *hidden, classes if classes > 2 else 1]
    weights = {f"embedding{i}": draw(count, 4) for i, count in enumerate(bins)}
    weights |= {f"layer{i}.weights": draw(*widths[i : i + 2]) for i in range(len(hidden) + 1)}
    weights["layer0.weights"][numbers : numbers + padding] = 0
    if lookup:
        weights["layer0.lookup"] = draw(LEVELS, widths[1])
    free = {f"layer{i}.bias": draw(width) for i, width in enumerate(widths[1:])}
    running = {}
    for i, width in enumerate(hidden if batch_norm else []):
        free[f"layer{i}.gain"] = 1 + draw(width)
        running |= {f"layer{i}.mean": draw(width), f"layer{i}.variance": 1 + draw(width).abs()}
    for i, (channels, _, _) in enumerate(conv):
        weights[f"conv{i}.weights"] = draw(patches[i], channels) / 4
        free[f"conv{i}.bias"] = draw(channels) / 4
        if batch_norm:
            # A negative gain turns the largest sum into the smallest.
            free[f"conv{i}.gain"] = (1 + draw(channels).abs()) * (-1) ** torch.arange(channels)
            running[f"conv{i}.mean"] = draw(channels)
            running[f"conv{i}.variance"] = 1 + draw(channels).abs()
    learned = {name: value.requires_grad_() for name, value in (weights | free).items()}

    def blend(values, training):
        share = shares[:, None] * training
        return values * (1 - share) + values.flip(0) * share

    def normalize(h, layer, training):
        statistics = running[f"{layer}.mean"], running[f"{layer}.variance"]
        affine = learned[f"{layer}.gain"], learned[f"{layer}.bias"]
        return functional.batch_norm(h, *statistics, *affine, training=training)

    def convolve(h, training):
        h = h.reshape(ROWS, *image).permute(0, 3, 1, 2)
        for i, (channels, kernel, pool) in enumerate(conv):
            kernels = learned[f"conv{i}.weights"].reshape(kernel, kernel, -1, channels)
            bias = None if batch_norm else learned[f"conv{i}.bias"]
            h = functional.conv2d(h, kernels.permute(3, 2, 0, 1), bias, padding="same")
            h = normalize(h, f"conv{i}", training) if batch_norm else h
            h = functional.max_pool2d(getattr(functional, activation)(h), pool, ceil_mode=True)
        return h.permute(0, 2, 3, 1).flatten(1)

    def forward(training):
        dense = convolve(blend(x, training), training) if image else blend(x, training)
        parts = [dense, torch.zeros(ROWS, padding)]
        for i, count in enumerate(bins):
            k = torch.arange(count)
            ramps = (blend(positions, training)[:, i, None] - k).clamp(0, 1)
            parts.append((ramps - (count - k).double() / (count + 1)) @ learned[f"embedding{i}"])
        h = torch.cat(parts, 1)
        for i in range(len(hidden) + 1):
            below, h = h, h @ learned[f"layer{i}.weights"]
            if lookup and i == 0:
                one_hot = functional.one_hot(levels[:, 0], LEVELS).double()
                h = h + blend(one_hot, training) @ learned["layer0.lookup"]
            if batch_norm and i < len(hidden):
                h = normalize(h, f"layer{i}", training)
            else:
                h = h + learned[f"layer{i}.bias"]
            h = getattr(functional, activation)(h) if i < len(hidden) else h
            if residual and 0 < i < len(hidden):
                h = h + functional.pad(below, (0, hidden[i] - hidden[i - 1]))
        return h

    def row_losses(out, target, smoothing):
        if classes == 0:
            return (out[:, 0] - target) ** 2
        logits = torch.cat([torch.zeros_like(out), out], 1) if classes == 2 else out
        return functional.cross_entropy(logits, target, reduction="none", label_smoothing=smoothing)

    def cost():
        out, weight = forward(True), torch.ones(ROWS, dtype=torch.float64)
        if class_weights:
            weight = torch.tensor(class_weights).double()[y]
            weight /= weight.mean()
        own = weight * row_losses(out, y, label_smoothing)
        mixed = weight.flip(0) * row_losses(out, y.flip(0), label_smoothing)
        penalty = l2 / 2 * sum(value.square().sum() for value in weights.values())
        return (own * (1 - shares) + mixed * shares).mean() + penalty

    case = {
        "name": name,
        "settings": {
            "model": {
                "hidden": hidden,
                "activation": activation,
                "batch_norm": batch_norm,
                "embedding_width": 4,
            },
            "optimizer": {**optimizer, "epochs": STEPS},
            "regularization": {
                "lambda": l2,
                "weight_decay": weight_decay,
                "label_smoothing": label_smoothing,
            },
            "class_weights": class_weights,
        },
        "layout": {
            "dense": numbers,
            "continuous": numbers,
            "bins": bins,
            "lookups": int(lookup),
            "levels": LEVELS * lookup,
        },
        "classes": classes,
        "records": torch.cat([x, positions, levels], 1).tolist(),
        "targets": y.tolist(),
        "mixup_shares": shares.tolist() if mixup else [],
        "initial": {name: t.flatten().tolist() for name, t in (learned | running).items()},
        **listed({"outputs": forward(False), "losses": row_losses(forward(False), y, 0)}),
    }

    if residual:
        case["settings"]["model"]["residual"] = True
    if image:
        case["settings"]["model"]["conv"] = [
            dict(zip(["channels", "kernel", "pool"], layer, strict=True)) for layer in conv
        ]
        scaling = {"centers": centers.tolist(), "factors": factors.tolist(), "background": []}
        case["layout"] |= {"dense": 0, "continuous": 0, "image": {"shape": image, **scaling}}
        case |= {"records": [], "images": pixels.flatten(1).tolist()}

    groups = [
        {"params": weights.values(), "weight_decay": weight_decay},
        {"params": free.values(), "weight_decay": 0},
    ]
    rate = optimizer["learning_rate"]
    if optimizer["kind"] == "adam":
        stepper = torch.optim.AdamW(groups, rate, betas=(0.9, optimizer.get("beta2", 0.999)))
    else:
        stepper = torch.optim.SGD(groups, rate, momentum=optimizer.get("momentum", 0))
    cosine = (
        torch.optim.lr_scheduler.CosineAnnealingLR(stepper, STEPS)
        if "schedule" in optimizer
        else None
    )
    # A looked-up level is updated only in steps that have it.
    absent = [level for level in range(LEVELS * lookup) if level not in levels]
    for step in range(STEPS):
        stepper.zero_grad()
        cost().backward()
        if lookup:
            learned["layer0.lookup"].grad[absent] = 0
        if step == 0:
            case["gradients"] = listed({name: value.grad for name, value in learned.items()})
        stepper.step()
        if cosine:
            cosine.step()
    return case | {"trained": listed(learned | running)}


torch.manual_seed(0)
lines = [json.dumps(make_case(name, **case), separators=(",", ":")) for name, case in CASES.items()]
Path("torch_steps.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
