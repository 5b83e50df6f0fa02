"""`otel-llm show`."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from otel_llm.analysis import show as analysis
from otel_llm.cli.output import console, counted, dollars, duration, number, plain, print_json, table
from otel_llm.cli.reading import AsJson, RunName, opened_store

Json = dict[str, Any]

_REASONS = {
    "guardrail": "asked again: guardrail",
    "invalid_output": "asked again: invalid output",
    "empty_reply": "asked again: empty reply",
    "forced_answer": "forced final answer",
}


def show(run: RunName = "last", /, *, json: AsJson = False) -> None:
    """Show a run's agents, calls, retries, tools and flags, and who spent what."""
    with opened_store() as store:
        shown = analysis.show(store, store.run(run))
    if json:
        print_json(shown)
    else:
        out = console()
        print_headline(out, shown)
        out.print()
        out.print(Text("\n").join(_tree_lines(shown["tree"])), soft_wrap=True)
        out.print()
        print_spending(out, shown)
        print_flags(out, shown["flag_messages"])


def print_headline(out: Console, run: Json) -> None:
    title = Text.assemble(plain(run["name"], "bold"), " ", (run["id"][:8], "cyan"))
    for note in (run["label"], run["state"] if run["state"] != "finished" else None):
        if note:
            title += plain(f"  [{note}]", "yellow")
    figures = [counted(run["calls"], "call")]
    if run["attempts"] > run["calls"]:
        figures.append(counted(run["attempts"], "attempt"))
    figures.append(f"{number(run['input_tokens'])} tokens in, {number(run['output_tokens'])} out")
    figures += ["cost unknown" if run["cost_usd"] is None else dollars(run["cost_usd"]), duration(run["seconds"])]
    partial = " (partial: a usage or price is missing)" if run["partial"] else ""
    out.print(Text.assemble(title, "  ", " · ".join(figures), (partial, "dim")), soft_wrap=True)


def print_spending(out: Console, run: Json) -> None:
    total = (run["input_tokens"] or 0) + (run["output_tokens"] or 0)

    def row(spent: Json) -> list[Any]:
        share = ((spent["input_tokens"] or 0) + (spent["output_tokens"] or 0)) / total if total else 0
        return [
            plain(spent["agent"] or "(no agent)", "bold"),
            spent["task"] or "",
            *(number(spent[key]) for key in ("calls", "attempts", "input_tokens", "output_tokens")),
            dollars(spent["cost_usd"]),
            Text.assemble(f"{share:4.0%} ", ("█" * round(share * 12), "blue")),
        ]

    if run["tasks"]:
        columns = ("agent", "task", ">calls", ">attempts", ">input", ">output", ">cost", "share of tokens")
        out.print(table(columns, map(row, run["tasks"])))


def print_flags(out: Console, flags: list[Json]) -> None:
    for flag in flags:
        out.print(_flag_line(flag), soft_wrap=True)


def _flag_line(flag: Json) -> Text:
    return plain(f"⚑ {flag['rule']}", "bold red") + plain(f": {flag.get('message') or 'raised'}", "not bold red")


def _tree_lines(nodes: list[Json]) -> Iterator[Text]:
    # Walking backwards tells whether a later sibling follows at each depth, which decides the guide lines.
    guides: list[str] = []
    continuing: list[bool] = []
    for node in reversed(nodes):
        depth = node["depth"]
        continuing = (continuing + [False] * (depth + 1))[: depth + 1]
        above = "".join("│  " if more else "   " for more in continuing[1:depth])
        guides.append(above + ("├─ " if continuing[depth] else "└─ ") if depth else "")
        continuing[depth] = True
    for node, guide in zip(nodes, reversed(guides), strict=True):
        yield Text.assemble((guide, "dim"), _line(node))


def _line(node: Json) -> Text:
    kind = node["kind"]
    if kind == "flag":
        return _flag_line(node)
    if kind == "call":
        line = _call_line(node)
    elif kind == "agent":
        limit = f", max_iter {node['max_iter']}" if "max_iter" in node else ""
        line = Text.assemble(plain(node.get("agent", node["name"]), "bold"))
        line += plain(f"  {node.get('task', 'no task')}{limit}", "dim")
    elif kind == "tool":
        line = Text.assemble(plain(f"tool {node.get('tool')}", "magenta"))
    else:
        line = Text.assemble(plain("attempt" if kind == "attempt" else node["name"].removeprefix("invoke_workflow ")))
    line.append("  unfinished" if node["seconds"] is None else f"  {duration(node['seconds'])}", "dim")
    if "error" in node:
        line += plain(f"  failed: {node['error']}", "red") + plain(
            f" {str(node.get('error_text', ''))[:80]}", "not bold dim"
        )
    return line


def _call_line(call: Json) -> Text:
    line = Text.assemble((f"call {call['call']}" if call["call"] else "embeddings", "green"))
    if call["call"] and call.get("iteration", call["call"]) != call["call"]:
        line.append(f" (iteration {call['iteration']})", "dim")
    line += plain(
        f"  {call.get('model', '')}  {number(call.get('input_tokens'))} → {number(call.get('output_tokens'))}"
    )
    if "cost_usd" in call:
        line.append(f"  {dollars(call['cost_usd'])}")
    attempts = counted(call["attempts"], "attempt") if call.get("attempts", 1) > 1 else None
    incomplete = f"response {call['incomplete']}" if "incomplete" in call else None
    for note in filter(None, (attempts, _REASONS.get(call.get("repeat_reason", "")), incomplete)):
        line += plain(f"  {note}", "yellow")
    return line
