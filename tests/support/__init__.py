"""What tests and benchmarks share: a throwaway PostgreSQL server, child processes and a clock that can be set."""

from decklog.testing import Clock
from support.children import Child, Children
from support.postgres import PostgresServer, PostgresUnavailable
from support.waiting import wait_until

__all__ = ["Child", "Children", "Clock", "PostgresServer", "PostgresUnavailable", "wait_until"]
