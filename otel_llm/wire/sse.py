"""Server-sent events. Only the data matters: every API names its event inside it."""

import re
from collections.abc import Iterator

_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry)?:")
_BLOCK_END = re.compile(rb"\r\n\r\n|\n\n|\r\r|\Z")


def matches(body: bytes) -> bool:
    """By the bytes, because gateways label streams as JSON, or not at all."""
    return _START.match(body) is not None


def events(body: bytes) -> list[bytes]:
    plain = body.rstrip(b"\n").removeprefix(b"data: ").split(b"\n\ndata: ")
    if body.startswith(b"data: ") and b"\r" not in body and body.count(b"\n") <= 2 * len(plain) and all(plain):
        return plain  # one data line to an event and nothing else, as most servers write it
    return [data for data, _ in _events(body)]


def end_of_event(body: bytes, index: int) -> int:
    return next((end for at, (_, end) in enumerate(_events(body)) if at == index), len(body))


def _events(body: bytes) -> Iterator[tuple[bytes, int]]:
    start = 3 if body.startswith(b"\xef\xbb\xbf") else 0
    for end in _BLOCK_END.finditer(body):
        lines = [line[5:] for line in body[start : end.start()].splitlines() if line.startswith(b"data:")]
        if data := b"\n".join(lines).strip():
            yield data, end.start()
        start = end.end()
