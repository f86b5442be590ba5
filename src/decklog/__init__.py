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
    Refused,
    Repeated,
    StaleState,
    StoreUnavailable,
    Unfinished,
    VersionConflict,
)

if TYPE_CHECKING:
    from decklog import aio, integrations, testing
    from decklog._briefing.brief import Brief, Gap
    from decklog._briefing.told import PastBrief
    from decklog._handles.effects import Begun
    from decklog._handles.run import Run
    from decklog._handles.scope import Scope
    from decklog._handles.store import Store, open
    from decklog._memory.history import Conversation, Hit, Message
    from decklog._memory.memories import Memory
    from decklog._memory.repetition.entailment import EntailmentJudge
    from decklog._memory.repetition.verdicts import Match, Verdict
    from decklog._memory.said import SaidEntry, Say
    from decklog._storage.events import Event
    from decklog._storage.listing import Listing
    from decklog._work.alerts import Alert
    from decklog._work.claims import Claim, ClaimRecord
    from decklog._work.effects import Effect
    from decklog._work.readings import Reading
    from decklog._work.recovery import Absent, Failed, Happened, Pending, Probe, Repeat, Token
    from decklog._work.runs import RunError, RunRecord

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
    "Listing",
    "Looping",
    "Match",
    "Memory",
    "Message",
    "NeedsReview",
    "NotFound",
    "PastBrief",
    "Pending",
    "Probe",
    "Reading",
    "Refused",
    "Repeat",
    "Repeated",
    "Run",
    "RunError",
    "RunRecord",
    "SaidEntry",
    "Say",
    "Scope",
    "StaleState",
    "Store",
    "StoreUnavailable",
    "Token",
    "Unfinished",
    "Verdict",
    "VersionConflict",
    "aio",
    "integrations",
    "open",
    "testing",
]


# Loaded on first use, since a hook or a cron job pays for every module at every start.
_NAMES_IN = {
    "_briefing.brief": ["Brief", "Gap"],
    "_briefing.told": ["PastBrief"],
    "_handles.effects": ["Begun"],
    "_handles.run": ["Run"],
    "_handles.scope": ["Scope"],
    "_handles.store": ["Store", "open"],
    "_memory.history": ["Conversation", "Hit", "Message"],
    "_memory.memories": ["Memory"],
    "_memory.repetition.entailment": ["EntailmentJudge"],
    "_memory.repetition.verdicts": ["Match", "Verdict"],
    "_memory.said": ["SaidEntry", "Say"],
    "_storage.events": ["Event"],
    "_storage.listing": ["Listing"],
    "_work.alerts": ["Alert"],
    "_work.claims": ["Claim", "ClaimRecord"],
    "_work.effects": ["Effect"],
    "_work.readings": ["Reading"],
    "_work.recovery": ["Absent", "Failed", "Happened", "Pending", "Probe", "Repeat", "Token"],
    "_work.runs": ["RunError", "RunRecord"],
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
