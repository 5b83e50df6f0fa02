"""Request parameters as attributes, each with the type that the convention gives it."""

from collections.abc import Callable, Iterable
from typing import Any

from otel_llm import attributes as A
from otel_llm.wire.parts import count, string


def _number(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and abs(value) < 2**63 else None


def _integer(value: Any) -> int | None:
    return value if type(value) is int and abs(value) < 2**63 else None


def _choice_count(value: Any) -> int | None:
    return None if value == 1 else count(value)


def _strings(value: Any) -> tuple[str, ...] | None:
    return tuple(filter(string, value if type(value) is list else [value])) or None


_TYPES: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys((A.TEMPERATURE, A.TOP_P, A.FREQUENCY_PENALTY, A.PRESENCE_PENALTY), _number),
    **dict.fromkeys((A.REQUEST_MAX_TOKENS, A.TOP_K, A.EMBEDDING_DIMENSIONS), count),
    **dict.fromkeys((A.STOP_SEQUENCES, A.ENCODING_FORMATS), _strings),
    A.SEED: _integer,
    A.CHOICE_COUNT: _choice_count,
}


def _typed(name: str, value: Any) -> object:
    return _TYPES[name](value) if name in _TYPES else string(value)


def parameters(given: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Of (attribute, value as sent), those that were set and make sense."""
    return {name: typed for name, value in given if value is not None and (typed := _typed(name, value)) is not None}
