"""`otel-llm run`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import otel_llm
from otel_llm import settings as names
from otel_llm.analysis.show import flag_messages
from otel_llm.cli.budget_options import BudgetOptions
from otel_llm.cli.errors import Failed, checked_settings
from otel_llm.cli.output import console
from otel_llm.cli.reading import Flag, opened_store
from otel_llm.cli.show import print_flags, print_headline
from otel_llm.settings import Command, Settings
from otel_llm.tracing.command import close_command

_SUMMARISED = 10


def run(
    *command: Annotated[str, Parameter(allow_leading_hyphen=True)],
    label: str | None = None,
    budgets: BudgetOptions | None = None,
    enforce: Flag = False,
    http_spans: Flag = False,
    server: Flag = False,
) -> int:
    """Trace a command, print a summary to stderr, and exit with the command's code.

    Parameters
    ----------
    command
        The program and its arguments, after `--`.
    label
        A label for its runs.
    enforce
        Refuse the call that would pass a budget, instead of only flagging it.
    http_spans
        Also trace the httpx requests that tools make.
    server
        The command does not end, so its calls are not one run.
    """
    if not command:
        raise Failed("name a command, as in: otel-llm run -- python app.py", code=2)
    this = Command(os.urandom(16).hex(), "" if server else _name_of(command))
    given = {
        names.ENABLED: "true",
        names.COMMAND: str(this),
        names.HTTP_SPANS: "true" if http_spans else None,
        names.RUN_LABEL: label,
        names.ENFORCE: "true" if enforce else None,
    }
    environ = (budgets or BudgetOptions()).environment(**given)
    environ[names.STORE] = checked_settings(environ).store_path  # absolute, since the command may change folder
    started = time.time_ns()
    code = execute(command, environ)
    try:
        _summarise(Settings(environ), started, code)
    except Failed as failure:  # the command's exit code matters more
        print(f"otel-llm: {failure.lines[0]}", file=sys.stderr)
    return code


def execute(command: tuple[str, ...], environ: dict[str, str]) -> int:
    try:
        child = subprocess.Popen(command, env=environ, close_fds=False)
    except OSError as error:
        raise Failed(f"cannot run {command[0]}: {error.strerror}", code=127 if error.errno == 2 else 126) from None
    # A terminal sends Ctrl-C to the command itself.
    signal.signal(signal.SIGINT, lambda number, _: None if os.isatty(0) else child.send_signal(number))
    signal.signal(signal.SIGTERM, lambda number, _: child.send_signal(number))
    code = child.wait()
    return code if code >= 0 else 128 - code


def _name_of(command: tuple[str, ...]) -> str:
    """The script, module or program. Other arguments may be the user's input, which a name must not hold."""
    for before, word in zip(("", *command), command, strict=False):
        if before == "-m" or (word.endswith((".py", ".js", ".mjs", ".sh")) and os.path.isfile(word)):
            return word if before == "-m" else Path(word).stem
    return Path(command[0]).name


def _summarise(settings: Settings, started_ns: int, code: int) -> None:
    assert settings.command
    out = console(stderr=True)
    close_command(settings, started_ns, code)
    with opened_store() as store:
        runs = store.runs("command_id = ? AND start_ns >= ?", (settings.command.id, started_ns))
        for each in reversed(runs[:_SUMMARISED]):
            print_headline(out, each.summary())
            print_flags(out, flag_messages(store.spans(each)) if each.flags else [])
    if runs:
        more = f"{len(runs) - _SUMMARISED:,} earlier runs: otel-llm runs. " if len(runs) > _SUMMARISED else ""
        out.print(f"{more}See more with: otel-llm show {runs[0].id[:8]}", style="dim")
    else:
        out.print(
            f"otel-llm: no LLM call was seen. The command's Python must have otel-llm {otel_llm.__version__} installed;"
            " `otel-llm doctor` names other causes.",
            soft_wrap=True,
        )
