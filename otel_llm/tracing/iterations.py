"""Numbering an agent's calls."""

from typing import Any

from otel_llm.tracing.recorder import Site


class LaneCounter:
    deepest = 0
    wave = 1  # the iteration that calls which overlap share

    def __init__(self) -> None:
        self.notes: dict[str, Any] = {}


def counter_of(site: Site) -> LaneCounter | None:
    if site.lane is None:
        return None
    counter: LaneCounter = site.lane.counter or LaneCounter()
    site.lane.counter = counter
    return counter


def next_iteration(site: Site) -> int:
    if (counter := counter_of(site)) is None:
        return 1
    if not site.overlapped:
        counter.wave = counter.deepest = counter.deepest + 1
    return counter.wave
