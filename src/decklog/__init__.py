"""Durable state and scoped memory for AI agents that run unattended."""

import importlib
from typing import TYPE_CHECKING

from decklog._storage import forking as _forking  # noqa: F401 - It must watch forks before anything is loaded late.
from decklog.errors import (
    AlreadyDone,
    ApprovalPending,
    ArgumentsChanged,
    Busy,
    Cancelled,
    CommitInDoubt,
    DecklogError,
    Denied,
    EffectFailed,
    InvalidInput,
    LeaseLost,
    Looping,
    NeedsReview,
    NotFound,
    OverLimit,
    Refused,
    Rejected,
    Repeated,
    StaleState,
    StoreUnavailable,
    TimedOut,
    Unfinished,
    VersionConflict,
    Waiting,
)

if TYPE_CHECKING:
    from decklog import aio, integrations, testing
    from decklog._brief.brief import Brief
    from decklog._brief.gaps import Gap
    from decklog._brief.past_briefs import PastBrief
    from decklog._effects.handle import Begun
    from decklog._effects.options import Absent, Failed, Happened, Pending, Probe, Repeat, Token
    from decklog._effects.records import Effect
    from decklog._history.messages import Conversation, Hit, Message
    from decklog._leases.claims import Claim, ClaimRecord
    from decklog._limits.handle import Limit
    from decklog._memory.changes import Consolidation, MemoryChange
    from decklog._memory.memories import Memory
    from decklog._memory.origins import Origin
    from decklog._repetition.entailment import EntailmentJudge
    from decklog._repetition.said import SaidEntry, Say
    from decklog._repetition.verdicts import Match, Verdict
    from decklog._runs.records import RunError, RunRecord
    from decklog._schedules.records import Schedule
    from decklog._state.readings import Reading
    from decklog._storage.listing import Listing
    from decklog._store.run import Run
    from decklog._store.scope import Scope
    from decklog._store.store import Store, open
    from decklog._trail.alerts import Alert
    from decklog._trail.events import Event
    from decklog._waits.records import Wait
    from decklog._worker.worker import Worker

__all__ = [
    "Absent",
    "Alert",
    "AlreadyDone",
    "ApprovalPending",
    "ArgumentsChanged",
    "Begun",
    "Brief",
    "Busy",
    "Cancelled",
    "Claim",
    "ClaimRecord",
    "CommitInDoubt",
    "Consolidation",
    "Conversation",
    "DecklogError",
    "Denied",
    "Effect",
    "EffectFailed",
    "EntailmentJudge",
    "Event",
    "Failed",
    "Gap",
    "Happened",
    "Hit",
    "InvalidInput",
    "LeaseLost",
    "Limit",
    "Listing",
    "Looping",
    "Match",
    "Memory",
    "MemoryChange",
    "Message",
    "NeedsReview",
    "NotFound",
    "Origin",
    "OverLimit",
    "PastBrief",
    "Pending",
    "Probe",
    "Reading",
    "Refused",
    "Rejected",
    "Repeat",
    "Repeated",
    "Run",
    "RunError",
    "RunRecord",
    "SaidEntry",
    "Say",
    "Schedule",
    "Scope",
    "StaleState",
    "Store",
    "StoreUnavailable",
    "TimedOut",
    "Token",
    "Unfinished",
    "Verdict",
    "VersionConflict",
    "Wait",
    "Waiting",
    "Worker",
    "aio",
    "integrations",
    "open",
    "testing",
]


# Loaded on first use, since a hook or a cron job pays for every module at every start.
_NAMES_IN = {
    "_brief.brief": ["Brief"],
    "_brief.gaps": ["Gap"],
    "_brief.past_briefs": ["PastBrief"],
    "_effects.handle": ["Begun"],
    "_effects.options": ["Absent", "Failed", "Happened", "Pending", "Probe", "Repeat", "Token"],
    "_effects.records": ["Effect"],
    "_history.messages": ["Conversation", "Hit", "Message"],
    "_leases.claims": ["Claim", "ClaimRecord"],
    "_limits.handle": ["Limit"],
    "_memory.changes": ["Consolidation", "MemoryChange"],
    "_memory.memories": ["Memory"],
    "_memory.origins": ["Origin"],
    "_repetition.entailment": ["EntailmentJudge"],
    "_repetition.said": ["SaidEntry", "Say"],
    "_repetition.verdicts": ["Match", "Verdict"],
    "_runs.records": ["RunError", "RunRecord"],
    "_schedules.records": ["Schedule"],
    "_state.readings": ["Reading"],
    "_storage.listing": ["Listing"],
    "_store.run": ["Run"],
    "_store.scope": ["Scope"],
    "_store.store": ["Store", "open"],
    "_trail.alerts": ["Alert"],
    "_trail.events": ["Event"],
    "_waits.records": ["Wait"],
    "_worker.worker": ["Worker"],
}
_HOME_OF = {name: module for module, names in _NAMES_IN.items() for name in names}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in ("aio", "integrations", "testing"):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _HOME_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOME_OF[name]}"), name)
        return found

    def __dir__():
        return sorted({*globals(), *__all__})
