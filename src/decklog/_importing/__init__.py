"""Importing the conversations and memories of other systems."""
