"""Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research), from Debian's package."""

import gzip
import io
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


@dataclass(frozen=True)
class Images:
    x: NDArray[np.uint8]
    y: NDArray[np.uint8]

    def __getitem__(self, rows: slice) -> "Images":
        return Images(self.x[rows], self.y[rows])

    def to_npz(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, x=self.x, y=self.y)
        return file.getvalue()


def load(part: str) -> Images:
    """`train` or `t10k`, the official test images."""
    if not FOLDER.is_dir():
        raise SystemExit(
            f"{FOLDER} is missing: install dataset-fashion-mnist, or set FASHION_MNIST"
        )

    def array(name: str, header_bytes: int) -> NDArray[np.uint8]:
        file = gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(file, np.uint8, offset=header_bytes)

    return Images(array("images-idx3", 16).reshape(-1, 28, 28), array("labels-idx1", 8))
