"""A model's tools as an MCP server, on standard input and output or over HTTP."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeAlias

import anyio
from anyio import to_thread
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from decklog import Scope
from decklog._service.memory_tools import memory_tools
from decklog._service.toolbox import Policy, Reply, Tool, Toolbox
from decklog._service.work_tools import work_tools

Context: TypeAlias = ServerRequestContext[Any, Any]

_INSTRUCTIONS = (
    "decklog is your memory and your record of work, and outlives this conversation. Call brief before a task. "
    "Remember corrections and decisions as they are made. Recall or search before you say that you do not know."
)


def create_toolbox(policy: Policy) -> Toolbox:
    return Toolbox([*memory_tools(hold_rules=policy.hold_rules), *work_tools(policy.effects)])


def build(
    toolbox: Toolbox, is_read_only: Callable[[Context], bool], call: Callable[[Context, str, object], Reply]
) -> Server[Any]:
    """The SDK's high-level server would accept unknown arguments. `call` runs on a worker thread."""
    declared = {name: _declare(tool) for name, tool in toolbox.tools.items()}

    async def list_tools(context: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        offered = toolbox.offered(read_only=is_read_only(context))
        return types.ListToolsResult(tools=[declared[tool.name] for tool in offered])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        reply = await to_thread.run_sync(call, context, params.name, params.arguments)
        return types.CallToolResult(content=[types.TextContent(text=reply.text)], is_error=reply.error is not None)

    return Server(
        "decklog",
        version=version("decklog"),
        instructions=_INSTRUCTIONS,
        get_tool_input_schema=lambda name: toolbox.tools[name].schema if name in toolbox.tools else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve_stdio(scope: Scope, policy: Policy, *, read_only: bool) -> None:
    """Serve until standard input ends. Meanwhile the SDK points standard output at standard error."""
    toolbox = create_toolbox(policy)
    server = build(
        toolbox,
        lambda context: read_only,
        lambda context, name, arguments: toolbox.call(scope, name, arguments, read_only=read_only),
    )

    async def serve() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(serve)


def _declare(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=not tool.writes, destructive_hint=False, open_world_hint=False)
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints)
