"""The local store."""

import subprocess
import sys

import apsw
import pytest

import otel_llm
from tests.support.chat import ASK, ask, texts
from tests.support.programs import cli, cli_json, python


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_LLM_STORE", str(path := tmp_path / "store.db"))
    otel_llm.instrument()
    return path


def query(path, sql):
    db = apsw.Connection(str(path))
    try:
        return db.execute(sql).get
    finally:
        db.close()


def test_each_distinct_message_is_stored_once(model, store):
    history = []
    for number in range(10):
        history.append({"role": "user", "content": f"ileti {number}"})
        ask(model, messages=history)
    otel_llm.flush()
    assert query(store, "SELECT count(*) FROM content WHERE json LIKE '%ileti%'") == 10
    assert texts(cli_json("saw", "--call", "10")["input"]) == [message["content"] for message in history]


def test_a_live_run_can_be_read(model, store):
    with otel_llm.run("job"), otel_llm.agent("a"):
        ask(model)
        otel_llm.flush()
        live = cli_json("show", "last")
    otel_llm.flush()
    assert (live["state"], live["calls"], [node["kind"] for node in live["tree"]]) == (
        "unfinished",
        1,
        ["run", "agent", "call"],
    )
    assert cli_json("show", "last")["state"] == "finished"


def test_several_processes_create_and_write_one_store(model, store, monkeypatch):
    monkeypatch.setenv("OTEL_LLM_ENABLED", "true")
    program = ASK + "import otel_llm\nwith otel_llm.run('job'):\n for n in range(10): ask(str(n)); otel_llm.flush()"
    writers = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(4)]
    assert [writer.wait(120) for writer in writers] == [0] * 4
    assert [run["calls"] for run in cli_json("runs")] == [10] * 4


def test_past_its_limit_the_store_drops_new_bodies_and_keeps_the_rest(model, store, monkeypatch, said):
    monkeypatch.setenv("OTEL_LLM_STORE_MAX", "1 MB")
    for number in range(3):
        ask(model, f"{number} " * 300_000)
    otel_llm.uninstrument()
    assert cli_json("runs")[0]["calls"] == 3
    assert texts(cli_json("saw", "--call", "1")["input"]) == ["0 " * 300_000]
    assert "not kept" in texts(cli_json("saw", "--call", "3")["input"])[0]
    assert "OTEL_LLM_STORE_MAX" in said()[1] and "bodies not stored: 2" in said()[-1]


def test_a_full_disk_costs_one_warning_and_nothing_already_stored(model, store):
    python(ASK + "ask('kept')")
    program = """
import resource, otel_llm
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
for n in range(3):
    print(ask(f"{n} " * 500_000).status_code); otel_llm.flush()
"""
    done = python(ASK + program)
    assert done.stdout == "200\n" * 3 and done.stderr.count("the disk is full") == 1
    assert query(store, "PRAGMA integrity_check") == "ok"
    assert texts(cli_json("saw")["input"]) == ["kept"]


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        (lambda path: path.write_text("my notes\n" * 100), "not an otel-llm store"),
        (lambda path: query(path, "CREATE TABLE mine (x)"), "another program's database"),
        (lambda path: (python(ASK + "ask()"), query(path, "PRAGMA user_version = 99")), "a newer otel-llm"),
    ],
)
def test_a_file_that_we_cannot_use_is_explained_and_left_alone(model, store, prepare, cause):
    prepare(store)
    before = store.read_bytes()
    assert cause in python(ASK + "ask()").stderr
    assert cause in cli("runs", code=1).stderr
    assert store.read_bytes() == before
