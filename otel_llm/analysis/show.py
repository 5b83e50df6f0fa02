"""A run as a tree, and who spent what."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from otel_llm import attributes as A
from otel_llm.analysis.records import Run, Store, StoredSpan

Json = dict[str, Any]

_DETAILS = {
    "agent": A.AGENT_ROLE,
    "task": A.TASK_NAME,
    "iteration": A.ITERATION,
    "max_iter": A.MAX_ITER,
    "model": A.REQUEST_MODEL,
    "input_tokens": A.INPUT_TOKENS,
    "output_tokens": A.OUTPUT_TOKENS,
    "cached_tokens": A.CACHE_READ_TOKENS,
    "cost_usd": A.COST,
    "attempts": A.ATTEMPTS,
    "repeat_reason": A.REPEAT_REASON,
    "incomplete": A.INCOMPLETE,
    "error": A.ERROR_TYPE,
    "tool": A.TOOL_NAME,
    "rule": A.FLAG_RULE,
    "message": A.FLAG_MESSAGE,
}


def show(store: Store, run: Run) -> Json:
    spans = store.spans(run)
    calls = [span for span in spans if span.kind in ("call", "usage")]
    return run.summary() | {
        "agents": _spending(calls, "agent"),
        "tasks": _spending(calls, "agent", "task"),
        "flag_messages": flag_messages(spans),
        "tree": _tree(store, spans, run),
    }


def flag_messages(spans: Iterable[StoredSpan]) -> list[Json]:
    return [_details(span, ("rule", "agent", "message")) for span in spans if span.kind == "flag"]


def call_numbers(spans: Iterable[StoredSpan]) -> dict[str, int]:
    """By span id, each call's place among its agent's calls in the run: the N of `saw --call N`."""
    counts: Counter[str | None] = Counter()
    numbers = {}
    for span in spans:
        if span.is_turn:
            counts[span.agent] += 1
            numbers[span.id] = counts[span.agent]
    return numbers


def _details(span: StoredSpan, names: Iterable[str]) -> Json:
    return {name: span.attributes.get(_DETAILS[name]) for name in names}


def _spending(calls: list[StoredSpan], *by: str) -> list[Json]:
    groups: dict[tuple[Any, ...], list[StoredSpan]] = defaultdict(list)
    for call in calls:
        groups[tuple(_details(call, by).values())].append(call)
    return [
        dict(zip(by, key, strict=True))
        | {
            "calls": sum(call.is_turn for call in group),
            "attempts": _total(group, A.ATTEMPTS),
            "input_tokens": _total(group, A.INPUT_TOKENS),
            "output_tokens": _total(group, A.OUTPUT_TOKENS),
            "cost_usd": _total(group, A.COST),
        }
        for key, group in groups.items()
    ]


def _total(calls: list[StoredSpan], attribute: str) -> float | None:
    known = [call.attributes[attribute] for call in calls if attribute in call.attributes]
    return round(sum(known), 9) if known else None


def _tree(store: Store, spans: list[StoredSpan], run: Run) -> list[Json]:
    """Every span in reading order, each with its depth. A span whose parent is not ours hangs beneath the run's."""
    numbers, known = call_numbers(spans), {span.id for span in spans}
    top = next((span.id for span in spans if span.kind == "run"), None)
    children: dict[str | None, list[StoredSpan]] = defaultdict(list)
    for span in spans:
        children[None if span.id == top else span.parent_id if span.parent_id in known else top].append(span)
    nodes = []
    stack = [(span, 0) for span in reversed(children[None])]
    while stack:
        span, depth = stack.pop()
        node = {"id": span.id, "kind": span.kind, "name": span.name, "depth": depth, "call": numbers.get(span.id)}
        node["offset"] = (span.start_ns - run.start_ns) / 1e9
        node["seconds"] = (span.end_ns - span.start_ns) / 1e9 if span.end_ns else None
        node |= {name: value for name, value in _details(span, _DETAILS).items() if value is not None}
        if A.ERROR_TEXT in span.bodies:
            node["error_text"] = store.body(span, A.ERROR_TEXT)
        nodes.append(node)
        stack += [(child, depth + 1) for child in reversed(children.pop(span.id, []))]
    return nodes
