"""Where work stands: in which run, under which span, on which agent's count."""

from functools import lru_cache
from typing import Any

from otel_llm import attributes as A
from otel_llm.settings import Command
from otel_llm.tracing import ids


class Run:
    span_id = 0  # stays 0 for an enclosing trace, which has no span of ours
    partial = False
    judge: Any = None  # the worker's

    def __init__(self, identifier: int, name: str, label: str | None, limits: dict[str, float] | None = None) -> None:
        self.id = f"{identifier:032x}"
        self.trace_id = identifier
        self.limits = limits or {}
        self.in_flight: set[object] = set()
        self.unnamed_tasks = 0
        self.attributes: dict[str, Any] = {A.RUN_ID: self.id, A.RUN_NAME: name}
        if label:
            self.attributes[A.RUN_LABEL] = label


class Lane:
    """One agent at one task: the unit whose calls are numbered."""

    counter: Any = None  # the worker's
    tries = 1

    def __init__(self) -> None:
        self.id = ids.span_id()
        self.in_flight: set[object] = set()
        self.next_call: dict[str, Any] = {}  # attributes that an adapter has left for the next call

    def retry(self, reason: str | None) -> None:
        """The framework is starting the task again."""
        self.tries += 1
        if reason:
            self.next_call[A.REPEAT_REASON] = reason


@lru_cache(maxsize=4096)
def run_of_trace(trace_id: int, service: str, label: str | None) -> Run:
    return Run(trace_id, service, label)


@lru_cache(maxsize=1)
def run_of_command(command: Command, label: str | None) -> Run:
    run = Run(int(command.id, 16), command.name, label)
    run.span_id = run.trace_id >> 64
    return run
