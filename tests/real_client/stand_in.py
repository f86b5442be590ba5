"""A stand-in for Anthropic's Messages API on loopback. It plays scripts, and keeps every request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count


class StandIn(ThreadingHTTPServer):
    """`scripts` maps a prompt to its replies. Each is a text, a tool's name and input, or a function of the request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts, self.requests, self.refused = {}, {}, []
        self._numbers = count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply_to(self, request):
        """Find the latest prompt that has a script, and go on from the replies that follow it."""
        step = 0
        for message in reversed(request["messages"] if request.get("tools") else []):
            if message["role"] == "assistant":
                step += 1
            elif prompt := next((each for each in self.scripts if each in map(str.strip, texts(message))), None):
                self.requests.setdefault(prompt, []).append(request)
                reply = self.scripts[prompt][min(step, len(self.scripts[prompt]) - 1)]
                return reply(request) if callable(reply) else reply
        return "OK"

    def stream(self, request):
        reply, number = self.reply_to(request), next(self._numbers)
        if isinstance(reply, str):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
        else:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": reply[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply[1])}
        usage, stop = {"input_tokens": 1, "output_tokens": 1}, "end_turn" if isinstance(reply, str) else "tool_use"
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": [], "usage": usage}
        events = {
            "message_start": {"message": {**message, "model": request["model"]}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
            "message_stop": {},
        }
        return "".join(
            f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in events.items()
        )


def texts(message):
    """Yield the texts of a message, with those in the results of tools."""
    content = message.get("content") or []
    for block in [{"text": content}] if isinstance(content, str) else content:
        yield from [block["text"]] if "text" in block else texts(block)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not request.get("stream"):
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        return self.wfile.write(self.server.stream(request).encode())

    def do_CONNECT(self):
        """It is the client's proxy too, so that a request to any other host ends here."""
        self.server.refused.append(self.path)
        self.send_error(403)

    def log_message(self, *parts):
        pass
