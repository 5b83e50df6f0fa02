"""`otel-llm demo`."""

import os

import otel_llm
from otel_llm import settings as names
from otel_llm.cli.errors import checked_settings
from otel_llm.cli.output import console
from otel_llm.cli.show import show
from otel_llm.demo import complaints, crew
from otel_llm.demo.model import ScriptedModel


def demo() -> None:
    """Trace three agents against a scripted model on this machine. It needs no key and no server."""
    os.environ.update({names.STORE: checked_settings().store_path, "no_proxy": "127.0.0.1"})
    out = console()
    out.print("The model in this demo is scripted and runs on this machine. The tracing is real.\n", style="bold")
    otel_llm.instrument()
    with ScriptedModel(complaints.script) as model, otel_llm.run("şikâyet raporu", label="demo", max_calls=45):
        crew.weekly_report(model.url, rejections=3)
    otel_llm.flush()
    show("demo")
