"""Transactions on SQLite and PostgreSQL, their locks and migrations, and what may be stored."""
