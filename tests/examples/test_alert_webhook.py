import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "approvals.md"


def test_the_webhook_in_the_docs_receives_an_alert(sqlite_url, monkeypatch):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("ALERT_WEBHOOK", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DECKLOG_URL", sqlite_url)
        names = {}
        exec(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[-1], names)
        with names["store"] as store, pytest.raises(ZeroDivisionError):
            store.agent("billing").effect("refund:1", lambda: 1 / 0)

    assert [("decklog resolve refund:1" in body["text"]) for body in received] == [True]
