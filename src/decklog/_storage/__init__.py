"""Transactions, the two dialects, migrations and the trail."""
