"""A provider's name from its host. A call is recognised without this; it only gets a better name."""

from functools import lru_cache

_DOMAINS = {
    "openai.com": "openai",
    "openai.azure.com": "azure.ai.openai",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "x.ai": "x_ai",
}


@lru_cache(maxsize=256)
def provider_at(host: str) -> str | None:
    return next((name for domain, name in _DOMAINS.items() if f".{host}".endswith(f".{domain}")), None)
