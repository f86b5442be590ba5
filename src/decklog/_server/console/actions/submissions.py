"""Stores the forms that were sent lately, so that any server can show a draft or a notice, and know a repeat."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from decklog._erasure.submissions import KEPT, delete_expired
from decklog._server.console.model.viewer import Viewer
from decklog._storage import Address, Transaction, scopes, values

_COLUMNS = "address, typed, typed_digest, request, notice"


@dataclass(frozen=True)
class Submission:
    """It is a draft until it has a notice."""

    id: str
    scope: Address
    path: str
    query: str
    typed: Mapping[str, str] | None = None
    typed_digest: str | None = None
    request: str | None = None
    """The id of the request that acted."""
    notice: Mapping[str, Any] | None = None


def get(tx: Transaction, view: Viewer, submission_id: str) -> Submission | None:
    """Only the caller who sent a form finds it, so no link can make another's page say "Approved"."""
    query = f"SELECT {_COLUMNS} FROM decklog_submissions WHERE id = ? AND caller = ? AND at > ?"
    if (row := tx.one(query, values.check_name(submission_id, "form's id"), view.caller.name, tx.now - KEPT)) is None:
        return None
    address, typed, typed_digest, request, notice = row
    agent, subject, path, params = json.loads(address)
    if not view.caller.can_access(agent, subject):  # A token's name can be given again, with another scope.
        return None
    typed, notice = values.from_json(typed), values.from_json(notice)
    return Submission(submission_id, Address(agent, subject), path, params, typed, typed_digest, request, notice)


def lock(tx: Transaction, submission_id: str) -> None:
    tx.lock("", "submission", submission_id)


def save(tx: Transaction, view: Viewer, sent: Submission, *, may_quote: bool = True) -> bool:
    """Nothing is stored for a scope that is not in the store, since no erasure would find it there."""
    tx.lock(sent.scope.id, "submission", sent.id)
    if not scopes.is_registered(tx, sent.scope):
        return False
    delete_expired(tx)
    delete(tx, sent.id)
    address = json.dumps([sent.scope.agent, sent.scope.subject, sent.path, sent.query])
    typed, notice = (None if each is None else json.dumps(each) for each in (sent.typed, sent.notice))
    row = (sent.scope.id, sent.id, view.caller.name, tx.now, address, typed, sent.typed_digest, sent.request, notice)
    tx.insert(f"decklog_submissions (scope, id, caller, at, {_COLUMNS}, may_quote)", [(*row, int(may_quote))])
    return True


def delete(tx: Transaction, submission_id: str) -> None:
    tx.execute("DELETE FROM decklog_submissions WHERE id = ?", submission_id)
