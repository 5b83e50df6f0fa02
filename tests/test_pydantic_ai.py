"""Real Pydantic AI against the scripted model."""

import asyncio

from pydantic_ai import Agent, UsageLimits

from tests.support.chat import ask
from tests.support.contract import Contract, ara


def agent(role, tools):
    return Agent("openai-chat:gpt-4o", name=role, instructions=f"You are {role}.", tools=list(tools))


class TestPydanticAI(Contract):
    framework = "pydantic_ai"

    def run(self, role, tools=(ara,), limit=None):
        asyncio.run(agent(role, tools).run("İncele", usage_limits=UsageLimits(request_limit=limit or 50)))

    async def run_async(self, role, tools=(ara,)):
        await agent(role, tools).run("İncele")


def test_an_unnamed_agent_still_takes_its_variable_s_name_and_streams(model, traced):
    async def main():
        özetçi = Agent("openai-chat:gpt-4o")
        async with özetçi.run_stream("İncele") as result:
            assert await result.get_output() == "Merhaba"
        ask(model)

    asyncio.run(main())
    assert [call.get("otel_llm.agent.role") for call in traced("chat")] == ["özetçi", None]
