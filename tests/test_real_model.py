"""Opt-in: a real model behind a real OpenAI-compatible server. docs/development.md says how to start one."""

import os

import openai
import pytest

from tests.support.chat import texts

URL = os.environ.get("OTEL_LLM_TEST_MODEL_URL")
MODEL = os.environ.get("OTEL_LLM_TEST_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.mark.skipif(not URL, reason="opt-in: set OTEL_LLM_TEST_MODEL_URL")
def test_spans_agree_with_what_the_sdk_got_from_a_real_server(traced):
    request = {"model": MODEL, "messages": [{"role": "user", "content": "Name three colours."}], "max_tokens": 24}
    create = openai.OpenAI(base_url=URL).chat.completions.create
    answer, chunks = create(**request), list(create(**request, stream=True))
    plain, streamed = traced()

    assert texts(plain["gen_ai.output.messages"]) == [answer.choices[0].message.content]
    assert plain["gen_ai.usage.input_tokens"] == answer.usage.prompt_tokens
    assert plain["gen_ai.usage.output_tokens"] == answer.usage.completion_tokens
    said = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
    assert texts(streamed["gen_ai.output.messages"]) == [said]
    assert streamed.get("gen_ai.usage.output_tokens") == (chunks[-1].usage and chunks[-1].usage.completion_tokens)
    assert not streamed.failed and "otel_llm.call.incomplete" not in streamed
    assert streamed["gen_ai.response.time_to_first_chunk"] > 0
