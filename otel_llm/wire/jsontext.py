"""JSON as clients and servers really write it."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

decode = msgspec.json.Decoder().decode
encode = msgspec.json.Encoder().encode
_objects = msgspec.json.Decoder(dict[str, Any])
DONE = b"[DONE]"  # how OpenAI's streams, and their imitations, end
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


def decode_events(decoder: "msgspec.json.Decoder[T]", events: list[bytes], blank: T) -> list[T]:
    """One value per event, `blank` for those that cannot be read. One call decodes them all unless one is damaged."""
    if not events:
        return []
    # The last goes alone because it is the usual odd one out: half an event, or a `[DONE]`.
    try:
        decoded = decoder.decode_lines(b"\n".join(events[:-1]))
    except UNREADABLE:
        decoded = []
    if len(decoded) != len(events) - 1:
        decoded = [_event(decoder, event, blank) for event in events[:-1]]
    decoded.append(_event(decoder, events[-1], blank))
    return decoded


def _event(decoder: "msgspec.json.Decoder[T]", event: bytes, blank: T) -> T:
    try:
        return blank if event == DONE else leniently(decoder.decode, event)
    except UNREADABLE:
        return blank


def objects(events: list[bytes]) -> list[dict[str, Any]]:
    return decode_events(_objects, events, {})


def raw(value: Any) -> msgspec.Raw:
    return msgspec.Raw(encode(value))


def parsed_if_json(text: Any) -> Any:
    """A tool call's arguments, which models send as JSON text and sometimes get wrong."""
    if isinstance(text, str):
        with suppress(*UNREADABLE):
            return decode(text)
    return text
