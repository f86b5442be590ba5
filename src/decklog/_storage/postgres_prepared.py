"""Prepared statements, which spare PostgreSQL the planning of the same few statements for every effect.

Planning them takes the server longer than running them. They are made with SQL's PREPARE and EXECUTE, so that several
statements still travel as one message, of which the server runs nothing until it has it all.
"""

import functools
import hashlib
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

LOST_STATEMENT = ("26000", "42P05")
"""The server's codes for a prepared statement that it lacks, or has already."""

# The server would keep a plan that suits a small table long after the table has grown. A new store grows fastest, so
# plans are kept for as long as the connection has lived, within these limits. Planning all anew takes about 10 ms.
_PLAN_SECONDS = (0.25, 5.0)
_MOST_STATEMENTS = 100  # Each takes some tens of kilobytes on the server.
_MOST_PARAMETERS = 64  # A row and the assumptions behind it have fewer, and a batch of keys would seldom come twice.
_EXACT_TYPES = frozenset({int, str, bytes, type(None)})  # A float would be rounded to suit a column of integers.
_VERB = re.compile(r"(SELECT|INSERT|UPDATE|DELETE) ")
# The best way to join or to group depends on the values. So does whether to go through a table in its own order, and
# whether to look up several keys in a partial index or to read their scope.
_PLAN_DEPENDS_ON_VALUES = re.compile(r"JOIN |IN \(SELECT |GROUP BY |ORDER BY (\w+\.)?seq\b|IN \(\?, .* IS NULL")
_NUMBERS_IN_TEXT = re.compile(r"IN \(\d")  # Such a statement seldom comes twice.
_PLAIN_PARAMETERS = re.compile(
    r"\w (=|<>|[<>]=?) \?|(VALUES|IN|DISTINCT FROM) \(\?(, \?)*\)|\) SELECT \?(, \?)*|THEN \? END"
    r"|_xact_lock(_shared)?\(\?\)"
)
_SCOPE_AND_MORE = re.compile(r"\bscope (?:= (\$\d+)|IN \((\$\d+)\))(?= AND )")
# An index gives the first rows in order only for one scope, and a partial index is misjudged until it is analysed.
_BETTER_WITH_ONE_SCOPE = re.compile(r"ORDER BY \w.* LIMIT | IS NULL")


class _Forms(NamedTuple):
    prepare: str
    execute: str


class PreparedStatements:
    """What one connection has prepared."""

    def __init__(self) -> None:
        self._known: dict[str, _Forms] = {}
        self._is_in_step = True
        self._opened_at = time.monotonic()
        self._plan_again_at = self._opened_at + _PLAN_SECONDS[0]

    def forget(self) -> None:
        """Call this when a message has failed, since some of its statements may have been prepared and others not."""
        self._is_in_step = False

    def begin_message(self) -> list[str]:
        """The statements that must come before any from `call`."""
        if not self._is_in_step or len(self._known) >= _MOST_STATEMENTS:
            self._known, self._is_in_step = {}, True
            return ["DEALLOCATE ALL"]
        if (now := time.monotonic()) < self._plan_again_at:
            return []
        self._plan_again_at = now + min(now - self._opened_at, _PLAN_SECONDS[1])
        return ["DISCARD PLANS"]

    def call(self, sql: str, params: Sequence[Any]) -> str | None:
        """What to send before the list of parameters, or `None` if the statement is to be sent as it is."""
        if not 0 < len(params) <= _MOST_PARAMETERS or not _EXACT_TYPES.issuperset(map(type, params)):
            return None
        if (forms := self._known.get(sql)) is not None:
            return forms.execute
        if (forms := _forms(sql)) is None:
            return None
        self._known[sql] = forms
        return f"{forms.prepare};{forms.execute}"


@functools.lru_cache(maxsize=512)
def _forms(sql: str) -> _Forms | None:
    """Only a statement that goes by keys is prepared, since it has one good plan for any values.

    Its name is a hash, so that it cannot mean another statement even on a connection that others have used.
    """
    if not _VERB.match(sql) or _PLAN_DEPENDS_ON_VALUES.search(sql) or "?" in _PLAIN_PARAMETERS.sub("", sql):
        return None
    if _NUMBERS_IN_TEXT.search(sql):
        return None
    name = "decklog_" + hashlib.sha256(sql.encode()).hexdigest()[:16]
    first, *rest = sql.split("?")
    numbered = first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))
    # Where the average scope has one row, an index on the scope alone looks as good as one on the whole key, and would
    # read all of a large scope. Naming the scope twice makes the planner expect two rows.
    if not _BETTER_WITH_ONE_SCOPE.search(sql):
        numbered = _SCOPE_AND_MORE.sub(r"scope IN (\1\2, \1\2)", numbered)
    return _Forms(f"PREPARE {name} AS {numbered}", f"EXECUTE {name}")
