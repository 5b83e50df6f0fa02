"""One side's process. For each scenario named on stdin it times a round with tracing off and one with it on."""

import gc
import json
import random
import sys
import time
from contextlib import ExitStack
from itertools import count

import httpx2
import openai

from benchmarks import sides
from benchmarks.common import prose

CALLS = {"small": 400, "agent": 80, "all new": 40, "stream": 20}
RUN_LENGTH = 40
SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": prose(60)}},
    "required": ["query"],
}
TOOLS = [
    {"type": "function", "function": {"name": f"t{n}", "description": prose(120), "parameters": SCHEMA}}
    for n in range(8)
]
_marks = count()


def said(role, size):
    """The mark at its end is what the receiver looks for."""
    return {"role": role, "content": f"{prose(size)} M{next(_marks)}M"}


def history(length):
    return [said(("user", "assistant")[number % 2], 1500) for number in range(length)]


def reply(stream):
    number = next(_marks)
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": "gpt-4o-2024-08-06", "system_fingerprint": "fp_1"}
    usage = {"prompt_tokens": 1000 + number, "completion_tokens": 50 + number % 400, "total_tokens": 1050}
    if not stream:
        choice = {"index": 0, "message": {"role": "assistant", "content": prose(200)}, "finish_reason": "stop"}
        return [
            json.dumps(
                head | {"object": "chat.completion", "choices": [choice], "usage": usage}, ensure_ascii=False
            ).encode()
        ]
    deltas = [{"role": "assistant", "content": ""}, *({"content": prose(8)} for _ in range(497))]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}, {"choices": [], "usage": usage}]
    head["object"] = "chat.completion.chunk"
    events = (json.dumps(head | chunk, ensure_ascii=False, separators=(",", ":")) for chunk in chunks)
    return [f"data: {event}\n\n".encode() for event in (*events, "[DONE]")]


def work(scenario):
    """Requests and the replies to them, made before the clock starts."""
    fixed = history(38) if scenario == "agent" else [said("system", 80)]
    for _ in range(CALLS[scenario]):
        if scenario in ("agent", "all new"):
            messages = fixed + history(2) if scenario == "agent" else history(40)
            yield {"messages": messages, "tools": TOOLS}, reply(False)
        else:
            options = {"stream": True, "stream_options": {"include_usage": True}} if scenario == "stream" else {}
            yield {"messages": [*fixed, said("user", 120)], **options}, reply(scenario == "stream")


class Model(httpx2.BaseTransport):
    chunks = ()

    def handle_request(self, request):
        kind = "text/event-stream" if len(self.chunks) > 1 else "application/json"
        return httpx2.Response(200, headers={"content-type": kind}, content=iter(self.chunks))


def timed(calls, flush, scopes):
    gc.collect()
    process, thread = time.process_time(), time.thread_time()
    for start in range(0, len(calls), RUN_LENGTH):
        with ExitStack() as stack:
            for scope in scopes():
                stack.enter_context(scope)
            for request, model.chunks in calls[start : start + RUN_LENGTH]:
                answer = client.chat.completions.create(model="gpt-4o", **request)
                for _ in answer if "stream" in request else ():
                    pass
    thread = time.thread_time() - thread
    flush()
    return [1e6 * seconds / len(calls) for seconds in (time.process_time() - process, thread)]


def in_a_run():
    import otel_llm

    return otel_llm.run("job"), otel_llm.agent("writer")


model = Model()
client = openai.OpenAI(api_key="benchmark-key-0001", http_client=httpx2.Client(transport=model))

if __name__ == "__main__":
    on, off, flush = sides.start(sys.argv[1].partition(" ")[0], client)
    scopes = in_a_run if "run" in sys.argv[1] else tuple
    for scenario in CALLS:
        timed(list(work(scenario))[:5], flush, scopes)
    off()
    print("ready", flush=True)
    for line in sys.stdin:
        calls, times = list(work(line.strip())), {}
        for traced in random.sample([False, True], 2):
            if traced:
                on()
            times[traced] = timed(calls, flush, scopes) if traced else timed(calls, tuple, tuple)
            if traced:
                off()
        marks = list({message["content"].rpartition(" ")[2] for request, _ in calls for message in request["messages"]})
        added = [with_it - without for with_it, without in zip(times[True], times[False], strict=True)]
        print(json.dumps({"added": added, "marks": marks}), flush=True)
