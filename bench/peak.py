"""One core's peak rate of multiply-adds, as measured by the engine's `peak` example."""

import json
import os
import subprocess

from service import ROOT

BUILD_AND_RUN = "cargo run --quiet --release --locked --package fitwell-engine --example peak"


def peak_gflops() -> dict[str, float]:
    """GFLOP/s by `compute_precision`. `$FITWELL_PEAK` names an example that is already built."""
    built = os.environ.get("FITWELL_PEAK")
    command = [os.path.realpath(built)] if built else BUILD_AND_RUN.split()
    return dict(json.loads(subprocess.check_output(command, cwd=ROOT)))
