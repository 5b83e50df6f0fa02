"""Environments, made-up text, and how results are printed."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
from itertools import accumulate
from pathlib import Path

CACHE = Path(os.environ.get("OTEL_LLM_TEST_CACHE") or Path.home() / ".cache" / "otel-llm")
ROOT = Path(__file__).parents[1]
QUIET = {"PYTHONPATH": f"{ROOT / 'tests' / 'guard'}{os.pathsep}{ROOT}", "OPENAI_API_KEY": "benchmark-key-0001"}

_chance = random.Random(1)
_SYLLABLES = [c + v + end for c in "bçdfghklmnprsştvyz" for v in "aeıioöuü" for end in ("", "", "n", "r", "k")]
_WORDS = ["".join(_chance.choices(_SYLLABLES, k=_chance.choice((1, 2, 2, 3, 4)))) for _ in range(20_000)]
_ENDS = [" "] * 11 + [", ", ". ", ".\n"]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def prose(size):
    """About `size` bytes that nobody has seen before, with a natural spread of words."""
    count = max(size // 8, 1)
    return "".join(
        map(str.__add__, _chance.choices(_WORDS, cum_weights=_ZIPF, k=count), _chance.choices(_ENDS, k=count))
    )


def environment(name, *packages):
    """The Python of an environment with just these packages."""
    python, uv = CACHE / f"bench-{name}" / "bin" / "python", CACHE / "uv" / "bin" / "uv"
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, python.parents[1]], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *packages], check=True)
    return python


def scratch():
    return tempfile.TemporaryDirectory(prefix="otel-llm-benchmark-")


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])) / os.sysconf(
        "SC_CLK_TCK"
    )


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def spread(values, digits=0):
    """The median, and the middle half."""
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{median:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def print_table(title, columns, rows):
    print(f"\n{title}\n")
    for row in (columns, ["---"] * len(columns), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
