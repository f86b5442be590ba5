"""Erasing a memory, a message or a scope with all its copies, and pruning what is old."""
