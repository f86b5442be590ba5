"""A proxy in front of the suite's own PostgreSQL, which drops connections at chosen moments."""

import contextlib
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Literal, Self, TypeAlias
from urllib.parse import quote

from support.postgres import PostgresServer

Moment: TypeAlias = Literal["before", "during", "after"]
"""The server never gets the request; it carries it out, but the reply is lost; or the reply arrives first."""

COMMIT = b"COMMIT\0"

_SOCKET = ".s.PGSQL.5432"
_ANSWERED = (b"Q", b"S")  # A query, and the Sync that ends a prepared one.
_READY = b"Z"
_PROCESS_ID = b"K"


class Proxy:
    """As a context manager, it listens inside the block, on a socket in a folder of its own.

    With `own_greeting` it gives its clients a made-up process id in place of the server's, as a pooler does.
    """

    def __init__(self, server: PostgresServer, *, own_greeting: bool = False) -> None:
        self._own_greeting = own_greeting
        self.dropped = 0
        """How many of the drops that `drop` asked for have taken place."""
        self._server = server
        self._folder = Path(tempfile.mkdtemp(prefix="decklog-proxy-", dir="/tmp"))
        self._listener = socket.socket(socket.AF_UNIX)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._guard = threading.Lock()
        self._clients: set[socket.socket] = set()
        self._planned: list[tuple[Moment, tuple[bytes, ...]]] = []
        self._closing = False

    def url(self, direct: str) -> str:
        """The URL that reaches the same store through this proxy."""
        assert direct.startswith(self._server.url), "That store is not on this proxy's server."
        return direct.replace(quote(str(self._server.folder)), quote(str(self._folder)))

    def drop(self, moment: Moment, *words: bytes) -> None:
        """Drop the connection that next sends a request with all these words in it, once."""
        with self._guard:
            self._planned.append((moment, words))

    def drop_all(self) -> int:
        """Drop every connection now, and return how many there were."""
        with self._guard:
            for client in self._clients:
                with contextlib.suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
            return len(self._clients)

    def __enter__(self) -> Self:
        self._listener.bind(str(self._folder / _SOCKET))
        self._listener.listen()
        self._acceptor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing = True
        with socket.socket(socket.AF_UNIX) as waker:
            waker.connect(str(self._folder / _SOCKET))
            self._acceptor.join()
        self._listener.close()
        self.drop_all()
        shutil.rmtree(self._folder)

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            if self._closing:
                client.close()
                return
            with self._guard:
                self._clients.add(client)
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as server:
            with contextlib.suppress(OSError, EOFError):
                server.connect(str(self._server.folder / _SOCKET))
                self._relay(client, server)
            with self._guard:
                self._clients.remove(client)

    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        with client.makefile("rb") as requests, server.makefile("rb") as replies:
            server.sendall(_message(requests, typed=False))
            _pass_reply(replies, lambda message: client.sendall(self._greeting(message)))
            moment = None
            while moment is None:
                request = _message(requests)
                moment = self._due(request)
                if moment != "before":
                    server.sendall(request)
                    if request.startswith(_ANSWERED):
                        _pass_reply(replies, len if moment == "during" else client.sendall)

    def _greeting(self, message: bytes) -> bytes:
        if self._own_greeting and message.startswith(_PROCESS_ID):
            return message[:5] + b"\x7f\xff\xff\xff" + message[9:]
        return message

    def _due(self, request: bytes) -> Moment | None:
        with self._guard:
            for moment, words in self._planned:
                if all(word in request for word in words):
                    self._planned.remove((moment, words))
                    self.dropped += 1
                    return moment
        return None


def _pass_reply(replies: BinaryIO, deliver: Callable[[bytes], object]) -> None:
    message = b""
    while not message.startswith(_READY):
        message = _message(replies)
        deliver(message)


def _message(stream: BinaryIO, *, typed: bool = True) -> bytes:
    """A type byte, which only the first message lacks, then a length that counts itself, then the body."""
    size = 5 if typed else 4
    head = stream.read(size)
    if len(head) < size:
        raise EOFError
    return head + stream.read(int.from_bytes(head[-4:]) - 4)
