"""The news-digest agent in CrewAI."""

import logging
import os

os.environ.setdefault("CREWAI_DISABLE_TELEMETRY", "true")
os.environ.setdefault("CREWAI_TRACING_ENABLED", "false")
os.environ.setdefault("CREWAI_DISABLE_VERSION_CHECK", "true")

from common import MODEL, scenario_and_url
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

from otel_llm.demo import digest


def write_digest(scenario, url):
    logging.getLogger("crewai.llms").setLevel(logging.ERROR)  # it warns about its own token estimate on every call
    editor = Agent(
        role=digest.ROLE,
        goal="Publish today's digest",
        backstory=digest.INSTRUCTIONS,
        tools=[tool(function) for function in digest.tools(scenario)],
        llm=LLM(model=f"openai/{MODEL}", base_url=url),
    )
    task = Task(description=digest.prompt(scenario), expected_output="The digest and nothing else", agent=editor)
    return Crew(name="digest", agents=[editor], tasks=[task]).kickoff().raw


if __name__ == "__main__":
    with scenario_and_url() as arguments:
        print(write_digest(*arguments))
