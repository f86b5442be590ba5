"""A webhook on a loopback port, which takes Apprise's JSON notifications, refuses them or never answers."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

SECRET = "s3cr3t-path"


class Inbox:
    """`answer` gives the HTTP status for a message's text, or `None` to hang."""

    def __init__(self, answer: Callable[[str], int | None] = lambda text: 200) -> None:
        self.answer = answer
        self.tried: list[str] = []
        self.taken: list[dict[str, str]] = []
        self._closed = threading.Event()
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = inbox.answer(body["message"])
                if status == 200:
                    inbox.taken.append(body)
                inbox.tried.append(body["message"])
                if status is None:
                    inbox._closed.wait()
                    return
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://user:{SECRET}@127.0.0.1:{self._server.server_port}/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def count(self, text: str) -> int:
        return sum(text in body["message"] for body in self.taken)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
