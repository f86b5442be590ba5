"""Telling a repeat from another point. Nothing here reads or writes the store."""
