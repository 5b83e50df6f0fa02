"""Which API a path belongs to. This runs on the calling thread, so it imports no parser."""

import re
from functools import lru_cache

# The first match wins. Each name is a module in this package; its `read_request` then checks the body's shape.
_ROUTES = {
    "openai_chat": r"/chat/completions/?$",
}
_ANY_ROUTE = re.compile("|".join(f"(?P<{api}>{pattern})" for api, pattern in _ROUTES.items()))


@lru_cache(maxsize=512)
def api_of(path: str) -> str | None:
    match = _ANY_ROUTE.search(path)
    return match.lastgroup if match else None
