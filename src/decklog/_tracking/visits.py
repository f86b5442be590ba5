"""Stores each visit of a coding agent to a working tree: how it last saw the tree, and the tasks that it has open."""

from collections.abc import Callable
from dataclasses import dataclass, field

from decklog._storage import Address, Transaction, scopes, values
from decklog._storage.rows import FLAG, OPTIONAL_LIST, ScopedRow, Table
from decklog._tracking.repository import Location

_MAX_PER_WORKTREE, _MAX_PER_SCOPE = 10, 200


@dataclass
class Visit(ScopedRow):
    worktree: str
    session: str
    repository: str
    at: int = 0
    at_rest: bool = False
    """Whether it saw the tree at the end of a turn. Otherwise its own work may have changed the tree since."""
    tree: str | None = None
    """This is an encoded `worktrees.Tree`."""
    tasks: list[list[str]] = field(default_factory=list)
    """Each is an id and a text."""
    shown: list[str] = field(default_factory=list)
    """These name the memories that are in its context already."""

    def is_in(self, location: Location) -> bool:
        return self.worktree == _id(location.worktree)


_TABLE = Table(
    "decklog_visits",
    Visit,
    "worktree session repository at at_rest tree tasks shown",
    key_length=2,
    codecs={"at_rest": FLAG, "tasks": OPTIONAL_LIST, "shown": OPTIONAL_LIST},
)


def get(tx: Transaction, scope: Address, location: Location, session: str) -> Visit | None:
    return _TABLE.get(tx, scope, _id(location.worktree), session)


def list_earlier(tx: Transaction, scope: Address, location: Location, session: str) -> list[Visit]:
    """List the visits to this worktree, the session's own first and then the latest. Those to the others follow."""
    query = (
        f"SELECT {_TABLE.columns} FROM {_TABLE.name} WHERE scope = ? AND repository = ? "
        f"ORDER BY worktree = ? DESC, session = ? DESC, at DESC, seq DESC LIMIT {_MAX_PER_WORKTREE}"
    )
    rows = tx.all(query, scope.id, _id(location.repository), _id(location.worktree), session)
    return [_TABLE.build(scope, row) for row in rows]


def update(tx: Transaction, scope: Address, location: Location, session: str, change: Callable[[Visit], None]) -> None:
    """Apply the change to the session's visit. A new visit takes the place of the oldest."""
    tx.lock(scope.id, "visits")
    stored = get(tx, scope, location, session)
    visit = stored or Visit(scope, _id(location.worktree), session, _id(location.repository))
    change(visit)
    visit.at = tx.now
    _TABLE.save(tx, visit)
    if stored is None:
        scopes.register(tx, scope)
        _keep_latest(tx, _MAX_PER_WORKTREE, "scope = ? AND worktree = ?", scope.id, visit.worktree)
        _keep_latest(tx, _MAX_PER_SCOPE, "scope = ?", scope.id)


def forget_session(tx: Transaction, scope: Address, session: str) -> None:
    tx.execute("DELETE FROM decklog_visits WHERE scope = ? AND session = ?", scope.id, session)


def _keep_latest(tx: Transaction, count: int, condition: str, *params: str) -> None:
    latest = f"SELECT seq FROM decklog_visits WHERE {condition} ORDER BY at DESC, seq DESC LIMIT {count}"
    tx.execute(f"DELETE FROM decklog_visits WHERE {condition} AND seq NOT IN ({latest})", *params, *params)


def _id(path: str) -> str:
    return values.digest(ascii(path))
