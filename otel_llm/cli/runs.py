"""`otel-llm runs`."""

from datetime import datetime
from typing import Annotated, Any

from cyclopts import Parameter, validators

from otel_llm.analysis.records import HOW_TO_RECORD
from otel_llm.cli.output import console, dollars, number, plain, print_json, table
from otel_llm.cli.reading import AsJson, opened_store

_SHOWN = 50


def runs(
    *, limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None, json: AsJson = False
) -> None:
    """List runs, newest first.

    Parameters
    ----------
    limit
        How many to list. The default is 50, or all of them with --json.
    """
    with opened_store() as store:
        found = [run.summary() for run in store.runs(limit=limit or (None if json else _SHOWN))]
    if json:
        print_json(found)
    elif not found:
        console().print(plain(f"There are no runs in {store.path}. {HOW_TO_RECORD}"), soft_wrap=True)
    else:
        columns = ("id", "started", "name", "label", ">calls", ">attempts", ">input", ">output", ">cost", "flags")
        console().print(table(columns, map(_row, found)))
        if len(found) == _SHOWN and not limit:
            console().print(f"The newest {_SHOWN}; --limit lists more.", style="dim")


def _row(run: dict[str, Any]) -> list[Any]:
    notes = plain(" ".join(run["flags"]), "bold red")
    if run["state"] in ("unfinished", "failed"):
        notes.append(f" ({run['state']})" if run["flags"] else f"({run['state']})", "not bold yellow")
    return [
        plain(run["id"][:8], "cyan"),
        datetime.fromtimestamp(run["started"]).strftime("%b %d %H:%M"),
        run["name"],
        run["label"] or "",
        *(number(run[key]) for key in ("calls", "attempts", "input_tokens", "output_tokens")),
        dollars(run["cost_usd"]) + ("+" if run["partial"] and run["cost_usd"] is not None else ""),
        notes,
    ]
