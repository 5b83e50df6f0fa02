"""Keeping a scope around a function's work, whether that happens at once, when awaited, or step by step."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import wraps
from typing import Any

from otel_llm import attributes as A
from otel_llm.tracing.scopes import Scope, current

Begin = Callable[[tuple[Any, ...], dict[str, Any]], Scope | None]


def follow(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    """`function`, with a scope from `begin(args, kwargs)` around each call. It stays the same kind of function."""

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from steps_within(begin(args, kwargs), function(*args, **kwargs)))

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        scope, steps = begin(args, kwargs), function(*args, **kwargs)
        step, inside = steps.asend(None), _Steps(scope)
        with _Closing(scope):
            while True:
                try:
                    with inside:
                        item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = steps.asend((yield item))
                except BaseException as error:
                    step = steps.athrow(error)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await awaited_within(begin(args, kwargs), lambda: function(*args, **kwargs))

    def plain(*args: Any, **kwargs: Any) -> Any:
        return called_within(begin(args, kwargs), lambda: function(*args, **kwargs))

    if inspect.isasyncgenfunction(function):
        return wraps(function)(async_generator)
    if inspect.isgeneratorfunction(function):
        return wraps(function)(generator)
    return wraps(function)(coroutine if inspect.iscoroutinefunction(function) else plain)


def called_within(scope: Scope | None, work: Callable[[], Any]) -> Any:
    if scope is None:
        return work()
    try:
        with _Steps(scope):
            result = work()
    except BaseException as error:
        scope.close(error)
        raise
    if inspect.iscoroutine(result):  # a plain function that only prepared the work
        return awaited_within(scope, lambda: result)
    with _Closing(scope):
        return _noted(scope, result)


async def awaited_within(scope: Scope | None, work: Callable[[], Awaitable[Any]]) -> Any:
    with _Closing(scope), _Steps(scope):
        return _noted(scope, await work())


def steps_within(scope: Scope | None, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Between steps the consumer runs, and its calls are not the generator's."""
    resume: Callable[[Any], Any] = steps.send
    value, inside = None, _Steps(scope)
    with _Closing(scope):
        while True:
            try:
                with inside:
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = steps.send, (yield item)
            except BaseException as error:
                resume, value = steps.throw, error


def _noted(scope: Scope | None, result: Any) -> Any:
    if scope and scope.kind == "tool":
        scope.keep(A.TOOL_RESULT, result)
    return result


class _Steps:
    """Enters the scope for one step. A scope that the work left open over a `yield` is current again at the next."""

    def __init__(self, scope: Scope | None) -> None:
        self._scope = self._innermost = scope

    def __enter__(self) -> None:
        if self._scope:
            self._scope.enter()
            current.set(self._innermost)

    def __exit__(self, *_: object) -> None:
        if self._scope:
            self._innermost = current.get()
            current.set(self._scope)
            self._scope.leave()


class _Closing:
    def __init__(self, scope: Scope | None) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._scope:
            self._scope.close(error)
