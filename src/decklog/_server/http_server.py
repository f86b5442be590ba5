"""Runs the application under uvicorn."""

import signal
import socket

import uvicorn
from starlette.types import ASGIApp

from decklog.errors import Refused

_SHUTDOWN_SECONDS = 20  # Kubernetes and systemd wait longer than this before they kill.


def listen(host: str, port: int) -> socket.socket:
    """Bind before announcing the address, so that it already takes connections."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, UnicodeError, TypeError) as error:
        raise Refused(f"Cannot listen on {host} port {port}: {error}. Choose another --host or --port.") from None
    # asyncio sets this only on sockets of its own making. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: ASGIApp) -> uvicorn.Server:
    """From now on, SIGTERM and Ctrl-C stop the server without ending the process."""
    # There is no access log, since the sign-in link would be in it.
    config = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, server.handle_exit)  # uvicorn raises the signal again once it has stopped.
    return server
