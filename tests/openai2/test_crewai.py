"""Real CrewAI against the scripted model."""

import pytest
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

from otel_llm.demo.model import Answer, calls_tool, text_of, tool_results
from tests.support.chat import in_turn, rules


@tool
def ara(konu: str) -> str:
    """Arşivde arar."""
    return f"{konu} bulunamadı"


def agent(role="Uyum uzmani", **options):
    options.setdefault("llm", LLM(model="gpt-4o"))
    return Agent(role=role, goal="Riski bul", backstory="Deneyimli", **options)


def task(assignee, description="İncele", **options):
    return Task(description=description, expected_output="Kısa yanıt", agent=assignee, **options)


def crew(*tasks, **options):
    return Crew(agents=list({id(t.agent): t.agent for t in tasks}.values()), tasks=list(tasks), **options)


def searches(times):
    """Searches for something new `times` times, or until CrewAI takes its tools away."""

    def script(request):
        done = len(tool_results(request))
        return calls_tool("ara", konu=f"konu {done}") if request.get("tools") and done < times else Answer("Bitti")

    return script


def test_a_crew_that_loops_at_max_iter_4_shows_five_iterations_and_one_flag(model, traced):
    model.script = searches(99)
    crew(task(agent(tools=[ara], max_iter=4))).kickoff()
    calls, (flag,) = traced("chat"), traced("flag")
    assert [call["otel_llm.iteration"] for call in calls] == [1, 2, 3, 4, 5] and len(model.log) == 5
    assert {(call["otel_llm.max_iter"], call["otel_llm.framework"]) for call in calls} == {(4, "crewai")}
    assert calls[-1]["otel_llm.call.repeat_reason"] == "forced_answer"
    assert (flag.name, flag["otel_llm.flag.limit"], flag["otel_llm.flag.observed"]) == ("flag max_iter", 4, 5)
    assert flag["otel_llm.flag.message"] == "Uyum uzmani made call 5 with max_iter 4; CrewAI forced an answer"


def test_finishing_on_the_last_allowed_call_is_no_fault(model, traced):
    model.script = searches(3)
    crew(task(agent(tools=[ara], max_iter=4))).kickoff()
    assert (len(traced("chat")), traced("flag")) == (4, [])
    assert [(t["gen_ai.tool.call.arguments"], t["gen_ai.tool.call.result"]) for t in traced("execute_tool ara")] == [
        ({"konu": f"konu {n}"}, f"konu {n} bulunamadı") for n in range(3)
    ]


def test_names_hold_no_user_input(model, traced):
    expert = agent("{musteri} uzmanı\n")
    crew(task(expert, "{musteri} dosyası"), task(expert, name="rapor")).kickoff(inputs={"musteri": "Ayşe"})
    assert "Ayşe" in text_of(model.log[0].request["messages"][0])
    assert [(call["otel_llm.agent.role"], call["otel_llm.task.name"]) for call in traced("chat")] == [
        ("{musteri} uzmanı", "task-1"),
        ("{musteri} uzmanı", "rapor"),
    ]


def test_a_permanent_500_is_one_call_and_a_retry_storm(model, traced):
    model.script = in_turn(500)
    with pytest.raises(Exception, match="500"):
        crew(task(agent())).kickoff()
    (call,) = traced("chat")
    assert call["otel_llm.call.attempts"] == len(model.log) == len(traced("POST"))
    assert rules(traced("flag")) == ["retry_storm"]
