"""Durable state and scoped memory for AI agents that run unattended."""

import importlib
from typing import TYPE_CHECKING

from decklog._handles.effects import Begun
from decklog._handles.run import Run
from decklog._handles.scope import Scope
from decklog._handles.store import Store, open
from decklog._storage.events import Event
from decklog._storage.listing import Listing
from decklog._work.alerts import Alert
from decklog._work.claims import Claim, ClaimRecord
from decklog._work.effects import Effect
from decklog._work.readings import Reading
from decklog._work.recovery import Absent, Failed, Happened, Pending, Probe, Repeat, Token
from decklog._work.runs import RunRecord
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
    from decklog import aio, testing
    from decklog._briefing.brief import Brief, Gap
    from decklog._memory.history import Conversation, Hit, Message
    from decklog._memory.memories import Memory
    from decklog._memory.repetition.entailment import EntailmentJudge
    from decklog._memory.repetition.verdicts import Match, Verdict
    from decklog._memory.said import SaidEntry, Say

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
    "Pending",
    "Probe",
    "Reading",
    "Refused",
    "Repeat",
    "Repeated",
    "Run",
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
    "open",
    "testing",
]


_HOME_OF = {
    "Brief": "_briefing.brief",
    "Gap": "_briefing.brief",
    "Memory": "_memory.memories",
    "Conversation": "_memory.history",
    "Hit": "_memory.history",
    "Message": "_memory.history",
    "SaidEntry": "_memory.said",
    "Say": "_memory.said",
    "Match": "_memory.repetition.verdicts",
    "Verdict": "_memory.repetition.verdicts",
    "EntailmentJudge": "_memory.repetition.entailment",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        # Loaded on first use: asyncio alone would double the start-up of a cron job.
        if name in ("aio", "integrations", "testing"):
            return importlib.import_module(f"{__name__}.{name}")
        if name in _HOME_OF:
            return getattr(importlib.import_module(f"{__name__}.{_HOME_OF[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
