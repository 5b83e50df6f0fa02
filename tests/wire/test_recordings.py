"""Real providers' traffic, read in place from ../shared/wire."""

import json
import re
from base64 import b64decode

import pytest

from otel_llm.wire import reading
from tests.support.programs import ROOT, shared
from tests.wire.exchanges import converted, exchange, validate

NAMES = sorted(f"{path.parent.name}/{path.name}" for path in (ROOT.parent / "shared" / "wire").glob("*/*.json"))

pytestmark = pytest.mark.parametrize("name", NAMES or ["absent"])


def load(name, response_body=None):
    recording = json.loads((shared("wire") / name).read_text())
    request, response = recording["request"], recording["response"]
    body = b64decode(response["body_base64"]) if "body_base64" in response else response["body"].encode()
    options = {"status": response["status"], "headers": response["headers"]}
    return recording, exchange(request["url"], request["body"].encode(), response_body or body, **options)


def test_a_recording_gives_the_providers_own_figures(name):
    recording, recorded = load(name)
    call = reading.read(recorded)
    usage = call.response.usage
    tools = [p["name"] for message in call.response.messages for p in message["parts"] if p["type"] == "tool_call"]
    assert {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read": usage.cache_read,
        "cache_creation": usage.cache_write,
        "reasoning_tokens": usage.reasoning,
        "response_model": call.response.model,
        "tool_calls": tools,
    } == recording["expect"] | {"tool_calls": recording["expect"]["tool_calls"] or []}
    assert call.request.model
    assert call.incomplete is None
    assert bool(call.failure) == (recorded.status >= 400 or "error inside a 200 response" in recording["meta"]["notes"])


def test_a_recordings_messages_follow_the_convention_and_hold_no_media_or_marks(name):
    call = reading.read(load(name)[1])
    validate(call)
    messages = converted(call.request.messages)
    assert messages or call.operation == "embeddings"
    assert call.response.messages or call.failure or call.operation == "embeddings"
    kept = json.dumps([messages, converted(call.request.system), call.response.messages])
    assert not re.search(r'[\w+/]{600}|"(cache_control|cachePoint|encrypted_\w+|(thought_?)?[sS]ignature)":', kept)


def test_a_recordings_plain_shaped_body_reads_as_the_recording_does(name):
    recorded = load(name)[1]
    _, body = reading.response_body(recorded)
    assert reading.read(load(name, body)[1]).response == reading.read(recorded).response
