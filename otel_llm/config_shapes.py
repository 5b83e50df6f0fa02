"""The keys of the files that users write."""

from otel_llm.config_files import Keys, Named, Value
from otel_llm.settings import amount


def _rate(text: str) -> float:
    return amount(text) if float(text) else 0.0


_RATE = Value(_rate, "US dollars per million tokens, such as 0.60", {"type": "number", "minimum": 0})
PRICES = Named(
    Keys(dict.fromkeys(("input", "output", "cache_read", "cache_write"), _RATE), required=("input", "output"))
)
