"""The installed command: `demo`, `run`, `runs`, `show`, `saw` and `doctor`."""

import sys

import pytest

import otel_llm
from otel_llm.demo.model import Answer
from tests.support.chat import ASK, ask, in_turn, texts
from tests.support.programs import cli, cli_json, free_port


@pytest.fixture
def recorded(model):
    model.script = in_turn("ilk", 429, "ikinci", Answer("\x1b[2J[bold red]son\x9b"))
    otel_llm.instrument()
    with otel_llm.run("rapor", label="hafta-1", max_calls=2):
        with otel_llm.task("özet"), otel_llm.agent("Şikâyet analisti"):
            ask(model, "bir")
            otel_llm.tool("oku")(str)()
            ask(model, "iki")
            ask(model, "iki")
        with otel_llm.agent("[red]Yazar\x1b]0;x\x07"):
            ask(model, "üç \x1b[31m")
    otel_llm.uninstrument()
    return model.log


def test_runs_and_show_give_the_server_s_own_totals(recorded):
    (listed,) = cli_json("runs")
    expected = {"name": "rapor", "label": "hafta-1", "calls": 3, "attempts": 4, "flags": ["max_calls"]}
    expected["input_tokens"] = sum(served.input_tokens for served in recorded)
    assert {key: listed[key] for key in expected} == expected
    for name in ("last", "hafta-1", listed["id"][:6].upper()):
        shown = cli_json("show", name)
        assert {key: shown[key] for key in listed} == listed
    assert [(a["calls"], a["output_tokens"]) for a in shown["agents"]] == [
        (2, sum(served.output_tokens for served in recorded[:3])),
        (1, recorded[3].output_tokens),
    ]


def test_show_draws_agents_calls_retries_tools_and_flags(recorded):
    lines = cli("show").stdout.splitlines()
    starts = ["rapor", "├─ Şikâyet analisti", "│  ├─ call 1", "│  ├─ tool oku", "│  └─ call 2", "│     └─ attempt"]
    starts += ["└─ [red]Yazar", "   └─ call 1", "      └─ ⚑ max_calls"]
    assert [line[: len(start)] for line, start in zip(lines[2:], starts, strict=False)] == starts


def test_saw_finds_an_agent_whatever_its_case_and_accents(recorded):
    seen = cli_json("saw", "last", "--agent", "sikayet ANALISTI", "--call", "2")
    assert (seen["agent"], seen["task"], seen["iteration"]) == ("Şikâyet analisti", "özet", 2)
    assert (texts(seen["input"]), texts(seen["output"])) == (["iki"], ["ikinci"])


def test_stored_text_cannot_drive_the_terminal(recorded):
    printed = cli("saw", "--call", "3").stdout
    assert "\\x1b[2J[bold red]son\\x9b" in printed
    assert not set("\x1b\x07\x9b") & set(printed + cli("show").stdout + cli("saw", "--call", "3", "--json").stdout)


def test_what_is_not_there_gets_the_nearest_match(recorded):
    assert "'hafta-1'" in cli("show", "hafta1", code=1).stderr
    assert "'Şikâyet analisti'" in cli("saw", "--agent", "analist", code=1).stderr
    assert "made 3" in cli("saw", "--call", "9", code=1).stderr


def test_an_empty_store_says_how_to_record_a_run():
    assert cli_json("runs") == []
    assert "otel-llm run" in cli("show", "last", code=1).stderr


def test_a_run_without_bodies_says_so(model):
    cli("run", "--", sys.executable, "-c", ASK + "ask()", OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT="false")
    assert "without bodies" in cli("saw", code=1).stderr


def test_run_keeps_the_output_and_exit_code_and_adds_the_store_to_the_endpoint(model, receiver, tmp_path):
    (script := tmp_path / "job.py").write_text(ASK + "import sys; ask('1'); ask('2'); print(sys.argv[1:]); sys.exit(7)")
    done = cli("run", "--label", "L", "--max-calls", "1", "--", sys.executable, script, "--label", "--help", code=7)
    assert done.stdout == "['--label', '--help']\n"
    assert "2 calls" in done.stderr and "⚑ max_calls" in done.stderr
    (run,), (span,) = cli_json("runs"), receiver.named("invoke_workflow")
    assert (run["name"], run["label"], run["calls"], run["flags"]) == ("job", "L", 2, ["max_calls"])
    assert {call.parent for call in receiver.named("chat")} == {span.id}
    assert (span["otel_llm.run.calls"], len(receiver.named("flag"))) == (2, 1)


def test_a_server_s_calls_are_not_one_run(model):
    cli("run", "--server", "--max-calls", "1", "--", sys.executable, "-c", ASK + "ask('1'); ask('2')")
    assert [(run["calls"], run["flags"]) for run in cli_json("runs")] == [(2, [])]


def test_run_explains_bad_usage_and_silence():
    assert "OTEL_LLM_MAX_CALLS='many'" in cli("run", "--max-calls", "many", "--", "true", code=2).stderr
    assert "cannot run no-such-program" in cli("run", "--", "no-such-program", code=127).stderr
    assert "no LLM call was seen" in cli("run", "--", "true").stderr


def test_doctor_lists_hooks_and_tries_the_endpoint(receiver):
    report = cli("doctor").stdout
    assert "httpx2" in report and f"{receiver.url}/v1/traces answers" in report
    dead = cli(
        "doctor", code=1, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{free_port()}", OTEL_SDK_DISABLED="true"
    )
    assert "does not accept spans: Connection refused" in dead.stdout and "CREWAI_DISABLE_TELEMETRY" in dead.stdout
