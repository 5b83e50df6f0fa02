"""OpenAI's chat completions, and the many hosts that speak it."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct

from otel_llm import attributes as A
from otel_llm.wire import parts
from otel_llm.wire.jsontext import each_event
from otel_llm.wire.model import Assembled, Json, Pieces, Request, Response, Usage
from otel_llm.wire.parameters import parameters
from otel_llm.wire.parts import count, string

OPERATION = "chat"
PROVIDER = "openai"

_FINISH_REASONS = {"tool_calls": "tool_call", "function_call": "tool_call"}
_OUTPUT_TYPES = {"json_object": "json", "json_schema": "json", "text": "text"}


class _Request(Struct, gc=False):
    messages: list[Raw]
    model: Any = None
    stream: Any = None
    tools: Raw = Raw()
    functions: Raw = Raw()
    temperature: Any = None
    top_p: Any = None
    top_k: Any = None
    max_tokens: Any = None
    max_completion_tokens: Any = None
    frequency_penalty: Any = None
    presence_penalty: Any = None
    stop: Any = None
    seed: Any = None
    n: Any = None
    reasoning_effort: Any = None
    response_format: Any = None


class _Delta(Struct, gc=False):
    content: Any = None
    reasoning_content: Any = None
    refusal: Any = None
    tool_calls: Any = None


class _Choice(Struct, gc=False):
    index: int | None = 0
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(Struct, gc=False):
    id: Any = None
    model: Any = None
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None


_decode_request = msgspec.json.Decoder(_Request).decode
_chunks = msgspec.json.Decoder(_Chunk)


def read_request(body: bytes, path: str) -> Request:
    sent = _decode_request(body)
    output_type = sent.response_format.get("type") if isinstance(sent.response_format, dict) else None
    tools = sent.tools or sent.functions
    return Request(
        string(sent.model),
        sent.stream is True,
        parameters(
            (
                (A.TEMPERATURE, sent.temperature),
                (A.TOP_P, sent.top_p),
                (A.TOP_K, sent.top_k),
                (A.REQUEST_MAX_TOKENS, sent.max_completion_tokens or sent.max_tokens),
                (A.FREQUENCY_PENALTY, sent.frequency_penalty),
                (A.PRESENCE_PENALTY, sent.presence_penalty),
                (A.STOP_SEQUENCES, sent.stop),
                (A.SEED, sent.seed),
                (A.CHOICE_COUNT, sent.n),
                (A.REASONING_LEVEL, sent.reasoning_effort),
                (A.OUTPUT_TYPE, output_type and _OUTPUT_TYPES.get(str(output_type))),
            )
        ),
        Pieces(sent.messages, _input_message),
        tools=Pieces([tools], _tools) if tools else None,
    )


def read_response(body: Json, headers: Mapping[bytes, bytes]) -> Response:
    messages = []
    for choice in body.get("choices") or ():
        reason = string(choice.get("finish_reason"))
        said = _parts(choice.get("message") or {})
        messages.append(parts.message("assistant", said, finish_reason=reason and _FINISH_REASONS.get(reason, reason)))
    failure = parts.failure(error) if (error := body.get("error")) else None
    return Response(
        string(body.get("id")), string(body.get("model")), messages, _usage(body.get("usage") or {}), failure
    )


def assemble(events: list[bytes]) -> Assembled:
    done = events[-1:] == [b"[DONE]"]
    body: Json = {"object": "chat.completion"}
    deltas: dict[int, list[_Delta]] = {}
    reasons: dict[int, str] = {}
    first_output = None
    for at, chunk in each_event(_chunks, events[:-1] if done else events):
        if first_output is None:
            body.update(id=chunk.id, model=chunk.model)
        if chunk.usage:
            body["usage"] = chunk.usage
        if chunk.error:
            body["error"] = chunk.error
        for choice in chunk.choices or ():
            received = deltas.setdefault(choice.index or 0, [])
            if choice.delta:
                received.append(choice.delta)
                if first_output is None and any(msgspec.structs.astuple(choice.delta)):
                    first_output = at
            if choice.finish_reason:
                reasons[choice.index or 0] = choice.finish_reason
    body["choices"] = [
        {"index": index, "message": _joined(deltas[index]), "finish_reason": reasons.get(index)}
        for index in sorted(deltas)
    ]
    return Assembled(body, first_output, done or len(reasons) == len(deltas) > 0)


def _joined(deltas: list[_Delta]) -> Json:
    calls: dict[Any, Json] = {}
    for fragment in [fragment for delta in deltas if delta.tool_calls for fragment in delta.tool_calls]:
        function = fragment.get("function") or {}
        call = calls.setdefault(fragment.get("index"), {"id": None, "name": None, "arguments": []})
        call["id"] = call["id"] or fragment.get("id")
        call["name"] = call["name"] or function.get("name")
        call["arguments"].append(function.get("arguments") or "")
    tool_calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": "".join(call["arguments"])},
        }
        for call in calls.values()
    ]
    return {"role": "assistant", "content": "".join([d.content for d in deltas if d.content]) or None} | parts.present(
        reasoning_content="".join([d.reasoning_content for d in deltas if d.reasoning_content]) or None,
        refusal="".join([d.refusal for d in deltas if d.refusal]) or None,
        tool_calls=tool_calls or None,
    )


def _usage(usage: Json) -> Usage:
    prompt = usage.get("prompt_tokens_details") or {}
    completion = usage.get("completion_tokens_details") or {}
    return Usage(
        count(usage.get("prompt_tokens")),
        count(usage.get("completion_tokens")),
        cache_read=count(prompt.get("cached_tokens")),
        reasoning=count(completion.get("reasoning_tokens")),
        audio_input=count(prompt.get("audio_tokens")),
        audio_output=count(completion.get("audio_tokens")),
    )


def _input_message(sent: Json) -> list[Json]:
    role = sent.get("role") or "user"
    if role in ("tool", "function"):
        return [parts.message("tool", [parts.tool_result(sent.get("tool_call_id"), sent.get("content"))])]
    converted = parts.message(role, _parts(sent))
    if name := sent.get("name"):
        converted["name"] = name
    return [converted]


def _parts(sent: Json) -> list[Json]:
    found = [parts.reasoning(thought)] if (thought := sent.get("reasoning_content")) else []
    if isinstance(content := sent.get("content"), list):
        found += map(_content_part, content)
    elif content := content or sent.get("refusal"):
        found.append(parts.text(content))
    for call in sent.get("tool_calls") or ():
        function = call.get("function") or {}
        found.append(parts.tool_call(call.get("id"), function.get("name"), function.get("arguments")))
    return found


def _content_part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": str(text)}:
            return parts.text(text)
        case {"image_url": {"url": str(url)} | str(url)}:
            return parts.media_at("image", url)
    return part


def _tools(tools: list[Json] | None) -> list[Json]:
    functions = [tool.get("function") or tool for tool in tools or ()]
    return [parts.function_tool(f.get("name"), f.get("description"), f.get("parameters")) for f in functions]
