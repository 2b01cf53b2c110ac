"""Scores a file with pandas and onnxruntime."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from peers import onnx_model


def score_file(
    model: bytes, source: Path, destination: Path, threads: int, batch_rows: int
) -> float:
    """The seconds from a CSV file to one of classes and probabilities, less loading the model.

    pyarrow reads and writes, since pandas' own reader and writer are several times slower.
    """
    session = onnx_model.load(model, threads)
    classes = np.array(onnx_model.metadata(session, "classes"), object)
    start = time.perf_counter()
    inputs = onnx_model.feed(session, pd.read_csv(source, engine="pyarrow"))
    batches = [
        session.run(None, {name: array[first:][:batch_rows] for name, array in inputs.items()})[0]
        for first in range(0, len(next(iter(inputs.values()))), batch_rows)
    ]
    probabilities = np.concatenate(batches)
    scored = pd.DataFrame(probabilities, columns=[f"probability_{name}" for name in classes])
    scored.insert(0, "prediction", pd.Categorical.from_codes(probabilities.argmax(axis=1), classes))
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(scored, preserve_index=False), destination)
    return time.perf_counter() - start
