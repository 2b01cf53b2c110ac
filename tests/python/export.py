"""Checks that each kind of model exports to valid ONNX that agrees with `predict`.

To cover a new kind, add a `Case` to `cases`. Arguments pick cases by a part of their names.
"""

import io
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx
import pandas as pd

from peers import onnx_model
from service import Service, serve

TOLERANCE = 1e-4
PLAIN = {"preset": "plain", "model": {"hidden": [40, 20]}}
ODD_NAMES = {
    "amount": "probabilities",
    "count": "predictions",
    "color": "größe (m²) / 価格",
    "city": "constant_14",
    "day": "Concat_20",
    "moment": 'say "when", then',
}


def as_csv(frame) -> bytes:
    return frame.to_csv(index=False).encode()


@dataclass
class Case:
    name: str
    job: dict
    #: What to train on and what to predict for: frames, unless the two functions take otherwise.
    train: object
    new: object
    #: Makes the file for the service of either.
    as_file: Callable = as_csv
    #: Makes onnxruntime's inputs of the session and `new`.
    feed: Callable = onnx_model.feed
    #: Operators without which the case would not test what its name says.
    operators: set[str] = field(default_factory=set)


def table(rows: int, seed: int):
    """Every kind of column, most with gaps, and four targets that depend on them all."""
    random = np.random.default_rng(seed)
    seconds = random.integers(-(10**8), 17 * 10**8, rows)
    frame = pd.DataFrame(
        {
            "amount": random.lognormal(3, 1, rows).round(3),
            "count": random.poisson(3, rows).astype(float),
            "whole": random.normal(size=rows),
            "offset": 1e9 + random.normal(size=rows).round(4),
            "constant": 7.0,
            "color": random.choice(["red", "Green", "blue sky", "紫"], rows),
            "flag": random.choice(["true", "false"], rows),
            "city": [f"c{number}" for number in random.integers(0, 60, rows)],
            "street": [f"s{number}" for number in random.integers(0, 40, rows)],
            "grade": random.integers(1, 5, rows).astype(str),
            "day": pd.to_datetime(seconds // 86_400, unit="D"),
            "moment": pd.to_datetime(random.permutation(seconds), unit="s"),
        }
    )
    signal = np.sin(np.log(frame["amount"]) * 2) + frame["whole"] + (frame["color"] == "red")
    signal += frame["city"].str.len() - frame["day"].dt.day_of_week / 3 + random.normal(size=rows)
    for name in ["amount", "count", "constant", "color", "city", "day", "moment"]:
        frame[name] = frame[name].mask(random.random(rows) < 0.1)
    return frame.assign(
        two=np.where(signal > signal.quantile(0.7), "yes", "no"),
        many=pd.qcut(signal, 5, labels=["a", "B", "c d", "é", "10"]).astype(str),
        number=signal * 1000 - 50_000,
        positive=np.exp(signal),
    )


def unseen(frame):
    """`frame` with what training never saw: labels, spellings, gaps and values out of range."""
    frame = frame.copy()
    changes = {
        "color": ["pink", "RED", "green", " red", "Blue sky", "?", "NA", "r"],
        "flag": ["True", "FALSE", "maybe", None],
        "city": ["c999", "C7", "N/A", "s3"],
        "street": ["c1", None, "NA"],
        "grade": ["1.0", "4.0", "9", None],
        "amount": [0, -500, 3000, np.inf, -np.inf],
        "whole": [np.nan, 30, -30],
        "constant": [8.5],
        "day": pd.to_datetime(["1900-02-28", "2100-01-01"]),
    }
    row = 0
    for name, values in changes.items():
        frame.loc[row : row + len(values) - 1, name] = values
        row += len(values)
    frame.loc[row] = None
    return frame


def cases() -> Iterator[Case]:
    train = table(600, seed=1)
    new = pd.concat([unseen(table(100, seed=2)), train], ignore_index=True)
    targets = ["two", "many", "number", "positive"]
    features = [name for name in train if name not in targets]

    def case(name, target, job, operators=(), columns=features, rename=None) -> Case:
        rename = rename or {}
        types = {"grade": "category"} if "grade" in columns else {}
        job = {
            "target": target,
            "optimizer": {"epochs": 15, "learning_rate": 0.005},
            "diagnosis": {"reference": "none"},
            **job,
            "features": {"types": types, **job.get("features", {})},
        }
        # With a row number, a row of nothing but gaps is no blank line.
        frames = train[[*columns, target]], new[columns].reset_index()
        renamed = [frame.rename(columns=rename) for frame in frames]
        return Case(name, job, *renamed, operators=set(operators))

    everything = ["LabelEncoder", "Equal", "Squeeze", "Sin", "Not", "Sqrt", "Unsqueeze", "Mean"]
    for target in ["two", "many", "number"]:
        yield case(f"tuned, {target}", target, {}, everything)
        yield case(f"plain, {target}", target, PLAIN)
        yield case(f"linear, {target}", target, {"model": {"hidden": []}})
        yield case(f"odd names, {target}", target, PLAIN, rename=ODD_NAMES)
    yield case("log target", "positive", {"target_transform": "log"}, ["Exp"])
    yield case("positive class first", "two", {"positive_class": "no", "class_weights": "balanced"})
    yield case("weighted classes", "many", {"class_weights": {"a": 6, "é": 0.3}})
    for activation in ["relu", "tanh", "sigmoid", "gelu", "silu", "selu"]:
        model = {"hidden": [33, 17, 9], "activation": activation}
        yield case(activation, "many", {"preset": "plain", "model": model})
        normalized = {"model": {**model, "batch_norm": True, "ensemble": 2}}
        yield case(f"{activation}, batch norm", "number", normalized, ["BatchNormalization"])
    for hidden in [[16, 16, 16], [33, 17, 20]]:
        skipping = {"model": {"hidden": hidden, "residual": True, "batch_norm": hidden[0] == 16}}
        yield case(f"skip connections, {hidden}", "many", skipping)
    for bins, width in [(2, 16), (3, 4), (64, 8), (255, 16)]:
        model = {"hidden": [24], "embedding_bins": bins, "embedding_width": width}
        yield case(f"{bins} bins of {width}", "number", {"model": model}, ["Unsqueeze"])
    unscaled = {**PLAIN, "features": {"scaling": "none", "missing_indicators": True}}
    yield case("unscaled", "many", unscaled, columns=["count", "whole", "day", "color"])
    sparse = {"lambda": 0.003, "penalty": "l1", "dropout": 0.2}
    yield case("L1 and dropout", "two", {**PLAIN, "regularization": sparse})
    for column in ["amount", "color", "city", "day"]:
        yield case(f"only {column}", "two", {}, columns=[column])
    lookups = {"model": {"hidden": [8], "batch_norm": True}}
    yield case("only lookups, batch norm", "many", lookups, columns=["city", "street"])
    yield case("only lookups, linear", "number", {"model": {"hidden": []}}, columns=["city"])


def split_cases() -> Iterator[Case]:
    """Models with the effects of known entities, and with a level for later rows."""
    random, rows = np.random.default_rng(4), 1500
    quick = {"optimizer": {"epochs": 10}, "diagnosis": {"reference": "none"}}
    patient, dose = random.integers(0, 50, rows), random.normal(size=rows)
    level, slope = random.normal(size=(2, 50))
    signal = level[patient] + (1 + slope[patient]) * dose + 0.2 * random.normal(size=rows)
    ward = random.choice(["east", "west"], rows)
    panel = pd.DataFrame({"ward": ward, "patient_id": patient.astype(str), "dose": dose})
    for name, y in [
        ("number", signal),
        ("two", signal > 0),
        ("many", pd.qcut(signal, 3, ["a", "b", "c"])),
    ]:
        yield Case(
            f"entities, {name}",
            {"target": "y", **quick},
            panel.assign(y=y),
            panel,
            operators={"Flatten"},
        )

    days = pd.date_range("2020-01-01", periods=rows)
    y = dose + 3 * (np.arange(rows) > 0.75 * rows)
    in_parts = {"year": days.year, "month": days.month, "day": days.day}
    for name, time in [("a date", {"day": days}), ("its parts", in_parts)]:
        log = pd.DataFrame({"ward": ward, "dose": dose, **time})
        yield Case(
            f"later level, {name}",
            {"target": "y", **quick},
            log.assign(y=y),
            log,
            operators={"Greater"},
        )


def notation_cases() -> Iterator[Case]:
    """Codes for a missing value, booleans in other words, and times in a zone."""
    random, rows = np.random.default_rng(5), 600
    dose, grade = random.uniform(0, 10, rows), random.integers(1, 4, rows)
    seen = pd.date_range("2024-01-01", periods=rows, freq="h", tz="Asia/Tokyo")
    y = dose + grade + (seen.hour > 12) + 3 * (is_member := random.random(rows) < 0.5)
    dose[::7], grade[::5] = -999, -99
    train = pd.DataFrame({"dose": dose, "grade": grade, "member": is_member, "seen": seen, "y": y})
    new = train.assign(member=np.where(is_member, "t", "0"), seen=seen.tz_localize(None))
    job = {"target": "y", "features": {"types": {"grade": "category"}}, "split": {"by": "rows"}}
    quick = {"optimizer": {"epochs": 10}, "diagnosis": {"reference": "none"}}
    yield Case("other notations", job | quick, train, new)


def image_cases() -> Iterator[Case]:
    def as_npz(images) -> bytes:
        file = io.BytesIO()
        np.savez(file, x=images[0], y=images[1])
        return file.getvalue()

    def as_pixel_table(images) -> bytes:
        pixels = pd.DataFrame(images[0].reshape(len(images[0]), -1)).add_prefix("p")
        return as_csv(pixels.assign(label=images[1]))

    def feed(_, images):
        return {"image": images[0].astype(np.float32)}

    def case(name, x, y, job, operators=(), as_file=as_npz) -> Case:
        job = {"optimizer": {"epochs": 8}, "diagnosis": {"reference": "none"}, **job}
        train, new = (x[:150], y[:150]), (x, y)
        return Case(f"images, {name}", job, train, new, as_file, feed, set(operators))

    random = np.random.default_rng(3)
    y = np.arange(200) % 3
    x = random.integers(0, 200, (200, 13, 10, 3), np.uint8)
    x[:, 3:6] += (25 * y[:, None, None, None]).astype(np.uint8)
    yield case("tuned", x, y, {}, ["Conv", "MaxPool", "BatchNormalization"])
    conv = [{"channels": 5, "kernel": 5, "pool": 3}, {"channels": 33, "kernel": 1, "pool": 7}]
    for activation in ["relu", "sigmoid", "gelu"]:
        model = {"conv": conv, "hidden": [], "activation": activation, "ensemble": 2}
        optimizer = {"epochs": 30, "learning_rate": 0.01}
        job = {"preset": "plain", "model": model, "optimizer": optimizer}
        yield case(activation, x / 255, y % 2, job, ["Conv"])
    yield case("dense, a number", x[..., :1] / 50 - 2, y + 0.5, PLAIN)
    gappy = np.where(random.random(x.shape) < 0.05, np.nan, x)[..., :2]
    job = {"target": "label", "features": {"image_shape": [13, 10, 2]}}
    yield case("pixel columns", gappy, y, job, ["Conv"], as_pixel_table)


def check(service: Service, case: Case) -> float:
    """The largest difference: of a probability, or of a prediction over the predictions' spread."""
    dataset = service.upload(case.as_file(case.train))["id"]
    job = service.train({"dataset": dataset, **case.job})[0]
    status, file = service.send("GET", f"/v1/jobs/{job['id']}/model.onnx")
    assert status == 200, file
    model = onnx.load_from_string(file)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert case.operators <= {node.op_type for node in model.graph.node}

    status, body = service.send("POST", f"/v1/jobs/{job['id']}/predict", case.as_file(case.new))
    assert status == 200, body
    answer, session = json.loads(body), onnx_model.load(file, threads=1)
    assert onnx_model.metadata(session, "classes") == answer.get("classes")
    output = "probabilities" if "classes" in answer else "predictions"
    for described in onnx_model.metadata(session, "inputs"):
        column = described.get("column")
        assert column in (None, output) or described["name"] == column

    inputs = case.feed(session, case.new)
    found = session.run([output], inputs)[0]
    expected = np.array(answer[output], float).reshape(len(answer[output]), -1)
    assert found.shape == expected.shape, answer["warnings"]
    assert expected.std(axis=0).min() > 1e-3, "a constant model would prove nothing"
    for rows in (0, 1):
        few = session.run([output], {name: array[:rows] for name, array in inputs.items()})[0]
        np.testing.assert_allclose(few, found[:rows], rtol=TOLERANCE, atol=TOLERANCE)
    return np.abs(found - expected).max() / (1 if "classes" in answer else expected.std())


def main() -> None:
    every = [*cases(), *split_cases(), *notation_cases(), *image_cases()]
    chosen = [case for case in every if all(part in case.name for part in sys.argv[1:])]
    assert chosen, "no case has such a name"
    failed = []
    with serve() as service:
        for case in chosen:
            print(f"{case.name:<32}", end="", flush=True)
            difference = check(service, case)
            print(f"{difference:.1e}")
            if not difference <= TOLERANCE:
                failed.append(case.name)
    if failed:
        sys.exit(f"onnxruntime and predict differ by more than {TOLERANCE}: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
