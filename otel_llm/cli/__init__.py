"""The `otel-llm` command. Exit codes: 0 done, 1 not found or a check failed, 2 bad usage or settings."""

import os
import sys

from cyclopts import App, CycloptsError

from otel_llm import __version__
from otel_llm.cli.errors import Failed
from otel_llm.diagnostics import one_line

app = App(
    name="otel-llm",
    version=__version__,
    help="What exactly did each agent see, and which run is blowing up?",
    help_format="plaintext",
    result_action="return_value",
)
# By import path, so that a command loads only what it needs.
for _command, _target in {
    "demo": "demo:demo",
    "run": "run:run",
    "runs": "runs:runs",
    "show": "show:show",
    "saw": "saw:saw",
    "doctor": "doctor:doctor",
}.items():
    app.command(f"otel_llm.cli.{_target}", name=_command)


def main() -> int:
    try:
        return app(exit_on_error=False) or 0
    except CycloptsError:  # already printed
        return 2
    except Failed as failure:
        for line in failure.lines:
            print(f"otel-llm: {one_line(line)}", file=sys.stderr)
        return failure.code
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
