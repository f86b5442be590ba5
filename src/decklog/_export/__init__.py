"""decklog's own export: writing one, and restoring one into a store."""
