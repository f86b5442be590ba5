"""One PostgreSQL connection, which never waits for ever, and is not reused after an interrupted exchange."""

import os
import select
import time
from collections.abc import Generator, Sequence
from typing import Any, TypeAlias

import psycopg
from psycopg import generators
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from decklog._storage.database import Row
from decklog._storage.postgres_prepared import PreparedStatements

Query: TypeAlias = tuple[str, tuple[Any, ...]]
Statement: TypeAlias = Query | str
"""SQL with its parameters, or a text that is sent as it is."""

_ROLLBACK_SECONDS = 2.0  # Closing the connection rolls back too.
_TRUSTED_IDLE_SECONDS = 1.0  # A firewall may drop a connection without a word, but only one that has idled for longer.
_ROWS, _DONE = int(ExecStatus.TUPLES_OK), int(ExecStatus.COMMAND_OK)


class NoAnswer(psycopg.OperationalError):
    """The server has kept silent past the deadline, so the connection was closed."""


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
        raise NoAnswer("the server did not answer in time")


class Session:
    """A connection that sends several statements in one round trip."""

    def __init__(self, parameters: dict[str, Any], schema: str | None) -> None:
        self.connection = _Connection.connect(**parameters, autocommit=True, prepare_threshold=None)
        self.deadline = 0.0
        self.grace = 0.0
        """The seconds to wait for a reply after the deadline, or after sending if that is later."""
        self.warnings: list[str] = []
        self.connection.add_notice_handler(self._collect_warning)
        self._adapter = Transformer(self.connection)
        self._prepared = PreparedStatements()
        self._is_direct: bool | None = None
        self._answered_at = time.monotonic()
        self._incoming = select.poll()
        self._incoming.register(self.connection.fileno(), select.POLLIN)
        self._mid_exchange = False  # An interrupt leaves this set, and the connection is then discarded.
        self.settings = [] if schema is None else [f"SET LOCAL search_path = {self.literal(schema)}"]
        """Each transaction begins with these, since a pooler keeps no settings."""

    def is_direct(self) -> bool:
        """Whether one server process serves the whole connection. A pooler greets its clients with a made-up id."""
        if self._is_direct is None:
            [(serving,)] = self.rows(self.send(["SELECT pg_backend_pid()"])[0])
            self._is_direct = serving == self.connection.pgconn.backend_pid
        return self._is_direct

    def seems_alive(self) -> bool:
        """Whether the server has answered a moment ago, and has neither said anything nor hung up since."""
        return time.monotonic() - self._answered_at < _TRUSTED_IDLE_SECONDS and not self._incoming.poll(0)

    def literal(self, value: Any) -> str:
        """Quote a value. The driver does it, unless there is nothing to escape."""
        if type(value) is str:
            if "'" not in value and "\\" not in value and "\0" not in value:
                return f"'{value}'"
        elif type(value) is int and value >= 0:
            return str(value)
        return "NULL" if value is None else self._adapter.as_literal(value).decode()

    def send(self, statements: Sequence[Statement], *, prepare: bool = False) -> list[PGresult]:
        """Run the statements, and return the results of those that give rows."""
        if self._mid_exchange:
            raise psycopg.OperationalError("an exchange with the server was interrupted")
        self.connection.reply_deadline = max(self.deadline, time.monotonic()) + self.grace
        self._mid_exchange = True
        try:
            message = self._prepared.begin_message() if prepare else []
            message += [each if isinstance(each, str) else self._bind(*each, prepare) for each in statements]
            results = self._exchange(";".join(message).encode())
        except psycopg.Error:
            self._prepared.forget()
            self._mid_exchange = False
            raise
        self._mid_exchange, self._answered_at = False, time.monotonic()
        return results

    def rows(self, result: PGresult) -> list[Row]:
        if not (count := result.ntuples):
            return []
        self._adapter.set_pgresult(result)
        return self._adapter.load_rows(0, count, tuple)

    def reset(self) -> bool:
        if self._mid_exchange:
            return False
        try:
            if self.connection.pgconn.transaction_status != TransactionStatus.IDLE:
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

    def _bind(self, sql: str, params: Sequence[Any], prepare: bool) -> str:
        """Inline the parameters, so that the statement can share a round trip."""
        if prepare and (call := self._prepared.call(sql, params)) is not None:
            return f"{call}({self._arguments(params)})"
        return sql.replace("%", "%%").replace("?", "%s") % tuple(map(self.literal, params))

    def _arguments(self, params: Sequence[Any]) -> str:
        """Numbers are quoted too. The server knows their types, and reads that faster than it converts a number."""
        if bytes not in map(type, params):
            quoted = ",".join(["NULL" if value is None else f"'{value}'" for value in params])
            has_only_our_quotes = quoted.count("'") == 2 * (len(params) - params.count(None))
            if has_only_our_quotes and "\\" not in quoted and "\0" not in quoted:
                return quoted
        return ",".join(map(self.literal, params))

    def _exchange(self, message: bytes) -> list[PGresult]:
        """This is what the driver's cursor does, without its bookkeeping."""
        self.connection.pgconn.send_query(message)
        results: list[PGresult] = self.connection.wait(generators.execute(self.connection.pgconn))
        with_rows = []
        for result in results:
            if (status := result.status) == _ROWS:
                with_rows.append(result)
            elif status != _DONE:
                raise psycopg.errors.error_from_result(result)
        return with_rows

    def _roll_back(self) -> None:
        self.connection.reply_deadline = time.monotonic() + _ROLLBACK_SECONDS
        self._mid_exchange = True
        self.connection.rollback()
        self._mid_exchange = False

    def _collect_warning(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self.warnings.append(notice.message_primary or "a warning")
