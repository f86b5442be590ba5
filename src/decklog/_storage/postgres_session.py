"""One PostgreSQL connection, which never waits for ever, and is not reused after an interrupted exchange."""

import os
import time
from collections.abc import Generator, Sequence
from typing import Any

import psycopg
from psycopg.adapt import Transformer

from decklog._storage.database import Row

_ROLLBACK_SECONDS = 2.0  # Closing the connection rolls back too.


class _Connection(psycopg.Connection[Row]):
    reply_deadline = float("inf")

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._with_deadline(gen), *args, **kwargs)

    def _with_deadline(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Enforce the deadline. The driver resumes an exchange several times a second, even if nothing has arrived."""
        try:
            wanted = next(exchange)
            while (ready := (yield wanted)) or time.monotonic() < self.reply_deadline:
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
        """The seconds to wait for a reply after the deadline, or after sending if that is later."""
        self.warnings: list[str] = []
        self.connection.add_notice_handler(self._collect_warning)
        self._cursor = self.connection.cursor()
        self._quote = Transformer(self.connection).as_literal
        self._mid_exchange = False  # An interrupt leaves this set, and the connection is then discarded.
        self.settings = [] if schema is None else [b"SET LOCAL search_path = %b" % self.literal(schema)]
        """Each transaction begins with these, since a pooler keeps no settings."""

    def bind(self, sql: str, params: Sequence[Any]) -> bytes:
        """Inline the parameters, quoted by the driver, so that the statement can share a round trip."""
        return sql.encode().replace(b"%", b"%%").replace(b"?", b"%b") % tuple(map(self.literal, params))

    def literal(self, value: Any) -> bytes:
        if type(value) is int and value >= 0:
            return b"%d" % value
        return b"NULL" if value is None else self._quote(value)

    def send(self, statements: list[bytes]) -> psycopg.Cursor[Row]:
        if self._mid_exchange:
            raise psycopg.OperationalError("an exchange with the server was interrupted")
        self.connection.reply_deadline = max(self.deadline, time.monotonic()) + self.grace
        self._mid_exchange = True
        try:
            self._cursor.execute(b";".join(statements))
        except psycopg.Error:
            self._mid_exchange = False
            raise
        self._mid_exchange = False
        return self._cursor

    def reset(self) -> bool:
        if self._mid_exchange:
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
            with open(os.devnull, "r+b") as nowhere:  # Closing sends a message that would end the parent's session.
                os.dup2(nowhere.fileno(), self.connection.fileno(), inheritable=False)
        self._mid_exchange = True

    def _roll_back(self) -> None:
        self.connection.reply_deadline = time.monotonic() + _ROLLBACK_SECONDS
        self._mid_exchange = True
        self.connection.rollback()
        self._mid_exchange = False

    def _collect_warning(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self.warnings.append(notice.message_primary or "a warning")
