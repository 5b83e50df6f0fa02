"""`otel-llm diff`."""

from typing import Any

from rich.console import Console

from otel_llm.analysis import diff as analysis
from otel_llm.cli.output import console, dollars, duration, number, plain, print_json, table
from otel_llm.cli.reading import AsJson, RunName, opened_store

_TOTALS: dict[str, Any] = {
    "label": lambda label: label or "-",
    **dict.fromkeys(("calls", "attempts", "input_tokens", "output_tokens"), number),
    "cost_usd": dollars,
    "seconds": duration,
    "flags": lambda flags: " ".join(flags) or "-",
}
_WIDTH = 160


def diff(first: RunName, second: RunName, /, *, json: AsJson = False) -> None:
    """Show two runs' totals, then the first call and message in which they differ."""
    with opened_store() as store:
        found = analysis.diff(store, store.run(first), store.run(second))
    if json:
        print_json(found)
        return
    out, runs = console(), found["runs"]
    rows = ([key.replace("_", " "), *(show(run[key]) for run in runs)] for key, show in _TOTALS.items())
    out.print(table(("", f">- {runs[0]['id'][:8]}", f">+ {runs[1]['id'][:8]}"), rows))
    out.print()
    if (difference := found["first_difference"]) is None:
        out.print(found["note"] or "Every call saw and answered the same.")
        return
    call = next(filter(None, difference["calls"]))
    who = f"{call['agent'] or 'no agent'}, iteration {call['iteration']}"
    where = f"First difference: call {difference['call']} of the run ({who})"
    if difference["what"] == "missing":
        where += f", which only the {'first' if difference['calls'][0] else 'second'} run made"
    else:
        where += f", {difference['what']}" + (f" {difference['message']}" if "message" in difference else "")
        where += f" ({difference['role']})" if difference.get("role") else ""
    out.print(plain(where, "bold"), soft_wrap=True)
    print_changed_lines(out, difference["lines"])


def print_changed_lines(out: Console, lines: list[str]) -> None:
    """A long line is shown from just before the place where it departs from its counterpart."""
    pair = [next((line[1:] for line in lines if line[0] == sign), "") for sign in "-+"]
    same = next((at for at, (a, b) in enumerate(zip(*pair, strict=False)) if a != b), min(map(len, pair)))
    for line in lines:
        skip = same - 40 if line[1:] in pair and same > _WIDTH - 40 else 0
        shown = line[0] + "…" * bool(skip) + line[1 + skip : 1 + skip + _WIDTH] + "…" * (len(line) > 1 + skip + _WIDTH)
        out.print(plain(shown, {"-": "red", "+": "green"}.get(line[0], "dim")), soft_wrap=True)
