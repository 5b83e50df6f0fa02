"""The application's own OpenTelemetry, if it has any. Nothing is imported that it has not imported itself."""

import sys
from typing import Any


def provider() -> Any:
    """The global TracerProvider that the application has set, or None."""
    found = getattr(sys.modules.get("opentelemetry.trace"), "_TRACER_PROVIDER", None)
    return None if type(found).__name__ in ("NoOpTracerProvider", "ProxyTracerProvider") else found


def context() -> Any:
    """The current OpenTelemetry context, or None while it is empty."""
    get_current = getattr(sys.modules.get("opentelemetry.context"), "get_current", None)
    return (get_current() or None) if get_current else None


def span_in(context: Any) -> Any:
    """The SpanContext of the context's span, or None."""
    if context is None or (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    span = trace.get_current_span(context).get_span_context()
    return span if span.is_valid else None


def attach(context: Any) -> None:
    """Without a token: detaching one fails, loudly, when a generator ends in another context than it began in."""
    module = sys.modules["opentelemetry.context"]
    module.attach(context or module.Context())


def tracer(provider: Any) -> Any:
    from otel_llm import __version__, attributes

    return provider.get_tracer("otel_llm", __version__, attributes.SCHEMA_URL)
