"""`otel-llm proxy`."""

import asyncio
import os
import socket
import sys
from typing import Annotated

from cyclopts import Parameter, validators

from otel_llm import settings as names
from otel_llm.cli.budget_options import BudgetOptions
from otel_llm.cli.door_options import DoorOptions
from otel_llm.cli.errors import Failed, checked_settings, recording_path
from otel_llm.cli.reading import Flag
from otel_llm.proxy import running
from otel_llm.proxy.callers import IDLE_SECONDS
from otel_llm.proxy.relay import Relay
from otel_llm.serving import Address, CannotServe, Door, HttpServer, on_stop_signal


def proxy(
    *,
    upstream: str,
    listen: str = "127.0.0.1:4322",
    record: str | None = None,
    idle: Annotated[float, Parameter(validator=validators.Number(gt=0, lt=10**9))] = IDLE_SECONDS,
    enforce: Flag = False,
    budgets: BudgetOptions | None = None,
    access: DoorOptions | None = None,
) -> None:
    """Pass requests on to one upstream, and trace the LLM calls among them.

    Parameters
    ----------
    upstream
        The provider's URL. Each request's path is appended to it.
    listen
        Where to listen.
    record
        Also append each attempt to this JSON Lines file.
    idle
        A labelled run ends after this many seconds without a call.
    enforce
        Refuse the call that would pass a budget, instead of only flagging it.
    """
    given = {names.RECORD: recording_path(record), names.ENFORCE: "true" if enforce else None}
    os.environ.update((budgets or BudgetOptions()).environment(**given))
    os.environ.setdefault("OTEL_SERVICE_NAME", checked_settings().service.replace("otel-llm", "otel-llm-proxy"))
    try:
        address = Address.parse(listen)
        door = (access or DoorOptions()).door(checked_settings(), address)
        with running.traced_relay(upstream, door, idle) as relay, address.listen() as listening:
            address = address._replace(port=listening.getsockname()[1])
            print(f"otel-llm: passing {address} on to {upstream}", file=sys.stderr, flush=True)
            asyncio.run(_serve(relay, door, listening))
    except CannotServe as error:
        raise Failed(str(error), code=2) from None


async def _serve(relay: Relay, door: Door, listening: socket.socket) -> None:
    on_stop_signal(server := HttpServer(relay, door))
    await running.serve(relay, server, listening)
