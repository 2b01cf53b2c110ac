"""A process of its own for each peer, so that no two share thread pools or settings."""

import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

# Each of these would hold a library to older kernels or to a number of threads not its own choice.
HANDICAPS = (
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
)
# glibc would otherwise give large temporaries back to the kernel, and fault them in at every step.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}


@contextmanager
def peer_process(cores: Sequence[int]) -> Iterator[Executor]:
    """A fresh interpreter that runs what it is given on `cores` alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        with _inheritance(cores):
            executor.submit(os.getpid).result()
        yield executor


@contextmanager
def _inheritance(cores: Sequence[int]) -> Iterator[None]:
    """Libraries read these settings as they load, so a process must be born with them."""
    own_cores, own_environment = os.sched_getaffinity(0), dict(os.environ)
    os.sched_setaffinity(0, cores)
    for name in HANDICAPS:
        os.environ.pop(name, None)
    os.environ.update(KEEP_FREED_MEMORY)
    try:
        yield
    finally:
        os.sched_setaffinity(0, own_cores)
        os.environ.clear()
        os.environ.update(own_environment)
