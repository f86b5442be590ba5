"""Says which subject has a run or an effect that a command looked for in the wrong scope."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import decklog
from decklog._cli import render

_SUBJECTS_SHOWN = 5


@contextmanager
def naming_its_subject(scope: decklog.Scope, kind: Literal["run", "effect"], key: str) -> Iterator[None]:
    """The command is never redirected, since the same key may mean other work for another subject."""
    try:
        yield
    except decklog.NotFound:
        query = (
            f"SELECT subject FROM decklog_scopes s CROSS JOIN decklog_{kind}s t "
            "WHERE s.agent = ? AND t.scope = s.scope AND t.key = ?"
        )
        subjects = [row[0] for row in scope._core.database.read(lambda tx: tx.all(query, scope.agent_name, key))]
        if not subjects or scope.subject_name in subjects:
            raise
        ways = sorted("no --subject" if name is None else f"--subject {render.shell_quote(name)}" for name in subjects)
        more = f", or one of {len(ways) - _SUBJECTS_SHOWN:,} others" if len(ways) > _SUBJECTS_SHOWN else ""
        raise decklog.NotFound(
            f"There is no {kind} {key!r} in {scope._address}, but another scope of this agent has one. If you meant "
            f"that, pass {' or '.join(ways[:_SUBJECTS_SHOWN])}{more}."
        ) from None
