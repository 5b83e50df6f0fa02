"""CPU that each tracer adds to a call, export included: paired rounds, shuffled, over several process restarts."""

import json
import os
import random
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack

from benchmarks import sides
from benchmarks.caller import CALLS
from benchmarks.common import QUIET, ROOT, environment, print_table, spread
from tests.support.otlp import Receiver

RESTARTS, ROUNDS = int(os.environ.get("RESTARTS", 4)), 6
OURS = ("ours", "ours in a run")


def pythons():
    ours = environment("ours", "--editable", ROOT, "openai>=3")
    return {name: environment(name, *packages) for name, packages in sides.PEERS.items()} | dict.fromkeys(OURS, ours)


def variables(receiver):
    # Without the tests' guard, whose hook would be paid for by whoever does most.
    return os.environ | QUIET | sides.VARIABLES | {"PYTHONPATH": str(ROOT), "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}


def measure(chosen, receiver):
    added = defaultdict(list)
    for _ in range(RESTARTS):
        with ExitStack() as stack:
            options = {
                "stdin": subprocess.PIPE,
                "stdout": subprocess.PIPE,
                "text": True,
                "bufsize": 1,
                "env": variables(receiver),
            }
            callers = {}
            for side, python in chosen.items():
                callers[side] = stack.enter_context(
                    subprocess.Popen([python, "-m", "benchmarks.caller", side], **options)
                )
                assert callers[side].stdout.readline() == "ready\n", side
            turns = [(side, scenario) for side in callers for scenario in CALLS] * ROUNDS
            for side, scenario in random.sample(turns, len(turns)):
                receiver.bodies.clear()
                print(scenario, file=callers[side].stdin)
                result = json.loads(callers[side].stdout.readline())
                exported = {mark.decode() for mark in re.findall(rb"M\d+M", b"".join(receiver.bodies))}
                assert exported >= set(result["marks"]), f"{side} did not export every message of {scenario!r}"
                added[side, scenario].append(result["added"])
    return added


def ratio(peer, ours):
    """Of medians, with the middle 90% of that ratio over resamplings."""
    medians = [[statistics.median(random.choices(side, k=len(side))) for side in (peer, ours)] for _ in range(1000)]
    low, *_, high = statistics.quantiles([theirs / max(own, 1) for theirs, own in medians], n=20)
    return f"{statistics.median(peer) / max(statistics.median(ours), 1):.1f}x ({low:.1f} to {high:.1f})"


if __name__ == "__main__":
    chosen = {side: python for side, python in pythons().items() if not sys.argv[1:] or side.split()[0] in sys.argv[1:]}
    with Receiver() as receiver:
        added = measure(chosen, receiver)
    for column, title in enumerate(("whole process", "calling thread")):
        figures = {key: [pair[column] for pair in pairs] for key, pairs in added.items()}
        rows = [[side, *(spread(figures[side, scenario]) for scenario in CALLS)] for side in chosen]
        peers = [side for side in chosen if side not in OURS]
        for side in OURS if peers else ():
            cheapest = [min((figures[peer, scenario] for peer in peers), key=statistics.median) for scenario in CALLS]
            rows.append([f"**cheapest peer / {side}**", *map(ratio, cheapest, (figures[side, s] for s in CALLS))])
        print_table(f"CPU added per call in µs, {title}: median (middle half)", ["", *CALLS], rows)
