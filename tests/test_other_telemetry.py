"""Living beside the application's metrics, its HTTP tracing, and SDKs that report calls themselves."""

import asyncio
import json
import sys

import httpx
import httpx2
import pytest
from opentelemetry import baggage, context

import otel_llm
from otel_llm.demo.model import Answer, Http
from tests.support.chat import ASK, ask
from tests.support.programs import cli, cli_json, python
from tests.test_switching_on import OWN_PROVIDER


def test_client_metrics_reach_the_application_s_meter_provider(model):
    program = """
import json
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
metrics.set_meter_provider(provider := MeterProvider([reader := InMemoryMetricReader()]))
ask("bir"); ask("iki")
provider.force_flush()
(scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
print(json.dumps({metric.name: json.loads(metric.data.data_points[0].to_json()) for metric in scope.metrics}))
"""
    points = json.loads(python(ASK + program).stdout)
    assert points["gen_ai.client.inference.duration"]["count"] == 2
    used = points["gen_ai.client.inference.usage.input_tokens"]
    assert used["value"] == sum(served.input_tokens for served in model.log)
    assert used["attributes"]["gen_ai.request.model"] == "gpt-4o"


@pytest.mark.parametrize("module", [httpx, httpx2])
def test_a_tool_s_requests_appear_under_it_with_no_header_added_and_no_query(
    model, traced, receiver, monkeypatch, module
):
    monkeypatch.setenv("OTEL_LLM_HTTP_SPANS", "true")
    model.script = lambda request: Answer("ok") if request else Http(404)
    url = f"{model.origin}/news?musteri=GIZLI"

    async def fetch():
        async with module.AsyncClient() as client:
            return await client.get(url)

    module.get(url)
    token = context.attach(baggage.set_baggage("input", "GIZLI"))
    with otel_llm.run("job"), otel_llm.tool("news"):
        assert module.get(url).status_code == asyncio.run(fetch()).status_code == 404
        ask(model)
    context.detach(token)
    assert [(served.path, served.headers) for served in model.log[1:3]] == [
        (model.log[0].path, model.log[0].headers)
    ] * 2
    (tool,) = traced("execute_tool")
    assert [(span.parent, span["error.type"], span["http.url"]) for span in traced("GET")] == [
        (tool.id, "404", f"{model.origin}/news?REDACTED")
    ] * 2
    assert traced("POST") == [] and b"GIZLI" not in b"".join(receiver.bodies)


def test_a_call_that_the_sdk_also_reports_counts_once_and_in_the_command_s_run(model, receiver):
    content = {"role": "assistant", "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}
    reply = {"type": "message", "id": "m", "model": "m", **content, "usage": {"input_tokens": 10, "output_tokens": 1}}
    model.script = lambda request: Http(200, [json.dumps(reply).encode()])
    program = f"""
import anthropic
trace.set_tracer_provider(provider)
client = anthropic.Anthropic(base_url={model.origin!r}, api_key="dummy")
for text in "ab":
    client.messages.create(model="m", max_tokens=9, messages=[{{"role": "user", "content": text}}])
"""
    cli("run", "--", sys.executable, "-c", OWN_PROVIDER + program)
    assert len([span for span in receiver.named() if "gen_ai.usage.input_tokens" in span]) == 4
    assert [(run["calls"], run["input_tokens"]) for run in cli_json("runs")] == [(2, 20)]
