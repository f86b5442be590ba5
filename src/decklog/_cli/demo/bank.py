"""A bank on a local port, with a ledger of its own. It removes no duplicates: asked twice, it pays twice."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self


class Bank(ThreadingTCPServer):
    """`POST /refunds` pays. `GET /refunds` gives the ledger, and `GET /refunds/ORDER` one order's part of it."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.port = self.server_address[1]
        self.ledger: list[dict[str, Any]] = []
        self.requests: list[str] = []
        self.instead_of_next_receipt: Callable[[], None] | None = None

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    server: Bank

    def do_POST(self) -> None:
        self.server.requests.append(f"POST {self.path}")
        refund = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        refund["receipt"] = f"R-{len(self.server.ledger) + 1:03}"
        self.server.ledger.append(refund)
        fault, self.server.instead_of_next_receipt = self.server.instead_of_next_receipt, None
        if fault:
            fault()
        else:
            self._reply(refund)

    def do_GET(self) -> None:
        self.server.requests.append(f"GET {self.path}")
        order = self.path.removeprefix("/refunds").strip("/")
        self._reply([refund for refund in self.server.ledger if order in ("", str(refund["order"]))])

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the server's log out of the story."""

    def _reply(self, document: object) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())
