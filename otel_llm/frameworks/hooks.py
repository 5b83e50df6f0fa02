"""Wrappers for a framework's methods, in which an adapter's own mistakes cannot reach the application."""

from collections.abc import Callable
from typing import Any, TypeVar

from otel_llm.diagnostics import internal_error
from otel_llm.patching import Wrapper
from otel_llm.tracing.following import called_within
from otel_llm.tracing.scopes import Scope, current

T = TypeVar("T")


def guarded(action: Callable[..., T], /, *args: Any, **kwargs: Any) -> T | None:
    try:
        return action(*args, **kwargs)
    except Exception as error:
        internal_error(f"following a framework in {action.__module__}", error)
        return None


def around(begin: Callable[..., Scope | None]) -> Wrapper:
    """Runs the method, sync or async, inside the scope that `begin(instance, *args, **kwargs)` opens."""

    def wrapper(method: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return called_within(guarded(begin, instance, *args, **kwargs), lambda: method(*args, **kwargs))

    return wrapper


def before(note: Callable[[Scope, Any], object]) -> Wrapper:
    """Calls `note(current scope, instance)` ahead of the method."""

    def wrapper(method: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if scope := current.get():
            guarded(note, scope, instance)
        return method(*args, **kwargs)

    return wrapper
