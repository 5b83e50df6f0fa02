"""The rules. Each looks at the span that has just ended, and at the run's totals including it."""

from collections.abc import Callable
from typing import NamedTuple

from otel_llm import attributes as A
from otel_llm.budgets.limits import Limits
from otel_llm.budgets.totals import Totals
from otel_llm.spans import Kind, Span


class Finding(NamedTuple):
    limit: float
    observed: float
    message: str


class Rule(NamedTuple):
    check: Callable[[Span, Totals, Limits], Finding | None]
    kinds: tuple[Kind, ...]
    per_agent: bool = False  # raised once per run and agent, not once per run

    @property
    def name(self) -> str:
        return self.check.__name__


def max_iter(span: Span, totals: Totals, limits: Limits) -> Finding | None:
    attributes = span.attributes
    own_limit = attributes.get(A.MAX_ITER)
    if how := attributes.get(A.CUT_OFF):
        limit, observed = own_limit or 0, attributes.get(A.CUT_OFF_AT, 0)
        if span.kind in ("call", "attempt"):
            return Finding(limit, observed, f"{_who(span)} made call {observed} with max_iter {limit}; {how}")
        return Finding(limit or observed, observed, f"{_who(span)} was cut off: {how}")
    limit = own_limit if attributes.get(A.MAX_ITER_SOURCE) == "user" else limits.max_iter
    if limit and (iteration := attributes.get(A.ITERATION, 0)) > limit:
        return Finding(limit, iteration, f"{_who(span)} made call {iteration} with max_iter {limit}")
    if not limit and not own_limit and (turns := attributes.get(A.TOOL_TURNS, 0)) >= limits.max_tool_turns:
        return Finding(
            limits.max_tool_turns, turns, f"{_who(span)} has called tools {turns} turns in a row with no answer"
        )
    return None


def max_calls(span: Span, totals: Totals, limits: Limits) -> Finding | None:
    if (limit := limits.max_calls) and totals.calls > limit:
        return Finding(limit, totals.calls, f"the run made call {totals.calls:,} with max_calls {limit:,}")
    return None


def max_tokens(span: Span, totals: Totals, limits: Limits) -> Finding | None:
    if (limit := limits.max_tokens) and totals.tokens > limit:
        return Finding(limit, totals.tokens, f"the run has used {totals.tokens:,} tokens with max_tokens {limit:,}")
    return None


def max_cost(span: Span, totals: Totals, limits: Limits) -> Finding | None:
    if (limit := limits.max_cost) and totals.cost and totals.cost > limit:
        return Finding(limit, totals.cost, f"the run has cost ${totals.cost:.4g} with max_cost ${limit:g}")
    return None


def retry_storm(span: Span, totals: Totals, limits: Limits) -> Finding | None:
    if error := span.attributes.get(A.ERROR_TYPE):
        attempts, failures = totals.last_minute(span.end_ns)
        # Refusals come back at once and answers slowly, so a wide batch shows its few failures first.
        attempts += span.attributes.get(A.IN_FLIGHT, 0)
        if failures >= limits.retry_failures and 2 * failures >= attempts:
            message = f"{failures} of {attempts} attempts failed within a minute, the latest with {error}"
            return Finding(limits.retry_failures, failures, message)
    return None


def _who(span: Span) -> str:
    return str(span.attributes.get(A.AGENT_NAME) or "a conversation")


RULES = (
    Rule(max_iter, ("call", "attempt", "agent", "workflow", "run"), per_agent=True),
    Rule(max_calls, ("call", "attempt")),
    Rule(max_tokens, ("call",)),
    Rule(max_cost, ("call",)),
    Rule(retry_storm, ("call", "attempt")),
)
