"""What the three digest agents share. Each takes a scenario (base, tight or renamed) as its one argument."""

import os
import sys
from contextlib import contextmanager

from otel_llm.demo import digest
from otel_llm.demo.model import ScriptedModel

os.environ.setdefault("OPENAI_API_KEY", "unused")
MODEL = os.getenv("MODEL", "gpt-4o-mini")


@contextmanager
def scenario_and_url():
    with ScriptedModel(digest.script) as scripted:
        if "OPENAI_BASE_URL" not in os.environ:
            print("The model is scripted; set OPENAI_BASE_URL to use a real one.", file=sys.stderr)
        yield sys.argv[1] if len(sys.argv) > 1 else "base", os.getenv("OPENAI_BASE_URL", scripted.url)
