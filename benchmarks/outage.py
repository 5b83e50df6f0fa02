"""An application's latency while its backend is out for a minute, and what arrives afterwards. SECONDS may be given."""

import os
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx

from benchmarks.common import print_table, prose
from tests.support.otlp import Receiver
from tests.support.programs import free_port

STATES = ("healthy", "down", "slow", "refusing")
_ANSWER = {"choices": [{"message": {"content": "Merhaba"}, "finish_reason": "stop"}]}


def application(seconds):
    """Up to 50 calls a second, of 8 KB. Prints each one's latency in ms, then exits when its stdin closes."""
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=_ANSWER)))
    end, latencies = time.monotonic() + seconds, []
    while time.monotonic() < end:
        body, start = {"model": "gpt-4o", "messages": [{"role": "user", "content": prose(8000)}]}, time.perf_counter()
        client.post("http://model.test/v1/chat/completions", json=body)
        latencies.append(1000 * (time.perf_counter() - start))
        time.sleep(0.02)
    print(*latencies, flush=True)
    sys.stdin.read()


def through(state, seconds):
    port, over = free_port(), threading.Event()
    environ = os.environ | {
        "OTEL_LLM_ENABLED": "true",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT": "true",
    }
    command = [sys.executable, "-m", "benchmarks.outage", str(seconds), "application"]
    with ExitStack() as stack:
        if state != "down":
            receiver = stack.enter_context(Receiver(port))
        if state in ("slow", "refusing"):
            receiver.answer = lambda: (200 if over.wait(None if state == "slow" else 0) else 503, {}, b"")
        with subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            latencies = list(map(float, process.stdout.readline().split()))
            over.set()
            if state == "down":
                receiver = stack.enter_context(Receiver(port))
        cuts = statistics.quantiles(latencies, n=100)
        return state, f"{cuts[49]:.2f}", f"{cuts[98]:.2f}", len(latencies), len({span.id for span in receiver.named()})


if __name__ == "__main__":
    seconds = int(sys.argv[1]) if sys.argv[1:] else 60
    if sys.argv[2:]:
        application(seconds)
    else:
        with ThreadPoolExecutor(len(STATES)) as pool:
            rows = list(pool.map(through, STATES, [seconds] * len(STATES)))
        print_table(f"A backend out for {seconds} s", ["backend", "median ms", "99th ms", "calls", "arrived"], rows)
