"""The news-digest agent in Strands."""

from common import MODEL, scenario_and_url
from strands import Agent, tool
from strands.models.openai import OpenAIModel

from otel_llm.demo import digest


def write_digest(scenario, url):
    agent = Agent(
        OpenAIModel(client_args={"base_url": url}, model_id=MODEL),
        name=digest.ROLE,
        system_prompt=digest.INSTRUCTIONS,
        tools=[tool(function) for function in digest.tools(scenario)],
        callback_handler=None,
    )
    return str(agent(digest.prompt(scenario)))


if __name__ == "__main__":
    with scenario_and_url() as arguments:
        print(write_digest(*arguments))
