"""An exported model in onnxruntime, fed from a pandas frame."""

import json
from typing import Any

import onnxruntime
import pandas as pd


def load(model: bytes, threads: int = 0) -> Any:
    """A session. With 0 threads, onnxruntime uses every core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def metadata(session: Any, key: str) -> Any:
    """`inputs` or `classes`; None if the model has none."""
    return json.loads(session.get_modelmeta().custom_metadata_map.get(key, "null"))


def feed(session: Any, frame: Any) -> dict[str, Any]:
    """Each input's raw column, as an [n, 1] array."""
    arrays = {}
    for described in metadata(session, "inputs"):
        column = frame[described["column"]]
        if described["type"] == "category":
            array = column.astype("str").to_numpy(object, na_value="")
        elif described["type"] == "datetime":
            times = pd.to_datetime(column)
            if times.dt.tz is None:
                times = times.dt.tz_localize(described.get("time_zone", "UTC"))
            since_1970 = times - pd.Timestamp(0, tz="UTC")
            array = since_1970.dt.total_seconds().to_numpy()
        else:
            array = column.to_numpy("float64")
        arrays[described["name"]] = array.reshape(-1, 1)
    return arrays
