"""The memory tools that the MCP server offers, bound to one scope."""

import copy
from collections.abc import Callable
from typing import Any

from decklog._runtime import flows
from decklog._service import memory_tools as mcp_memory, schemas
from decklog._service.toolbox import Tool
from decklog._storage import values
from decklog._store.scope import Scope
from decklog.integrations._scopes import AnyScope, current_run, scope_finder
from decklog.integrations._tools import call_under_loop_guard


class MemoryTool:
    """Call it with the arguments that its JSON `schema` describes. No argument reaches another scope."""

    def __init__(self, find_scope: Callable[[], Scope], tool: Tool) -> None:
        self.name = tool.name
        self.description = tool.description
        self.schema: dict[str, Any] = copy.deepcopy(tool.schema)
        self._find_scope = find_scope
        self._tool = tool

    def __repr__(self) -> str:
        return f"<MemoryTool {self.name!r}>"

    def __call__(self, /, **arguments: Any) -> dict[str, Any]:
        scope, given = self._find_scope(), schemas.check_arguments(self._tool.schema, arguments)
        if self.name == "brief" and (run := current_run(scope)):
            given["run"] = run.ticket

        def perform() -> dict[str, Any]:
            return self._tool.answer(scope, given)

        if self._tool.writes:
            return perform()
        flow = call_under_loop_guard(scope, self.name, given, perform, poll=False, is_async=False)
        answer: dict[str, Any] = flows.drive(flow)
        return answer


def memory_tools(scope: AnyScope, *, hold_rules: bool = False) -> list[MemoryTool]:
    """The tools for the brief, memory, history and repeats. In a run, those that search are under its loop guard.

    With `hold_rules`, the model's rules, corrections, preferences and todos wait for a person, as does ending a rule.

    They are `brief`, `remember`, `recall`, `forget`, `search_history`, `read_history` and `check_repeat`. None of them
    logs the conversation: pass your loop's messages to `scope.history.append`.
    """
    find_scope = scope_finder(scope)
    tools = mcp_memory.memory_tools(hold_rules=values.check_flag(hold_rules, "hold_rules"))
    return [MemoryTool(find_scope, tool) for tool in tools]
