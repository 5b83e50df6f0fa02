"""Applying the rules to one run's spans, and raising each flag once."""

from collections import deque
from collections.abc import Container
from typing import get_args

from xxhash import xxh3_64_intdigest

from otel_llm import attributes as A
from otel_llm.budgets.baseline import PastRun
from otel_llm.budgets.limits import LimitsOf
from otel_llm.budgets.rules import RULES, Finding
from otel_llm.budgets.totals import Totals
from otel_llm.spans import Attributes, Kind, Span

_RULES_FOR = {kind: [rule for rule in RULES if kind in rule.kinds] for kind in get_args(Kind)}
_INHERITED = (A.RUN_ID, A.RUN_NAME, A.RUN_LABEL, A.FRAMEWORK, A.AGENT_NAME, A.AGENT_ROLE, A.TASK_NAME)
_MAX_FLAGS = 1000
_HOUR_NS = 3600 * 10**9


def flag_id(run_id: str, rule: str, agent: str) -> int:
    """The same whoever raises the flag."""
    return xxh3_64_intdigest(f"{run_id}\0{rule}\0{agent}".encode()) or 1


class Judge:
    def __init__(
        self,
        run_id: str | None,
        limits_of: LimitsOf,
        past: deque[PastRun] | None = None,
        only: Container[str] | None = None,
    ) -> None:
        """With no `run_id` it judges a process's calls outside any run, where a flag may be raised again each hour.

        `past` is the job's history, which this run joins if it ends healthy. `only` names the rules to apply.
        """
        self.totals = Totals(past or ())
        self._past = past
        self._only = only
        self.limits_of = limits_of
        self.raised: dict[int, str] = {}  # flag's span id to rule
        self._run_id = run_id

    def observe(self, span: Span) -> list[Span]:
        """The flags that this span raises."""
        if span.kind in ("call", "attempt", "tool"):
            self.totals.add(span)
        agent = span.attributes.get(A.AGENT_ROLE)
        limits = self.limits_of(agent)
        flags = []
        for rule in _RULES_FOR[span.kind]:
            if (finding := rule.check(span, self.totals, limits)) and (not self._only or rule.name in self._only):
                flags += self.flag(rule.name, (agent or "") if rule.per_agent else "", finding, span)
        if span.kind == "run" and self._past is not None and self.totals.calls:
            self._join_history(span, self._past)
        return flags

    def _join_history(self, run: Span, past: deque[PastRun]) -> None:
        if not self.raised and A.ERROR_TYPE not in run.attributes:
            past.append(PastRun(self.totals.calls, self.totals.tokens, frozenset(self.totals.agents)))

    def flag(self, rule: str, agent: str, finding: Finding, cause: Span) -> list[Span]:
        """The flag's span, as a child of its cause, unless it was raised before."""
        span_id = flag_id(self._run_id or f"{id(self)}.{cause.end_ns // _HOUR_NS}", rule, agent)
        if span_id in self.raised:
            return []
        if len(self.raised) >= _MAX_FLAGS:
            del self.raised[next(iter(self.raised))]
        self.raised[span_id] = rule
        attributes = {name: cause.attributes[name] for name in _INHERITED if name in cause.attributes}
        attributes |= {
            A.FLAG_RULE: rule,
            A.FLAG_LIMIT: finding.limit,
            A.FLAG_OBSERVED: finding.observed,
            A.FLAG_MESSAGE: finding.message,
        }
        times = (cause.end_ns, cause.end_ns)
        return [
            Span("flag", f"flag {rule}", cause.trace_id, span_id, cause.span_id, *times, attributes, {}, cause.context)
        ]

    def log_line(self, flag: Span) -> str:
        where = f" in run {flag.attributes.get(A.RUN_NAME)} ({self._run_id[:8]})" if self._run_id else ""
        return f"{flag.name}{where}: {flag.attributes[A.FLAG_MESSAGE]}"

    def summary(self) -> Attributes:
        """The attributes of the run's own span."""
        totals = self.totals
        summary = {
            A.RUN_CALLS: totals.calls,
            A.RUN_ATTEMPTS: totals.attempts,
            A.RUN_INPUT_TOKENS: totals.input_tokens,
            A.RUN_OUTPUT_TOKENS: totals.output_tokens,
            A.RUN_COST: totals.cost,
            A.RUN_AGENTS: tuple(sorted(totals.agents)),
            A.RUN_FLAGS: tuple(dict.fromkeys(self.raised.values())),
            A.RUN_PARTIAL: totals.partial or None,
            A.RUN_MAX_CALLS: self.limits_of(None).max_calls,
        }
        return {name: value for name, value in summary.items() if value is not None}
