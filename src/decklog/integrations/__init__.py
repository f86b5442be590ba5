"""Tools that act once, a loop guard and memory tools, for a plain loop on any model's SDK.

The modules `langchain`, `langgraph`, `openai_agents` and `pydantic_ai` put them into those frameworks, and load only
when used.

These adapters put a conversation's first brief in the system prompt and leave it there, so that prompt caches keep
working. What is new later comes in a short message with the user's role, which begins with a random mark that a
customer does not know. For the caches to work, your own instructions and tools must stay the same too. Name each
conversation, by a `thread_id`, a `Session` or a `conversation_id`, since one without a name is known only by its run
and its first message. Erasing a memory that was shown gives the conversation a fresh system prompt.

Under a worker they save each reply of the model, and each successful result of a tool that is plain JSON data of up to
4 MB. A tool whose result was saved is skipped on resuming, so it cannot pass anything on by changing shared objects. A
request that was under way in a crash is made again. Saved replies are exported and pruned with their run, and erased
with what they quote.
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
