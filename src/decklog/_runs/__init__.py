"""Runs: pieces of work that one worker holds at a time, with their steps and their queue."""
