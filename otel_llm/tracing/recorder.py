"""The calling thread's whole part in a call: note who is calling, and queue the Exchange when it ends."""

import sys
import threading
from typing import Any

from otel_llm.diagnostics import internal_error
from otel_llm.exchange import Exchange
from otel_llm.tracing import runtime, scopes
from otel_llm.tracing.worker import Worker
from otel_llm.wire.routes import api_of

wants = api_of


class Site:
    """Who made a request."""

    overlapped = False  # it began while another call of its lane was in flight
    others_in_flight = 0  # in its run, when it ended
    notes: dict[str, Any] | None = None

    def __init__(self, worker: Worker, scope: scopes.Scope | None, place: scopes.Place) -> None:
        self.worker = worker
        self.place = place
        self.lane = scope.lane if scope else None
        # The same request from the same owner, after a failure, is a retry.
        self.owner: object = scope or place.run or _thread_or_task()


def begin(exchange: Exchange) -> None:
    try:
        if (worker := runtime.worker()) is None:
            return
        scope = scopes.current.get()
        site = exchange.site = Site(worker, scope, scopes.locate(scope, worker.settings))
        worker.in_flight.add(exchange)
        if run := site.place.run:
            run.in_flight.add(exchange)
        if lane := site.lane:
            site.overlapped = bool(lane.in_flight)
            lane.in_flight.add(exchange)
            if lane.next_call:
                site.notes, lane.next_call = lane.next_call, {}
    except Exception as error:
        internal_error("noting a call", error)


def finish(exchange: Exchange) -> None:
    try:
        if (site := exchange.site) is None:
            return
        run = site.place.run
        if run:
            run.in_flight.discard(exchange)
        site.others_in_flight = len(run.in_flight) if run else len(site.worker.in_flight) - 1
        if site.lane:
            site.lane.in_flight.discard(exchange)
        if not site.worker.submit(exchange, len(exchange.request_body) + exchange.size + 1) and run:
            run.partial = True
        site.worker.in_flight.discard(exchange)
    except Exception as error:
        internal_error("queueing a call", error)


def _thread_or_task() -> object:
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    if running_loop and running_loop() and (task := sys.modules["asyncio"].current_task()):
        return id(task), task.get_name()  # not the task itself, whose result we would keep alive
    return threading.current_thread()
