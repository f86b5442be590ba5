"""Writes memory as a model's tools do, for the tests of what a model may change."""

from dataclasses import replace

from decklog._memory import checks, requests, writes
from decklog.integrations import memory_tools


class Model:
    def __init__(self, scope, *, holds_rules=False):
        self._core, self._address, self._holds_rules = scope._core, scope._address, holds_rules

    def remember(self, text, *, kind="fact", source="model", **options):
        new = checks.new_memory(self._core.zone, text, kind=kind, source=source, **options)
        as_model = replace(new, by_model=True, holds_rules=self._holds_rules)
        return writes.embed_and_write(self._core, self._address, as_model, None)

    def forget(self, memory_id, *, erase=False):
        return self._core.database.write(
            lambda tx: writes.forget(tx, self._address, memory_id, erase=erase, holds_rules=self._holds_rules)
        )


class Tools:
    """A model's real tools. Each is a method, which returns the tool's answer or raises its error."""

    def __init__(self, scope, *, holds_rules=False):
        self._tools = {tool.name: tool for tool in memory_tools(scope, hold_rules=holds_rules)}

    def __getattr__(self, name):
        return self._tools[name]

    def remember(self, text, **arguments):
        return self._tools["remember"](text=text, **arguments)

    def forget(self, memory_id, *, erase=False):
        return self._tools["forget"](id=memory_id, erase=erase)


def stored(scope, answer):
    """The memory that a tool's answer names."""
    return next(memory for memory in scope.memory.all() if memory.id == answer["id"])


def open_requests(scope):
    return scope._core.database.read(lambda tx: requests.list_open(tx, scope._address, None))


def grant(scope, request):
    scope._core.database.write(lambda tx: writes.grant(tx, scope._address, request.id, None))


def decline(scope, request):
    scope._core.database.write(lambda tx: writes.decline(tx, scope._address, request.id, None))
