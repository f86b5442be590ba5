"""Every table whose rows belong to a scope. Erasure, export and restore all go by this list."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScopedTable:
    name: str
    record: str | None
    """The name of one row in an export, or `None` if the table is not exported."""
    key: str = ""
    """The columns that identify a row within its scope. If none are given, all do."""
    corpus: str | None = None
    """The search index that its rows are in."""
    interleaved: bool = False
    """Whether the order of its rows matters across scopes too."""
    outlives_erasure: bool = False

    @property
    def key_columns(self) -> list[str]:
        return self.key.split()


# A restore goes down this list and an erasure up it, so a row comes after what it needs, even if either is cut short.
TABLES = (
    ScopedTable("decklog_erasures", "erasure", "parent", outlives_erasure=True),
    ScopedTable("decklog_remnants", "remnant", "digest"),
    ScopedTable("decklog_spending", "spending", "id account", outlives_erasure=True),
    ScopedTable("decklog_limits", "limit", "name"),
    ScopedTable("decklog_effects", "effect", "key"),
    ScopedTable("decklog_runs", "run", "key"),
    ScopedTable("decklog_timers", "timer", "run kind name"),
    ScopedTable("decklog_signals", "signal", "run name"),
    ScopedTable("decklog_effect_waiters", "effect_waiter", "effect run"),
    ScopedTable("decklog_limit_waiters", "limit_waiter", "run effect"),
    ScopedTable("decklog_steps", "step", "run key"),
    ScopedTable("decklog_replies", "reply", "run id"),
    ScopedTable("decklog_answers", "answer", "run digest"),
    ScopedTable("decklog_notes", "note", "run slot kind keep at text"),
    ScopedTable("decklog_readings", "reading", "key"),
    ScopedTable("decklog_alerts", "alert", "key kind"),
    ScopedTable("decklog_memories", "memory", "id", corpus="memory", interleaved=True),
    ScopedTable("decklog_requests", "request", "id"),
    ScopedTable("decklog_reviews", "review", "memory batch"),
    ScopedTable("decklog_note_items", "note_item", "id"),
    ScopedTable("decklog_conversations", "conversation", "id", interleaved=True),
    ScopedTable("decklog_messages", "message", "conversation id", corpus="history"),
    ScopedTable("decklog_ratings", "rating", "conversation message"),
    ScopedTable("decklog_rated_messages", "rated_message", "rating message"),
    ScopedTable("decklog_adapters", "adapter", "id", outlives_erasure=True),
    ScopedTable("decklog_session_items", "session_item", "conversation id"),
    ScopedTable("decklog_said", "said", "id", corpus="said"),
    ScopedTable("decklog_briefs", "brief", "run attempt at"),
    ScopedTable("decklog_briefings", "briefing", "id"),
    ScopedTable("decklog_tracked", "tracked", "id"),
    ScopedTable("decklog_fingerprints", "fingerprint", "id"),
    ScopedTable("decklog_visits", None),  # A visit describes a working tree of this machine.
    ScopedTable("decklog_events", "event"),
    ScopedTable("decklog_indexes", None, "corpus"),
    ScopedTable("decklog_entries", None),
    ScopedTable("decklog_leases", "lease", "kind name"),
    ScopedTable("decklog_schedules", "schedule", "name"),
    ScopedTable("decklog_submissions", None),  # A form belongs to a session of the console.
    ScopedTable("decklog_tokens", None),  # Importing a file must not let anyone in.
)

UNSCOPED_TABLES = ("decklog_meta", "decklog_scopes")
"""The other tables, which name the store and its scopes."""
