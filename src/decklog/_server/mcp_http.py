"""MCP over streamable HTTP, with no sessions, so that any copy of the server can take any request."""

from typing import cast

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from decklog._server import limits, mcp_tools, problems, rest
from decklog._server.mcp_tools import Context
from decklog._server.service import Service
from decklog._service import toolbox
from decklog._service.toolbox import Policy, Reply
from decklog.errors import CommitInDoubt, StoreUnavailable

_OUTAGES: dict[str | None, type[StoreUnavailable]] = {kind.code: kind for kind in (StoreUnavailable, CommitInDoubt)}


class McpEndpoint:
    """The token pins the scope, and the URL's `agent` and `subject` may narrow it. A model sees neither."""

    def __init__(self, service: Service, policy: Policy) -> None:
        self._service = service
        self._toolbox = mcp_tools.create_toolbox(policy)
        server = mcp_tools.build(self._toolbox, _is_read_only, self._call)
        # The security middleware has checked Host and Origin, so the SDK is given no settings for that.
        self.manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=limits.MAX_BODY_BYTES
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        query = rest.parse_query(request, rest.SCOPE_PARAMETERS)
        request.state.scope_names = request.state.caller.resolve_scope(query.get("agent"), query.get("subject"))
        await self.manager.handle_request(scope, receive, send)

    def _call(self, context: Context, name: str, arguments: object) -> Reply:
        state = cast(Request, context.request).state
        with self._service.open_scope(state.caller, "read", *state.scope_names) as scope:
            reply = self._toolbox.call(scope, name, arguments, read_only=_is_read_only(context))
        if outage := _OUTAGES.get(reply.error):
            problems.log.warning("%s", reply.text)
            return toolbox.error_reply(outage(problems.outage_message(outage.code)))
        return reply


def _is_read_only(context: Context) -> bool:
    return not cast(Request, context.request).state.caller.has_role("agent")
