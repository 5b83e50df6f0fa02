"""The news-digest agent in LangGraph."""

from common import MODEL, scenario_and_url
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from otel_llm.demo import digest


def write_digest(scenario, url):
    model = ChatOpenAI(model=MODEL, base_url=url)
    agent = create_agent(model, digest.tools(scenario), system_prompt=digest.INSTRUCTIONS, name="news_editor")
    return agent.invoke({"messages": [digest.prompt(scenario)]})["messages"][-1].content


if __name__ == "__main__":
    with scenario_and_url() as arguments:
        print(write_digest(*arguments))
