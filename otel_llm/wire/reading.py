"""From an Exchange's bytes to a Call: the steps that every API shares."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import accumulate
from typing import cast

import msgspec

from otel_llm.exchange import MAX_RESPONSE_BYTES, Exchange, Headers
from otel_llm.wire import sse
from otel_llm.wire.compression import decompress
from otel_llm.wire.jsontext import UNREADABLE, decode, leniently
from otel_llm.wire.model import Api, Call, Failure, Request, Response
from otel_llm.wire.providers import provider_at
from otel_llm.wire.routes import api_of

_MAX_ERROR_TEXT = 16_384


@cache
def _api(name: str) -> Api:
    return cast(Api, import_module(f"otel_llm.wire.{name}"))


def read(exchange: Exchange) -> Call | None:
    """None if this was no LLM call. A response that cannot be read still gives a Call, which says so."""
    if (name := api_of(exchange.path)) is None:
        return None
    api = _api(name)
    if (request := _read_request(api, exchange)) is None:
        return None
    call = Call(api.OPERATION, provider_at(exchange.host) or api.PROVIDER, request, Response())
    headers = _by_name(exchange.response_headers)
    chunks = _plain(exchange.chunks, headers)
    body = b"".join(chunks)
    if exchange.status >= 300:
        call.failure = Failure(str(exchange.status), body[:_MAX_ERROR_TEXT].decode(errors="replace"))
        with suppress(ValueError):
            call.retry_after = float(headers.get(b"retry-after", 0))
        return call

    whole = False
    with suppress(Exception):  # no parser can foresee every shape that a server may send
        whole = _read_response(api, call, exchange, chunks, body, headers)
    call.failure = call.response.failure
    if exchange.overflow or len(body) > MAX_RESPONSE_BYTES:
        call.incomplete = "too_large"
    elif not whole and not call.failure:
        call.incomplete = exchange.ending or ("cut" if call.response.messages else "unreadable")
        if exchange.error_type or call.incomplete == "cut":
            call.failure = Failure(exchange.error_type or "incomplete_stream", exchange.error_text)
    for message in call.response.messages:
        message["finish_reason"] = message.get("finish_reason") or ("stop" if whole and not call.failure else "error")
    return call


def _read_request(api: Api, exchange: Exchange) -> Request | None:
    try:
        return leniently(lambda body: api.read_request(body, exchange.path), exchange.request_body)
    except msgspec.ValidationError:
        return None
    except UNREADABLE:
        return None if exchange.request_body else Request()  # a body that the client streamed from an iterator


def _read_response(
    api: Api, call: Call, exchange: Exchange, chunks: list[bytes], body: bytes, headers: dict[bytes, bytes]
) -> bool:
    if not sse.matches(body):
        call.response = api.read_response(leniently(decode, body), headers)
        return True
    assembled = api.assemble(sse.events(body + b"\n\n" + exchange.tail if exchange.tail else body))
    call.response = api.read_response(assembled.body, headers)
    if assembled.first_output is not None:
        end = sse.end_of_event(body, assembled.first_output)
        index = next((at for at, size in enumerate(accumulate(map(len, chunks))) if size >= end), -1)
        call.first_output_ns = exchange.times[index]
    return assembled.complete


def _by_name(headers: Headers) -> dict[bytes, bytes]:
    return {name.lower(): value for name, value in headers}


def _plain(chunks: list[bytes], headers: dict[bytes, bytes]) -> list[bytes]:
    encoding = headers.get(b"content-encoding")
    return decompress(chunks, encoding.decode("latin-1").lower()) if encoding else chunks
