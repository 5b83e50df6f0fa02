"""Builders for the convention's messages and parts, and readers for values that a provider may get wrong."""

import hashlib
import re
from base64 import b64decode
from typing import Any

from otel_llm.wire.jsontext import parsed_if_json
from otel_llm.wire.model import Failure, Json

_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
_CODE = re.compile(r"[\w.:-]{1,64}", re.ASCII)


def message(role: str, parts: list[Json], **more: Any) -> Json:
    return {"role": role, "parts": parts, **more}


def text(content: str) -> Json:
    return {"type": "text", "content": content}


def reasoning(content: str) -> Json:
    return {"type": "reasoning", "content": content}


def tool_call(identifier: str | None, name: str | None, arguments: Any) -> Json:
    return present(type="tool_call", id=identifier, name=name or "", arguments=parsed_if_json(arguments))


def tool_result(identifier: str | None, response: Any) -> Json:
    return present(type="tool_call_response", id=identifier) | {"response": response}


def function_tool(name: str | None, description: str | None, parameters: Any) -> Json:
    return present(type="function", name=name or "", description=description, parameters=parameters)


def inline_media(modality: str, mime_type: str | None, base64: str) -> Json:
    """Inline media is recorded as its type, size and hash, never its bytes."""
    try:
        data = b64decode(base64 + "==", altchars=b"-_")
    except ValueError:
        data = base64.encode()
    digest = hashlib.sha256(data).hexdigest()
    return present(type="blob", modality=modality, mime_type=mime_type, size=len(data), sha256=digest)


def media_at(modality: str, url: str) -> Json:
    if inline := _DATA_URL.match(url):
        return inline_media(modality, inline[1], url[inline.end() :])
    return {"type": "uri", "modality": modality, "uri": url}


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def count(value: Any) -> int | None:
    return int(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def string(value: Any) -> str | None:
    return value if value and type(value) is str else None


def failure(error: Any) -> Failure:
    """An error object in any provider's shape. Its type leaves the content gate, so it must look like a code."""
    if not isinstance(error, dict):
        return Failure("_OTHER", str(error))
    codes = (str(error.get(key) or "") for key in ("code", "type", "status"))
    return Failure(next(filter(_CODE.fullmatch, codes), "_OTHER"), str(error.get("message") or error))
