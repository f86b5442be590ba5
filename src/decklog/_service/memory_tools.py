"""A model's tools for the brief, memory, history and the check for repeats."""

from typing import Any

from decklog._brief import brief as briefs
from decklog._service.history_tools import history_tools
from decklog._service.recall_tool import RECALL
from decklog._service.remember_tools import forget_tool, remember_tool
from decklog._service.repetition_tools import repetition_tools
from decklog._service.schemas import TEXT, TEXTS, described, fields
from decklog._service.toolbox import Tool
from decklog._storage import values, zones
from decklog._store.scope import Scope

_BUDGET = 2000
_FIRST_WORDS = 48  # This many characters tell a model which line of the brief an id belongs to.


def memory_tools(*, hold_rules: bool = False, ties_files: bool = False) -> list[Tool]:
    remember = remember_tool(hold_rules, ties_files)
    return [_BRIEF, remember, RECALL, forget_tool(hold_rules), *history_tools(), *repetition_tools()]


def _brief(scope: Scope, task: str, needs: Any = (), run: str | None = None) -> dict[str, Any]:
    core = scope._core
    if run is None:
        brief, shown = briefs.make(core, scope._address, task, budget=_BUDGET, needs=needs, run=None)
    else:
        brief, shown = scope.runs.resume(run)._make_brief(task, _BUDGET, needs)
    now = values.to_datetime(core.database.read(lambda tx: tx.now))
    return {
        "today": f"{zones.local_time(now, core.zone):%A %Y-%m-%d}",
        "text": brief.text,
        "gaps": [{"kind": gap.kind, "about": gap.about} for gap in brief.gaps],
        "memories": [{"id": memory.id, "text": values.excerpt(memory.text, _FIRST_WORDS)} for memory in shown],
    }


_BRIEF = Tool(
    "brief",
    "Call this first. Gives today's date, the standing rules, promises that are due, what bears on the task, and "
    "`gaps`: what is missing, stale or in doubt. Follow the rules, and do not guess across a gap.",
    fields(
        {"task": described(TEXT, "One request, in the user's words.")},
        needs=described(TEXTS, "State or memory keys that it depends on."),
        run=described(TEXT, "Your run's ticket."),
    ),
    _brief,
    writes="run",
    only_keeps_books=True,
)
