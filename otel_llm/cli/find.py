"""`otel-llm find`."""

from itertools import groupby
from typing import Annotated, Any

from cyclopts import Parameter
from rich.console import Console
from rich.text import Text

from otel_llm.analysis.find import Query, find_everywhere, find_in_run
from otel_llm.cli.output import console, plain, print_json, table
from otel_llm.cli.reading import AsJson, Count, Flag, opened_store

Json = dict[str, Any]


def find(
    text: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    run: str | None = None,
    regex: Flag = False,
    limit: Count = 20,
    json: AsJson = False,
) -> None:
    """Find who saw a text, who passed it on, and the hand-off that lost it. Case and accents do not matter.

    Parameters
    ----------
    run
        Look in this run only: an id prefix, a label or `last`.
    regex
        Take the text as a regular expression.
    limit
        Without --run, how many of the newest matching runs to list.
    """
    with opened_store() as store:
        query = Query(text, regex=regex)
        found: Any = find_in_run(store, store.run(run), query) if run else find_everywhere(store, query, limit)
    out = console()
    if json:
        print_json(found)
    elif run or len(found) == 1:
        print_hand_offs(out, found if run else found[0])
    elif not found:
        out.print("No call saw or said that.")
    else:
        rows = [
            [
                plain(each["run"]["id"][:8], "cyan"),
                each["run"]["label"] or each["run"]["name"],
                *(
                    ", ".join(dict.fromkeys(_who(a) for a in each["agents"] if a[side])) or "-"
                    for side in ("saw", "said")
                ),
                plain(_who(each["lost_at"]), "red") if each["lost_at"] else "-",
            ]
            for each in found
        ]
        out.print(table(("run", "label or name", "seen by", "passed on by", "lost at"), rows))
        more = f"The newest {limit}; --limit lists more. " * (len(found) == limit)
        out.print(f"{more}Add --run {found[0]['run']['id'][:8]} for one run's hand-offs.", style="dim")


def print_hand_offs(out: Console, found: Json) -> None:
    run = found["run"]
    if found["bodies_missing"]:
        out.print("Some of this run's bodies were dropped because the store was full.", style="yellow")
    if not (excerpt := found["excerpt"]):
        out.print(plain(f"No call of run {run['id'][:8]} ({run['name']}) saw or said that."))
        return
    quoted = Text.assemble(
        "“…", plain(excerpt["before"]), plain(excerpt["match"], "reverse"), plain(excerpt["after"]), "…”"
    )
    out.print(
        Text.assemble(plain(run["name"], "bold"), " ", (run["id"][:8], "cyan"), "  ", quoted, "\n"), soft_wrap=True
    )
    rows = [
        [
            plain(_who(agent), "bold"),
            agent["task"] or "",
            str(agent["calls"]),
            _calls(agent["saw"]),
            _calls(agent["said"]),
        ]
        for agent in found["agents"]
    ]
    out.print(table(("agent", "task", ">calls", "saw it", "passed it on"), rows))
    if lost := found["lost_in"]:
        blame = plain(f"Lost at {_who(lost)}, call {lost['call']}: ", "bold red")
        verdict = Text.assemble(blame, "it was in the input and not in the answer, and no later call saw it.")
    elif found["in_final_output"]:
        verdict = Text("It reached the final answer.", "green")
    else:
        verdict = Text(
            "It is not in the final answer: the last call to hold it passed it on, but no later call got it."
        )
    out.print(Text.assemble("\n", verdict), soft_wrap=True)


def _who(row: Json) -> str:
    return row["agent"] or "(no agent)"


def _calls(numbers: list[int]) -> Text:
    if not numbers:
        return Text("no", "dim")
    stretches = [[n for _, n in group] for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in stretches]
    return Text(f"call{'s' * (len(numbers) > 1)} {', '.join(spans[:8])}{', …' * (len(spans) > 8)}", "green")
