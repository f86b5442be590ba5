"""Where the public names are, for the pinned surface and for the reference."""

MODULES = [
    "decklog",
    "decklog.testing",
    "decklog.integrations",
    "decklog.integrations.langchain",
    "decklog.integrations.langgraph",
    "decklog.integrations.openai_agents",
    "decklog.integrations.pydantic_ai",
]
HANDLES = "runs effects schedules limits claims state memory history said".split()
"""The attributes of a scope that have methods of their own."""
MADE_BY_USERS = (
    "Token Probe Repeat Happened Absent Pending Failed Say EntailmentJudge Clock Session Decklog Worker".split()
)
"""The classes whose constructors are public."""


def is_framework_hook(kind, name):
    """An adapter overrides such a method for its framework to call. Its name and arguments are not ours to promise."""
    return any(name in vars(base) for base in kind.__mro__ if base.__module__.startswith(("langchain", "pydantic_ai")))
