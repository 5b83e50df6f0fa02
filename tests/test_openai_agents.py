"""The real OpenAI Agents SDK against the scripted model."""

import asyncio

import openai
import pytest
from agents import Agent, MaxTurnsExceeded, OpenAIChatCompletionsModel, Runner, function_tool

from otel_llm.demo.model import Answer, calls_tool, text_of
from tests.support.chat import rules
from tests.support.contract import Contract, ara, searches, served_by_agent, spent_by_agent


def agent(role, tools=(ara,), **options):
    model = OpenAIChatCompletionsModel("gpt-4o", openai.AsyncOpenAI())
    return Agent(role, instructions=f"You are {role}.", tools=list(map(function_tool, tools)), model=model, **options)


class TestOpenAIAgents(Contract):
    framework = "openai_agents"

    def run(self, role, tools=(ara,), limit=None):
        asyncio.run(Runner.run(agent(role, tools), "İncele", max_turns=limit or 10))

    async def run_async(self, role, tools=(ara,)):
        await Runner.run(agent(role, tools), "İncele")


def test_a_handoff_stays_in_the_run_and_task(model, traced):
    def script(request):
        return calls_tool("transfer_to_uzman") if "kabul" in text_of(request["messages"][0]) else Answer("Bitti")

    model.script = script
    asyncio.run(Runner.run(agent("kabul", (), handoffs=[agent("uzman", ())]), "İncele"))
    (run,), calls = traced("invoke_workflow"), traced("chat")
    assert spent_by_agent(calls) == served_by_agent(model.log) and len(calls) == 2
    assert {(span.parent, span["otel_llm.task.name"]) for span in traced("invoke_agent")} == {(run.id, "task-1")}


def test_a_streamed_run_is_followed_to_its_limit(model, traced):
    async def stream():
        async for _ in Runner.run_streamed(agent("uzman"), "İncele", max_turns=2).stream_events():
            pass

    model.script = searches(99)
    with pytest.raises(MaxTurnsExceeded):
        asyncio.run(stream())
    assert [(call["otel_llm.iteration"], call["otel_llm.max_iter"]) for call in traced("chat")] == [(1, 2), (2, 2)]
    assert rules(traced("flag")) == ["max_iter"]
