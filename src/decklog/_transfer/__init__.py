"""Data coming into and leaving a store: import, export, erasure."""
