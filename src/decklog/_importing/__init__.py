"""This package imports the conversations and memories of other systems."""
