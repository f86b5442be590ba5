"""The work that `decklog.Worker` processes do under faults: a desk with waits, limits, undoing and a schedule."""
