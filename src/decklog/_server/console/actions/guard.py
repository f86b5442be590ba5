"""Rule 1: an action applies to the thing as it was shown, and only once.

The check and the record that the form was acted on are both in the transaction that acts.
"""

import json
from dataclasses import asdict, replace
from typing import Any, TypeVar
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from decklog._server.console.actions import submissions
from decklog._server.console.actions.declaration import ACTIONS, Action, Form, Target
from decklog._server.console.actions.submissions import Submission
from decklog._server.console.model.viewer import Viewer
from decklog._storage import Transaction, Work, values
from decklog.errors import DecklogError, StoreUnavailable

T = TypeVar("T")

_NOT_OF_THE_TARGET = ("seen", "once", "ask", "back", "inbox")


class Repeated(Exception):
    """This very form has been acted on."""

    def __init__(self, done: Submission) -> None:
        self.done = done


class Changed(Exception):
    """The target is no longer as it was shown."""


def target_params(query: QueryParams) -> list[tuple[str, str]]:
    return sorted(item for item in query.multi_items() if item[0] not in _NOT_OF_THE_TARGET)


class Guard:
    """Guards one request. A request without `seen` names no state, and one without `once` is never a repeat."""

    def __init__(self, action: Action[Any], form: Form) -> None:
        self.action, self.form = action, form
        self._database = form.view.core.database
        self._request = values.new_id()
        once = form.query.get("once", self._request)
        self.id = values.digest(json.dumps([form.view.caller.name, action.path, once, target_params(form.query)]))
        self._typed_digest = values.digest(json.dumps(sorted(item for item in form.typed.items() if item[1])))

    def look(self) -> Target[Any]:
        """Raise `Repeated` or `Changed` now if acting would."""
        return self._database.read(self._check)

    def perform(self, target: Target[Any]) -> Submission:
        try:
            with self._database.wrapping_writes(self._wrap):
                self.action.perform(self.form, target.value)
        except StoreUnavailable:
            raise
        except DecklogError:
            self._database.write(self._forget)
            self.look()  # The library may have met a change, or a repeat, before the guard did.
            raise
        done = self._database.read(self._own_record)
        return done or self._database.write(lambda tx: self._record(tx, target))  # It had nothing to add to the trail.

    def keep_draft(self, target: Target[Any]) -> bool:
        """Store what was typed, and say whether that could be done."""
        draft = Submission(self.id, target.scope, self.action.path, str(self.form.query), self.form.typed)

        def save(tx: Transaction) -> bool:
            submissions.lock(tx, self.id)
            stored = submissions.get(tx, self.form.view, self.id)
            return (stored is None or stored.notice is None) and submissions.save(tx, self.form.view, draft)

        return self._database.write(save, repeatable=True)

    def _wrap(self, work: Work[T]) -> Work[T]:
        def guarded(tx: Transaction) -> T:
            submissions.lock(tx, self.id)
            if self._own_record(tx):
                return work(tx)
            target = self._check(tx)
            result = work(tx)
            if tx.recorded or self.action.erases:
                self._record(tx, target)
            return result

        return guarded

    def _check(self, tx: Transaction) -> Target[Any]:
        stored = submissions.get(tx, self.form.view, self.id)
        if stored is not None and stored.typed_digest == self._typed_digest:
            raise Repeated(stored)
        target = self.action.look(tx, self.form)
        if self.form.query.get("seen") not in (None, target.fingerprint, *target.also_accepts):
            raise Changed
        return target

    def _record(self, tx: Transaction, target: Target[Any]) -> Submission:
        notice, scope, view = self.action.notice(tx, self.form, target.value), target.scope, self.form.view
        shown = {
            **asdict(replace(notice, undo=None)),
            "url": target.url,
            "at": f"{values.to_datetime(tx.now):%H:%M:%S}",
        }
        if notice.undo is not None:
            named = QueryParams(urlencode(notice.undo.params, doseq=True))
            form = Form(Viewer(view.service, view.caller, scope.agent, scope.subject), named)
            shown["undo"] = {**asdict(notice.undo), "seen": ACTIONS[notice.undo.path].look(tx, form).fingerprint}
        query = str(self.form.query)
        if self.action.erases and notice.go_to:  # These may name what is erased, and are no longer needed.
            query, shown["url"] = "", notice.go_to
        done = Submission(self.id, scope, self.action.path, query, None, self._typed_digest, self._request, shown)
        submissions.save(tx, view, done, may_quote=not self.action.erases)
        self._mark_undone(tx)
        return done

    def _mark_undone(self, tx: Transaction) -> None:
        """An Undo has its notice's id for `once`. The back button can bring that notice back, so it must stay true."""
        once = self.form.query.get("once")
        if once and (undone := submissions.get(tx, self.form.view, once)) and undone.notice:
            notice = {**undone.notice, "warning": "This has since been undone.", "undo": None}
            submissions.save(tx, self.form.view, replace(undone, notice=notice))

    def _own_record(self, tx: Transaction) -> Submission | None:
        stored = submissions.get(tx, self.form.view, self.id)
        return stored if stored is not None and stored.request == self._request else None

    def _forget(self, tx: Transaction) -> None:
        """An action that was refused after its first transaction is not done, and may be sent again."""
        if self._own_record(tx):
            submissions.delete(tx, self.id)
