"""One connection to PostgreSQL, which never waits for ever, and knows when an interruption has left it half used."""

import os
import time
from collections.abc import Generator, Sequence
from typing import Any

import psycopg
from psycopg.adapt import Transformer

from decklog._storage.database import Row

_ROLLBACK_SECONDS = 2.0  # Closing the connection rolls back too.


class _Connection(psycopg.Connection[Row]):
    answer_by = float("inf")

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._in_time(gen), *args, **kwargs)

    def _in_time(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The driver resumes an exchange several times a second, even when nothing has arrived."""
        try:
            wanted = next(exchange)
            while (ready := (yield wanted)) or time.monotonic() < self.answer_by:
                wanted = exchange.send(ready)
        except StopIteration as ended:
            return ended.value
        self.close()
        raise psycopg.OperationalError("the server did not answer in time")


class Session:
    """A connection that sends several statements in one round trip."""

    def __init__(self, parameters: dict[str, Any], schema: str | None) -> None:
        self.connection = _Connection.connect(**parameters, autocommit=True, prepare_threshold=None)
        self.deadline = 0.0
        self.grace = 0.0
        """Seconds to wait for an answer beyond the deadline, or beyond the asking if that is later."""
        self.warnings: list[str] = []
        self.connection.add_notice_handler(self._noticed)
        self._cursor = self.connection.cursor()
        self._quote = Transformer(self.connection).as_literal
        self._half_used = False
        self.settings = [] if schema is None else [b"SET LOCAL search_path = %b" % self.literal(schema)]
        """What each transaction begins with, since a pooler keeps no setting from one to the next."""

    def bind(self, sql: str, params: Sequence[Any]) -> bytes:
        """The statement with its parameters quoted by the driver. Only such statements can share a round trip."""
        first, *rest = sql.encode().split(b"?")
        return first + b"".join([self.literal(param) + piece for param, piece in zip(params, rest, strict=True)])

    def literal(self, value: Any) -> bytes:
        if type(value) is int and value >= 0:
            return b"%d" % value
        return b"NULL" if value is None else self._quote(value)

    def send(self, statements: list[bytes]) -> psycopg.Cursor[Row]:
        if self._half_used:
            raise psycopg.OperationalError("an exchange with the server was interrupted")
        self.connection.answer_by = max(self.deadline, time.monotonic()) + self.grace
        self._half_used = True
        try:
            self._cursor.execute(b";".join(statements))
        except psycopg.Error:
            self._half_used = False
            raise
        self._half_used = False
        return self._cursor

    def reset(self) -> bool:
        if self._half_used:
            return False
        try:
            if self.connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                self._roll_back()
        except psycopg.Error:
            return False
        return True

    def close(self) -> None:
        self.connection.close()
        self.connection.pgconn.finish()  # The driver does not close again what an interruption left half closed.

    def disown(self) -> None:
        if not self.connection.closed:
            with open(os.devnull, "r+b") as nowhere:  # Closing says goodbye, which must not reach the server.
                os.dup2(nowhere.fileno(), self.connection.fileno(), inheritable=False)
        self._half_used = True

    def _roll_back(self) -> None:
        self.connection.answer_by = time.monotonic() + _ROLLBACK_SECONDS
        self._half_used = True
        self.connection.rollback()
        self._half_used = False

    def _noticed(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self.warnings.append(notice.message_primary or "a warning")
