"""LiteLLM, which stacks httpx on aiohttp."""

import asyncio

import litellm
import pytest

from tests.support.chat import HELLO
from tests.support.providers import check_unnoticed


@pytest.mark.parametrize("case", ["plain", "streamed", "refused"])
@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_litellm_is_traced_once_and_cannot_tell(model, traced, provider, asynchronous, case):
    stream = case == "streamed"
    request = {
        "model": f"{provider}/m",
        "messages": HELLO,
        "api_base": model.origin,
        "api_key": "dummy",
        "stream": stream,
    }

    async def call_async():
        result = await litellm.acompletion(**request)
        return [chunk async for chunk in result] if stream else result

    def call():
        result = asyncio.run(call_async()) if asynchronous else litellm.completion(**request)
        return [[choice.model_dump() for choice in item.choices] for item in (result if stream else [result])]

    check_unnoticed(model, traced, call, refused=case == "refused")
