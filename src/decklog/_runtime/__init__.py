"""Calls the user's code, synchronously or not, and tracks which processes are alive."""
