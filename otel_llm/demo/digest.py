"""The story of the framework comparison: one news-digest agent, its three scenarios, and the model's script."""

import itertools
import re
from collections.abc import Callable

from otel_llm.demo.model import Answer, Json, calls_tool, text_of, tool_results

ROLE = "News editor"
INSTRUCTIONS = "You write short, neutral news digests, and you check their length before you hand them in."
SCENARIOS = {"base": (80, 120), "tight": (95, 105), "renamed": (80, 120)}  # the last renames the tool's argument

_HEADLINES = (
    "Harbour town reopens its tidal library after a winter of repairs",
    "Night trains return to the northern line with lower fares",
    "Growers report the earliest almond blossom in forty years",
    "City council swaps two car parks for rain gardens",
    "School orchestra records an album inside a grain silo",
)


def prompt(scenario: str) -> str:
    least, most = SCENARIOS[scenario]
    return f"Fetch five headlines and write a digest of {least} to {most} words. Check it with word_count, and revise."


def tools(scenario: str) -> list[Callable[..., str]]:
    def fetch_headlines(count: int) -> str:
        """Get today's headlines."""
        return "\n".join(_HEADLINES[:count])

    def word_count(text: str) -> str:
        """Count the words in a text."""
        return f"{len(text.split())} words"

    def renamed(content: str) -> str:
        return word_count(content)

    renamed.__name__, renamed.__doc__ = word_count.__name__, word_count.__doc__
    return [fetch_headlines, renamed if scenario == "renamed" else word_count]


def script(request: Json) -> Answer:
    """Drafts too long and trims. It passes `text` out of habit, and reads the schema only once that has failed."""
    if not (results := tool_results(request)):
        return calls_tool("fetch_headlines", count=5)
    most = int(re.findall(r"to (\d+) words", " ".join(map(text_of, request["messages"])))[0])
    counts = [int(found[1]) for result in results[1:] if (found := re.fullmatch(r"\W*(\d+) words\W*", result))]
    fits = bool(counts) and counts[-1] <= most
    length = counts[-1] - (0 if fits else 12) if counts else 125
    draft = " ".join(itertools.islice(itertools.cycle(results[0].replace("\n", ". ").split()), length))
    if fits:
        return Answer(draft)
    schema = next(tool["function"] for tool in request["tools"] if tool["function"]["name"] == "word_count")
    failed = len(counts) < len(results) - 1
    return calls_tool("word_count", **{next(iter(schema["parameters"]["properties"])) if failed else "text": draft})
