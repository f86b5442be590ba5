"""Consolidation shows a user's model what is new, and makes those of its changes to memory that pass the checks."""
