"""The ways to switch on, the settings, and life under the application's own provider."""

import json
import sys

import pytest

import otel_llm
from tests.support.chat import ASK, ask, in_turn, texts
from tests.support.programs import BIN, cli, cli_json, execute, python

OWN_PROVIDER = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
import otel_llm
provider = TracerProvider(resource=Resource({"service.name": "own"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("app")
"""


@pytest.mark.parametrize("value", ["", "false"])
def test_switched_off_nothing_is_hooked(value):
    done = python(
        "import sys; print([m for m in sys.modules if 'otel_llm' in m or m == 'wrapt'])", OTEL_LLM_ENABLED=value
    )
    assert "wrapt" not in done.stdout and (value or done.stdout == "[]\n")


def test_the_variable_alone_records_to_a_private_store_and_says_where(model, tmp_path):
    done = python(ASK + "ask()", OTEL_LLM_ENABLED="1")
    (store,) = tmp_path.rglob("store.db")
    assert done.stderr == f"otel-llm: recording to {store}\n"
    assert store.stat().st_mode & 0o777 == 0o600
    assert texts(cli_json("saw", "last")["input"]) == ["Selam"]


def test_tracing_loads_no_library_that_sdks_look_for_and_sets_no_provider(model, receiver):
    program = """
import sys, otel_llm
before = set(sys.modules)
ask(); otel_llm.flush()
from opentelemetry import trace
added = set(sys.modules) - before
print({"httpx2", "pydantic", "requests", "genai_prices"} & added, type(trace.get_tracer_provider()).__name__)
"""
    assert python(ASK + program).stdout == "set() ProxyTracerProvider\n"
    assert receiver.named()[0]["otel_llm.call.cost_usd"] > 0


def test_twice_is_once_and_uninstrument_undoes_it(model, traced):
    otel_llm.instrument()
    ask(model, "seen")
    otel_llm.uninstrument()
    ask(model, "not seen")
    otel_llm.instrument()
    ask(model, "seen again")
    assert [texts(span["gen_ai.input.messages"]) for span in traced()] == [["seen"], ["seen again"]]


def test_opentelemetry_instrument_switches_it_on(model, receiver):
    command = (BIN / "opentelemetry-instrument", sys.executable, "-c", ASK + "ask()")
    execute(
        *command, OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf", OTEL_METRICS_EXPORTER="none", OTEL_LOGS_EXPORTER="none"
    )
    assert len(receiver.named("chat")) == 1


def test_settings_are_read_at_the_first_call_so_that_a_dotenv_counts(model):
    python(ASK + "os.environ['OTEL_LLM_RUN_LABEL'] = 'late'; ask()")
    assert cli_json("runs")[0]["label"] == "late"


@pytest.mark.parametrize(
    ("name", "value", "accepted"),
    [
        ("OTEL_LLM_MAX_CALLS", "1,000", "a whole number"),
        ("OTEL_LLM_MAX_COST", "nan", "US dollars"),
        ("OTEL_LLM_STORE_MAX", "2 gigs", "500MB"),
        ("OTEL_LLM_MESSAGE_FORMAT", "jsno", "structured, json"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318", "http://localhost:4318"),
    ],
)
def test_a_mistyped_setting_stops_a_command_but_not_an_application(model, name, value, accepted):
    (line,) = cli("runs", code=2, **{name: value}).stderr.splitlines()
    assert name in line and value in line and accepted in line
    done = python(ASK + "ask(); print(ask().status_code)", **{name: value})
    assert done.stdout == "200\n" and done.stderr.count(line) == 1


def test_a_mistyped_name_or_switch_is_pointed_out():
    assert "nearest is OTEL_LLM_MAX_ITER" in cli("runs", code=2, OTEL_LLM_MAXITER="4").stderr
    assert "OTEL_LLM_ENABLED='ture' is not valid" in python("pass", OTEL_LLM_ENABLED="ture").stderr


def test_a_disabled_sdk_is_honoured_and_explained(model, receiver):
    done = python(ASK + "ask()", OTEL_SDK_DISABLED="true")
    assert receiver.bodies == [] and "OTEL_SDK_DISABLED" in done.stderr


def test_under_the_application_s_provider_spans_nest_both_ways_and_shutdown_finds_them(model, receiver):
    model.script = in_turn(429, "ok", 500)
    program = """
trace.set_tracer_provider(provider)
with tracer.start_as_current_span("request"), otel_llm.run("job", max_calls=1), otel_llm.agent("a"):
    with tracer.start_as_current_span("step"):
        ask("GIZLI"); ask("GIZLI")
    ask("fails")
provider.shutdown()
os._exit(0)
"""
    python(ASK + OWN_PROVIDER + program)
    spans = receiver.named()
    names = {span.id: span.name for span in spans}
    assert sorted((span.name, names.get(span.parent)) for span in spans if span.parent) == [
        ("POST", "chat gpt-4o"),
        ("POST", "chat gpt-4o"),
        ("chat gpt-4o", "invoke_agent a"),
        ("chat gpt-4o", "step"),
        ("flag max_calls", "POST"),
        ("invoke_agent a", "invoke_workflow job"),
        ("invoke_workflow job", "request"),
        ("step", "invoke_agent a"),
    ]
    assert {(span.trace, span.resource["service.name"]) for span in spans} == {(spans[0].trace, "own")}
    assert receiver.named("invoke_workflow")[0]["otel_llm.run.calls"] == 2
    assert b"GIZLI" not in b"".join(receiver.bodies)


def test_a_provider_set_later_is_used_from_then_on_and_its_trace_is_a_run(model, receiver):
    program = """
ask("before"); otel_llm.flush()
trace.set_tracer_provider(provider)
for _ in range(2):
    with tracer.start_as_current_span("request"):
        ask("bir"); ask("iki")
"""
    python(ASK + OWN_PROVIDER + program, OTEL_LLM_MAX_CALLS="1")
    assert [span.resource["service.name"] for span in receiver.named("chat")] == ["python"] + ["own"] * 4
    assert [flag.trace for flag in receiver.named("flag")] == [request.trace for request in receiver.named("request")]


def test_our_bodies_never_make_the_application_s_batches_too_big(model, receiver):
    program = "trace.set_tracer_provider(provider)\nfor n in range(40): ask(f'{n} ' * 100_000)\nask('x ' * 3_000_000)"
    python(ASK + OWN_PROVIDER + program, OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT="true")
    spans = receiver.named("chat")
    assert len(spans) == 41 and max(map(len, receiver.bodies)) < 4 * 2**20
    assert "bytes cut]" in json.dumps(spans[-1]["gen_ai.input.messages"])
