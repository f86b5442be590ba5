"""Erasure removes a memory, a message or a scope with all its copies, and pruning removes what is old."""
