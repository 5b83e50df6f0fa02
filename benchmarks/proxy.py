"""Latency that our proxy adds, beside LiteLLM's, against calling the same scripted model directly."""

import http.client
import json
import random
import statistics
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common import QUIET, environment, print_table, prose, scratch, spread
from otel_llm.demo.model import Answer, Http, ScriptedModel
from tests.support.chat import SSE, event
from tests.support.programs import BIN, free_port, serving

ROUNDS, CALLS, CHUNKS = 10, 40, 200
read_one = threading.Semaphore(0)


def script(request):
    def in_step():  # each chunk waits until the one before has been read, so that its whole way is timed
        yield event({"role": "assistant", "content": "a"})
        for _ in range(CHUNKS):
            assert read_one.acquire(timeout=30), "a chunk was held back"
            yield event({"content": prose(8)})
        yield event({}, "stop") + b"data: [DONE]\n\n"

    if request is None:  # LiteLLM asks for the list of models
        return Http(404)
    return Http(200, in_step(), SSE) if request.get("stream") else Answer(prose(200))


def post(connection, **fields):
    body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": prose(2000)}], **fields})
    headers = {"content-type": "application/json", "authorization": "Bearer sk-benchmark", "x-run-label": "benchmark"}
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, headers)
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return start, response


def microseconds(connection):
    """Per call, and per chunk: means, so that work done in the background counts too."""
    spent = 0
    for _ in range(CALLS):
        start, response = post(connection)
        response.read()
        spent += time.perf_counter() - start
    _, response = post(connection, stream=True)
    events = (line for line in response if line.startswith(b"data: "))
    next(events)
    start = time.perf_counter()
    for _ in range(CHUNKS):
        read_one.release()
        next(events)
    streaming = time.perf_counter() - start
    response.read()
    return 1e6 * spent / CALLS, 1e6 * streaming / CHUNKS


if __name__ == "__main__":
    litellm = environment("litellm", "litellm[proxy]").with_name("litellm")
    with ScriptedModel(script) as model, scratch() as name, ExitStack() as stack:
        folder, ports = Path(name), {"direct": model.server_port, "ours": free_port(), "LiteLLM": free_port()}
        route = {
            "model_name": "gpt-4o",
            "litellm_params": {"model": "openai/gpt-4o", "api_base": model.url, "api_key": "x"},
        }
        (folder / "litellm.yaml").write_text(
            json.dumps({"model_list": [route], "general_settings": {"master_key": "sk-benchmark"}})
        )
        commands = {
            "ours": [BIN / "otel-llm", "proxy", "--upstream", model.origin, "--listen", f"127.0.0.1:{ports['ours']}"],
            "LiteLLM": [
                litellm,
                "--config",
                folder / "litellm.yaml",
                "--host",
                "127.0.0.1",
                "--port",
                ports["LiteLLM"],
                "--telemetry",
                "False",
            ],
        }
        variables = QUIET | {"OTEL_LLM_STORE": str(folder / "store.db"), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        for side, command in commands.items():
            stack.enter_context(serving(command, ports[side], folder / f"{side}.log", 180, **variables))
        rounds = [
            {
                side: microseconds(http.client.HTTPConnection("127.0.0.1", ports[side]))
                for side in random.sample([*ports], 3)
            }
            for _ in range(ROUNDS + 2)
        ][2:]
    added = {side: [[r[side][n] - r["direct"][n] for r in rounds] for n in (0, 1)] for side in commands}
    ratios = [
        f"{statistics.median(theirs) / statistics.median(own):.1f}x"
        for own, theirs in zip(*added.values(), strict=True)
    ]
    rows = [*([side, *map(spread, figures)] for side, figures in added.items()), ["**ratio**", *ratios]]
    print_table("Latency added, in µs: median (middle half)", ["", "per call", "per chunk"], rows)
