"""Imported by otel_llm_startup.pth when OTEL_LLM_ENABLED is set to anything."""

try:
    from otel_llm import settings
    from otel_llm.diagnostics import say_once

    at_start = settings.Settings()
    if at_start.enabled:
        from otel_llm.switch import instrument

        instrument()
    for problem in at_start.problems:
        if problem.startswith(f"{settings.ENABLED}="):  # the others wait for the first call: a .env may mend them
            say_once(problem)
except Exception as error:
    import sys

    print(f"otel-llm: tracing is off, as it could not start: {error!r}", file=sys.stderr)
