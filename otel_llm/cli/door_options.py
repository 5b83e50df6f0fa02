"""The flags with which a server is opened to other machines."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from otel_llm.serving import Address, Door
from otel_llm.settings import Settings


@Parameter(name="*")
@dataclass
class DoorOptions:
    tls_cert: str | None = None
    "Serve TLS with this PEM certificate."
    tls_key: str | None = None
    "The certificate's key."
    no_token: Annotated[bool, Parameter(name="--no-token", negative=())] = False
    "Listen off loopback without OTEL_LLM_TOKEN, open to anyone who can reach it."

    def door(self, settings: Settings, *addresses: Address) -> Door:
        door = Door(settings.token, self.tls_cert, self.tls_key)
        door.check(list(addresses), self.no_token)
        return door
