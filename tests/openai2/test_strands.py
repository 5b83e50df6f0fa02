"""Real Strands against the scripted model."""

import pytest
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.multiagent import GraphBuilder, Swarm

from otel_llm.demo.model import Answer, calls_tool, text_of
from tests.support.chat import rules
from tests.support.contract import Contract, ara, searches, served_by_agent, spent_by_agent
from tests.support.programs import ROOT, python
from tests.test_foreign_spans import assert_counts_equal_the_log
from tests.test_switching_on import OWN_PROVIDER


def agent(role, tools=()):
    options = {"system_prompt": f"You are {role}.", "tools": list(map(tool, tools)), "callback_handler": None}
    return Agent(OpenAIModel(model_id="gpt-4o"), name=role, **options)


class TestStrands(Contract):
    framework = "strands"

    def run(self, role, tools=(ara,), limit=None):
        agent(role, tools)("İncele", limits={"turns": limit} if limit else None)

    async def run_async(self, role, tools=(ara,)):
        await agent(role, tools).invoke_async("İncele")


def test_an_agent_inside_a_tool_belongs_to_that_tool(model, traced):
    def ara(konu: str) -> str:
        """Bir uzmana sorar."""
        return str(agent("danışman")(konu))

    model.script = searches(1)
    agent("uzman", [ara])("İncele")
    assert traced("invoke_agent danışman")[0].parent == traced("execute_tool")[0].id
    assert spent_by_agent(traced("chat")) == served_by_agent(model.log) and len(traced("invoke_workflow")) == 1


def test_a_graph_is_one_run(model, traced):
    builder = GraphBuilder()
    for role in ("okur", "yazar", "denetçi"):
        builder.add_node(agent(role), role)
    builder.add_edge("okur", "yazar")
    builder.add_edge("okur", "denetçi")
    builder.set_max_node_executions(3).build()("İncele")
    (run,) = traced("invoke_workflow")
    assert spent_by_agent(traced("chat")) == served_by_agent(model.log)
    assert (run["otel_llm.run.calls"], run["otel_llm.run.flags"]) == (3, [])


@pytest.mark.parametrize(("handing_off", "expected"), [(["ping"], []), (["ping", "pong"], ["max_iter"])])
def test_a_swarm_is_one_run_and_is_flagged_when_it_runs_out_of_handoffs(model, traced, handing_off, expected):
    def script(request):
        role = "ping" if "You are ping" in text_of(request["messages"][0]) else "pong"
        if role in handing_off and request["messages"][-1]["role"] != "tool":
            return calls_tool("handoff_to_agent", agent_name={"ping": "pong", "pong": "ping"}[role], message="Sende")
        return Answer("Bitti")

    model.script = script
    Swarm([agent("ping"), agent("pong")], max_handoffs=2, id="sürü")("İncele")
    assert spent_by_agent(traced("chat")) == served_by_agent(model.log)
    assert {span["otel_llm.run.name"] for span in traced()} == {"sürü"} and rules(traced("flag")) == expected


@pytest.mark.parametrize("ours", [False, True])
def test_the_processor_counts_strands_own_spans_once(serve, receiver, model, ours):
    processor, model.script = serve("--max-iter", "2"), searches(2)
    program = f"from {__name__} import TestStrands\ntrace.set_tracer_provider(provider)\nTestStrands().run('uzman')"
    python(OWN_PROVIDER + program, cwd=ROOT, OTEL_LLM_ENABLED=str(ours), OTEL_EXPORTER_OTLP_ENDPOINT=processor.url)
    assert_counts_equal_the_log(processor, model)
    assert (processor.metric("calls_total", agent="uzman"), rules(receiver.named("flag"))) == (3, ["max_iter"])
