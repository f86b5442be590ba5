"""Runs, steps, effects, leases, approvals and readings. Functions here take a transaction and never commit."""
