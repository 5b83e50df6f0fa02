"""Exactly what an agent saw and answered in one call."""

from typing import Any

from otel_llm import attributes as A
from otel_llm.analysis.records import NotFound, Run, Store, StoredSpan, nearest
from otel_llm.folding import fold

NO_BODIES = (
    "this run was recorded without bodies (OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT), so its text is not in the store"
)


def saw(store: Store, run: Run, agent: str | None, number: int) -> dict[str, Any]:
    """With no `agent`, `number` counts all of the run's calls."""
    calls = [span for span in store.spans(run) if span.is_turn]
    if agent is not None:
        agent = _agent_named(agent, calls)
        calls = [call for call in calls if call.agent == agent]
    if not 1 <= number <= len(calls):
        raise NotFound(f"there is no call {number}: {agent or 'the run'} made {len(calls)} in run {run.id[:8]}")
    call = calls[number - 1]
    if not call.bodies:
        raise NotFound(NO_BODIES)
    return {
        "agent": call.agent,
        "task": call.attributes.get(A.TASK_NAME),
        "iteration": call.attributes.get(A.ITERATION),
        "call": number,
        "calls": len(calls),
        "model": call.attributes.get(A.REQUEST_MODEL),
        "input_tokens": call.attributes.get(A.INPUT_TOKENS),
        "output_tokens": call.attributes.get(A.OUTPUT_TOKENS),
        "input": input_of(store, call),
        "tools": store.body(call, A.TOOL_DEFINITIONS) or [],
        "output": store.body(call, A.OUTPUT_MESSAGES) or [],
        "error": store.body(call, A.ERROR_TEXT) or call.attributes.get(A.ERROR_TYPE),
    }


def input_of(store: Store, call: StoredSpan) -> list[dict[str, Any]]:
    """The messages, led by the instructions where the API takes those apart."""
    instructions = store.body(call, A.SYSTEM_INSTRUCTIONS)
    messages: list[dict[str, Any]] = store.body(call, A.INPUT_MESSAGES) or []
    return [{"role": "system", "parts": instructions}, *messages] if instructions else messages


def _agent_named(wanted: str, calls: list[StoredSpan]) -> str:
    agents = list(dict.fromkeys(call.agent for call in calls if call.agent))
    if wanted in agents:
        return wanted
    if len(alike := [agent for agent in agents if fold(agent) == fold(wanted.strip())]) == 1:
        return alike[0]
    hint = f"the nearest are {nearest(wanted, agents)}" if agents else "its calls have no agent, so leave out --agent"
    raise NotFound(f"this run has no agent {wanted!r}; {hint}")
