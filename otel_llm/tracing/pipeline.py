"""The worker's path from what the calling thread noted to judged spans."""

from collections.abc import Iterable

from otel_llm import attributes as A
from otel_llm.budgets.judge import Judge
from otel_llm.budgets.limits import Budgets
from otel_llm.diagnostics import say
from otel_llm.exchange import Exchange
from otel_llm.settings import Settings
from otel_llm.spans import Span
from otel_llm.tracing.calls import Built, Calls
from otel_llm.tracing.contents import Contents
from otel_llm.tracing.cost import Prices
from otel_llm.tracing.masking import Masker
from otel_llm.tracing.position import Run
from otel_llm.tracing.scopes import Opened, Scope


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self._service = settings.service
        self._budgets = Budgets(settings)
        self._contents = Contents(Masker(settings))
        self._calls = Calls(self._contents, Prices(settings.prices))
        self._outside_runs = Judge(None, self._budgets.outside_runs(self._service))

    def process(self, event: Exchange | Opened | Scope) -> list[Span]:
        if isinstance(event, Exchange):
            return self._judged(self._calls.add(event))
        if isinstance(event, Opened):
            return [_bare_span(event.scope, 0)]
        spans = self._judged(self._calls.close_owned_by(event))
        return spans + self._judged([(self._closed(event), event.place.run)]) if event.kind else spans

    def close_overdue(self, in_flight: Iterable[Exchange], *, everything: bool) -> list[Span]:
        return self._judged(self._calls.close_overdue(in_flight, everything))

    def _closed(self, scope: Scope) -> Span:
        span = _bare_span(scope, scope.end_ns)
        span.live = scope.live
        span.bodies = {name: self._contents.of_json(json) for name, json in scope.bodies.items()}
        if scope.kind == "http":  # a URL's path can hold a key
            span.attributes |= self._contents.of_value(scope.attributes).value
        if scope.error:
            span.attributes[A.ERROR_TYPE] = scope.error[0]
            span.bodies[A.ERROR_TEXT] = self._contents.of_value(scope.error[1].encode(errors="replace").decode())
        return span

    def _judged(self, built: Built) -> list[Span]:
        spans = []
        for span, run in built:
            judge = self._judge_of(run) if run else self._outside_runs
            for flag in judge.observe(span):
                say(judge.log_line(flag))
                spans.append(flag)
            if run and span.kind == "run":
                judge.totals.partial |= run.partial
                span.attributes |= judge.summary()
            spans.append(span)
        return spans

    def _judge_of(self, run: Run) -> Judge:
        judge: Judge = run.judge or Judge(
            run.id, self._budgets.of_run(self._service, run.attributes[A.RUN_NAME], run.limits)
        )
        run.judge = judge
        return judge


def _bare_span(scope: Scope, end_ns: int) -> Span:
    assert scope.kind
    place, above = scope.place, scope.above
    attributes = place.attributes | scope.attributes
    times = (scope.start_ns, end_ns)
    return Span(
        scope.kind, scope.name, place.trace_id, place.parent_id, above.parent_id, *times, attributes, {}, place.context
    )
