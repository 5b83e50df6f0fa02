"""The entry point that `opentelemetry-instrument` loads."""

from collections.abc import Collection
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor  # type: ignore[attr-defined,unused-ignore]

from otel_llm import switch


class Instrumentor(BaseInstrumentor):  # type: ignore[misc,unused-ignore]
    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def _instrument(self, **kwargs: Any) -> None:
        switch.instrument()

    def _uninstrument(self, **kwargs: Any) -> None:
        switch.uninstrument()
