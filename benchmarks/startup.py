"""Time that each tracer adds from a process's start to the end of its first call, and ours when switched off."""

import random
import shutil
import statistics
import subprocess
import time
import venv
from pathlib import Path

from benchmarks.calls import pythons, variables
from benchmarks.common import ROOT, print_table, scratch, spread
from otel_llm.demo.model import Answer, ScriptedModel
from tests.support.otlp import Receiver

ROUNDS = 21
PROGRAM = """
import os, sys, openai
client = openai.OpenAI()
if sys.argv[1:]:
    from benchmarks import sides
    sides.start(sys.argv[1], client)
client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "Selam"}])
os._exit(0)
"""


def milliseconds(*command, **environ):
    start = time.perf_counter()
    subprocess.run(command, env=environ, check=True)
    return 1000 * (time.perf_counter() - start)


def switched_off():
    """An empty environment's start, and what our .pth file adds to it."""
    with scratch() as folder:
        for name in ("bare", "hook"):
            venv.create(f"{folder}/{name}", symlinks=True)
        shutil.copy(ROOT / "otel_llm_startup.pth", next(Path(folder).glob("hook/lib/*/site-packages")))
        orders = (random.sample(("bare", "hook"), 2) for _ in range(1000))
        pairs = [{name: milliseconds(f"{folder}/{name}/bin/python", "-c", "") for name in order} for order in orders]
    return statistics.median(p["bare"] for p in pairs), statistics.median(p["hook"] - p["bare"] for p in pairs)


if __name__ == "__main__":
    chosen = {side: python for side, python in pythons().items() if side != "ours in a run"}
    added = {side: [] for side in chosen}
    with Receiver() as receiver, ScriptedModel(lambda request: Answer("Merhaba")) as model:
        environ = variables(receiver) | {"OPENAI_BASE_URL": model.url}
        for side in random.sample([*chosen] * ROUNDS, ROUNDS * len(chosen)):
            command = (chosen[side], "-c", PROGRAM)
            switch = ([], {"OTEL_LLM_ENABLED": "true"}) if side == "ours" else ([side], {})
            added[side].append(
                milliseconds(*command, *switch[0], **environ, **switch[1]) - milliseconds(*command, **environ)
            )
    print_table(
        "Start-up added, in ms: median (middle half)", list(added), [[spread(values) for values in added.values()]]
    )

    bare, hook = switched_off()
    print(f"\nSwitched off, the hook adds {hook:.2f} ms to a bare start of {bare:.1f} ms: {hook / bare:.1%}")
