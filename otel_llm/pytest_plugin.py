"""The `llm_trace` fixture, for asserting on a test's LLM calls."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from otel_llm.testing import Trace


@pytest.fixture
def llm_trace(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> "Iterator[Trace]":
    """Traces the test, and the Python programs that it starts, into a store of its own."""
    from otel_llm import settings, switch
    from otel_llm.testing import Trace

    path = str(tmp_path_factory.mktemp("otel-llm") / "store.db")
    was_on = switch.is_on()
    switch.uninstrument()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(settings.ENABLED, "true")
        patch.setenv(settings.STORE, path)
        patch.setenv(settings.COMMAND, str(settings.Command(os.urandom(16).hex(), request.node.originalname)))
        switch.instrument()
        yield Trace(path)
        switch.uninstrument()
    if was_on:
        switch.instrument()
