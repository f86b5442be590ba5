"""Limits on what effects may spend over a rolling window, and the queues of the runs that wait for room."""
