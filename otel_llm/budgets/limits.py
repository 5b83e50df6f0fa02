"""Every rule's limit, and which of them apply to a run and an agent."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from otel_llm.settings import Settings


class Limits(msgspec.Struct, frozen=True):
    max_iter: int | None = None
    max_calls: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_tool_turns: int = 25
    retry_failures: int = 5


LimitsOf = Callable[[str | None], Limits]  # by agent


class Budgets:
    def __init__(self, settings: Settings) -> None:
        self._default = Limits(settings.max_iter, settings.max_calls, settings.max_tokens, settings.max_cost)

    def of_run(self, service: str, name: str, own: Mapping[str, Any]) -> LimitsOf:
        limits = replace(self._default, **own)
        return lambda agent: limits

    def outside_runs(self, service: str) -> LimitsOf:
        return self.of_run(service, service, dict.fromkeys(("max_calls", "max_tokens", "max_cost")))
