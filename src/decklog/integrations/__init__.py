"""Tools that act once, a loop guard and memory tools, for a plain loop on any model's SDK.

The modules `langchain`, `langgraph`, `openai_agents` and `pydantic_ai` put them into those frameworks, and load only
when used.
"""

import importlib
from typing import TYPE_CHECKING

from decklog._service.toolbox import Reply
from decklog.integrations._memory import MemoryTool, memory_tools
from decklog.integrations._replies import acall_tool, call_tool
from decklog.integrations._tools import once, read_only

__all__ = ["MemoryTool", "Reply", "acall_tool", "call_tool", "memory_tools", "once", "read_only"]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in ("langchain", "langgraph", "openai_agents", "pydantic_ai"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
