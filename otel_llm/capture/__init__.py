"""Hooks on HTTP clients. Each hands over an `Exchange`, and knows nothing of providers or frameworks."""

from otel_llm.patching import Integration

CLIENTS = (
    Integration("httpx", "httpx", "otel_llm.capture.httpx"),
    Integration("httpx2", "httpx2", "otel_llm.capture.httpx"),
    Integration("aiohttp", "aiohttp", "otel_llm.capture.aiohttp"),
    Integration("urllib3", "urllib3", "otel_llm.capture.urllib3"),  # beneath requests and botocore
)
