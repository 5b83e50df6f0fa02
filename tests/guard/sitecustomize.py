"""Loaded by the tests and by every Python that they start: nothing may reach beyond loopback."""

import sys


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host and host not in ("localhost", "::1") and not host.startswith("127."):
        raise OSError(f"the tests stay on loopback, and {host} is not")


sys.addaudithook(_refuse_other_hosts)
