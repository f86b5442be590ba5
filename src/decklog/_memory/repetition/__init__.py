"""Telling a repeat from another point. Nothing here writes to the store or calls a model."""
