"""Measures what a model keeps of months of conversations, through `memory.consolidate`."""
