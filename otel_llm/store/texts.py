"""The words in a body: what the model read or wrote, without the structure around it."""

from collections.abc import Iterator
from typing import Any


def text_of(body: Any) -> str:
    return "\n".join(texts_in(body))


def texts_in(body: Any) -> Iterator[str]:
    """For a message, a part, a tool's definition, or any other value."""
    match body:
        case {"role": _, "parts": list(parts)}:
            for part in parts:
                yield from texts_in(part)
        case {"type": "text" | "reasoning", "content": str(text)}:
            yield text
        case {"type": "blob"}:
            pass
        case {"type": str(), **fields} if fields.keys() & {"name", "response", "uri"}:
            for name, value in fields.items():
                if name != "id":
                    yield from _leaves(value)
        case _:
            yield from _leaves(body)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield name
            yield from _leaves(item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)
