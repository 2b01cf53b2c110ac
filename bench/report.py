"""Prints results as Markdown."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean


def print_machine() -> None:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    model = [f"{key} {cpu[key]}" for key in ("cpu family", "model") if key in cpu]
    flags = cpu.get("flags", cpu.get("Features", "")).split()
    vector = [f for f in ("avx2", "avx512f", "avx512_bf16", "amx_bf16", "asimd") if f in flags]
    facts = [cpu.get("model name", os.uname().machine), *model, *vector]
    print(f"Machine: {', '.join(facts)}; {len(os.sched_getaffinity(0))} cores.")


def print_section(title: str, method: str) -> None:
    print(f"\n## {title}\n\n{method}", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints each row as soon as `rows` yields it, so a long run shows its progress."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def share(flags: Iterable[bool]) -> str:
    counts = Counter(flags)
    total = counts.total()
    return f"{counts[True] / total:.1%} ({counts[True]} of {total})" if total else "–"


def figure(value: float, digits: int = 3) -> str:
    """`value` to at least `digits` significant digits, without an exponent."""
    magnitude = math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}"


def milliseconds(seconds: float) -> str:
    return figure(seconds * 1e3)


def megabytes(n_bytes: float) -> str:
    return figure(n_bytes / 1e6)


def times(ratio: float, digits: int = 3) -> str:
    return f"{figure(ratio, digits)}×"


def mean_ratio(ratios: Iterable[float], digits: int = 3) -> str:
    return times(geometric_mean(ratios), digits)
