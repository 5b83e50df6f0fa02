"""Budgets and retry storms, flagged while the run is live."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Event

import pytest

import otel_llm
from otel_llm.demo.model import Answer, Http
from tests.support.chat import ask, in_turn, rules
from tests.support.programs import eventually


def test_a_flag_is_raised_once_and_before_the_run_ends(model, traced, receiver, said):
    with otel_llm.run("job", max_calls=2):
        for number in range(2):
            ask(model, f"{number}")
        assert traced("flag") == []
        for number in range(2, 5):
            ask(model, f"{number}")
        eventually(lambda: receiver.named("flag"))
    (flag,), (run,) = traced("flag"), traced("invoke_workflow")
    assert (flag.name, flag["otel_llm.flag.limit"], flag["otel_llm.flag.observed"]) == ("flag max_calls", 2, 3)
    assert (flag.trace, run["otel_llm.run.flags"]) == (run.trace, ["max_calls"])
    assert said() == [f"otel-llm: flag max_calls in run job ({run.trace[:8]}): the run made call 3 with max_calls 2"]


@pytest.mark.parametrize(("rule", "limit"), [("max_iter", "2"), ("max_tokens", "40"), ("max_cost", "0.00016")])
def test_each_budget_has_a_variable_and_reaching_it_is_not_passing_it(model, traced, monkeypatch, rule, limit):
    monkeypatch.setenv(f"OTEL_LLM_{rule.upper()}", limit)
    with otel_llm.run("job"), otel_llm.agent("yazar"):
        ask(model, "bir")
        ask(model, "iki")
        assert traced("flag") == []
        ask(model, "üç" * 40)
    assert rules(traced("flag")) == [rule]


def test_max_iter_is_raised_for_each_agent(model, traced):
    with otel_llm.run("job"):
        for role in ("a", "b", "a"):
            with otel_llm.agent(role, max_iter=1):
                ask(model, "bir")
                ask(model, "iki")
    assert [flag["otel_llm.agent.role"] for flag in traced("flag max_iter")] == ["a", "b"]


def test_calls_outside_a_run_have_no_run_budget(model, traced, monkeypatch):
    monkeypatch.setenv("OTEL_LLM_MAX_CALLS", "1")
    for number in range(3):
        ask(model, f"{number}")
    assert (len(traced("chat")), traced("flag")) == (3, [])


def test_attempts_that_keep_failing_are_a_retry_storm_before_their_call_has_ended(model, traced):
    model.script = in_turn(503)
    with otel_llm.run("job"):
        for _ in range(4):
            ask(model)
        assert traced("flag") == []
        ask(model)
        assert (rules(traced("flag")), traced("chat")) == (["retry_storm"], [])


def test_refusals_that_outrun_the_answers_of_a_wide_batch_are_no_storm(model, traced):
    refused, release = set(), Event()

    def script(request):
        item = int(request["messages"][0]["content"])
        if item < 0 and item not in refused:
            refused.add(item)
            return Http(429)
        release.wait(10)
        return Answer("ok")

    model.script = script
    with otel_llm.run("batch"), ThreadPoolExecutor(30) as pool:
        for item in range(30):
            pool.submit(copy_context().run, ask, model, f"{item}")
        eventually(lambda: len(model.log) == 30)
        for item in range(-6, 0):
            ask(model, f"{item}")
        release.set()
        for item in range(-6, 0):
            ask(model, f"{item}")
    (run,) = traced("invoke_workflow")
    assert (run["otel_llm.run.calls"], run["otel_llm.run.attempts"], traced("flag")) == (36, 42, [])


def test_rules_count_what_the_sampler_drops_and_flags_are_always_sent(model, traced, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    with otel_llm.run("job", max_calls=1):
        ask(model, "bir")
        ask(model, "iki")
    assert [span.name for span in traced()] == ["flag max_calls"]
