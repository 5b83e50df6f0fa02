"""How a command fails: with a line that names the cause, never a traceback."""

import os
from collections.abc import Mapping

from otel_llm.settings import Settings


class Failed(Exception):
    def __init__(self, *lines: str, code: int = 1) -> None:
        self.lines = lines
        self.code = code


def checked_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    settings = Settings(environ)
    if settings.problems:
        raise Failed(*settings.problems, code=2)
    return settings
