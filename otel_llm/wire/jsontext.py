"""JSON as clients and servers really write it."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

decode = msgspec.json.Decoder().decode
UNREADABLE = (ValueError, RecursionError)  # msgspec's and Unicode's errors are ValueErrors


def strict(text: bytes) -> bytes:
    """The same document without what Python writes and msgspec refuses: NaN, and half of an emoji."""
    value = json.loads(text.decode("utf-8-sig", "replace"), parse_constant=lambda _: None, strict=False)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def leniently(read: Callable[[bytes], T], text: bytes) -> T:
    try:
        return read(text)
    except msgspec.ValidationError:
        raise
    except ValueError:
        return read(strict(text))


def each_event(decoder: "msgspec.json.Decoder[T]", events: list[bytes]) -> Iterator[tuple[int, T]]:
    """Each readable event with its index. One call decodes them all unless one is damaged."""
    with suppress(*UNREADABLE):
        decoded = decoder.decode_lines(b"\n".join(events))
        if len(decoded) == len(events):
            return enumerate(decoded)
    readable = []
    for index, event in enumerate(events):
        with suppress(*UNREADABLE):
            readable.append((index, leniently(decoder.decode, event)))
    return iter(readable)


def parsed_if_json(text: Any) -> Any:
    """A tool call's arguments, which models send as JSON text and sometimes get wrong."""
    if isinstance(text, str):
        with suppress(*UNREADABLE):
            return decode(text)
    return text
