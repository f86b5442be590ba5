"""This package writes decklog's own export, and restores one into a store."""
