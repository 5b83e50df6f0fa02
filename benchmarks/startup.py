"""Time that each tracer adds from a process's start to the end of its first call, and ours when switched off."""

import random
import statistics
import subprocess
import time

from benchmarks.calls import pythons, variables
from benchmarks.common import print_table, spread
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
HOOK = """
import site, sysconfig, time
start = time.perf_counter()
site.addpackage(sysconfig.get_path("purelib"), "otel_llm_startup.pth", set())
print(time.perf_counter() - start)
"""


def milliseconds(*command, **environ):
    start = time.perf_counter()
    subprocess.run(command, env=environ, check=True)
    return 1000 * (time.perf_counter() - start)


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

    bare = statistics.median(milliseconds(chosen["ours"], "-c", "pass") for _ in range(50))
    hook = statistics.median(1000 * float(subprocess.check_output([chosen["ours"], "-c", HOOK])) for _ in range(50))
    print(f"\nSwitched off, the hook takes {hook:.3f} ms of a {bare:.1f} ms start: {hook / bare:.2%}")
