"""One agent in three frameworks, three scenarios, three runs each, all through one recording proxy.

    python examples/digest/compare_frameworks.py                  # against a scripted model
    python examples/digest/compare_frameworks.py URL [RECORDING]  # against any OpenAI-compatible URL, such as .../v1

It needs strands-agents[openai], langchain, langchain-openai and crewai. Set MODEL and OPENAI_API_KEY for a real model.
"""

import itertools
import socket
import subprocess
import sys
from pathlib import Path

import with_crewai
import with_langgraph
import with_strands

from otel_llm.demo import digest
from otel_llm.demo.model import ScriptedModel

FRAMEWORKS = {"strands": with_strands, "langgraph": with_langgraph, "crewai": with_crewai}
OTEL_LLM = Path(sys.executable).with_name("otel-llm")


def run_all(upstream, recording):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [
        OTEL_LLM,
        "proxy",
        "--upstream",
        upstream,
        "--listen",
        address,
        *(["--record", recording] if recording else []),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            if "passing" not in (greeting := proxy.stderr.readline()):
                sys.exit(greeting)
            for name, scenario, number in itertools.product(FRAMEWORKS, digest.SCENARIOS, (1, 2, 3)):
                label = f"{name}__{scenario}_run{number}"
                print(label, file=sys.stderr)
                FRAMEWORKS[name].write_digest(scenario, f"http://{address}/_label/{label}")
        finally:
            proxy.terminate()  # it ends its open runs and writes them out
            print(proxy.stderr.read(), end="", file=sys.stderr)


if __name__ == "__main__":
    upstream, recording = [*sys.argv[1:], None, None][:2]
    with ScriptedModel(digest.script) as scripted:
        run_all(upstream or scripted.url, recording)
    subprocess.run([OTEL_LLM, "compare", *(f"{name}__*" for name in FRAMEWORKS)], check=True)
    if not upstream:
        print("These figures come from a scripted model. They show each framework's prompts, not a model's behaviour.")
