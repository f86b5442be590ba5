"""A person's decisions on memories: accepting, keeping, retiring and restoring them, and a model's requests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from decklog._memory import checks, decisions, overrides, requests, review, writes
from decklog._memory.memories import TABLE, Memory
from decklog._server.console.actions import memory_parts as parts
from decklog._server.console.actions.declaration import REASON, Action, Field, Form, Notice, Question, Target
from decklog._server.console.actions.memory_parts import describe, describe_all
from decklog._server.console.display import cut_list, link, pluralize, stamp
from decklog._server.console.model import knowledge
from decklog._server.console.model.knowledge import fingerprint
from decklog._storage import Transaction, values
from decklog.errors import InvalidInput, Refused, VersionConflict


@dataclass(frozen=True)
class _Case:
    memory: Memory
    others: Sequence[Memory] = ()
    """The decision rests on these too: they give way to the memory, or stand beside it."""
    asked_to_replace: Sequence[str] = ()
    overridden: Sequence[str] = ()
    is_asked_to_erase: bool = False


class _OnMemory(Action[_Case]):
    """`beside` names the rule that this one seemed to contradict, which must not have changed either."""

    def look(self, tx: Transaction, form: Form) -> Target[_Case]:
        scope = parts.lock(tx, form)
        row = knowledge.existing(tx, [scope], form.param("id"))
        others = [knowledge.existing(tx, scope.lineage, each).record() for each in form.query.getlist("beside")]
        asked = [each.memory for each in requests.select_where(tx, scope, "successor = ?", row.id)]
        case = _Case(row.record(), others, asked)
        found = parts.target(case, scope, case.memory, fingerprint([case.memory, *others]), others)
        if case.memory.status == "live" and others and others[0].subject == scope.subject:
            return replace(found, trail=("memory", others[0].id))
        return parts.with_successor(tx, found, row)


class Keep(_OnMemory):
    path, label = "memory/keep", "Still true"

    def perform(self, form: Form, thing: _Case) -> None:
        parts.require_live(thing.memory)
        with form.view.open_scope("operator"):
            ids = [memory.id for memory in (thing.memory, *thing.others)]
            decisions.keep(form.view.core, form.view.address, ids, form.reason)

    def notice(self, tx: Transaction, form: Form, before: _Case) -> Notice:
        kept = describe_all([before.memory, *before.others])
        if before.others:
            return Notice(f"Kept {kept}. They will not be listed together again.")
        return Notice(f"Kept {kept}. It is not due for review until it is old again.")


class Retire(_OnMemory):
    path, label = "memory/retire", "Retire"
    done = "Retired {}. Its history stays."

    def perform(self, form: Form, thing: _Case) -> None:
        parts.require_live(thing.memory)
        if thing.memory.expires_at is not None and thing.memory.expires_at <= form.view.now():
            raise Refused(f"This {thing.memory.kind} has expired, so it is out of use already.")
        form.view.call("memory.retire", id=thing.memory.id, reason=form.reason)

    def notice(self, tx: Transaction, form: Form, before: _Case) -> Notice:
        text = self.done.format(describe(before.memory))
        return parts.report(tx, form, text, names_ended=False, to_replace=list(before.asked_to_replace))


class DeclineProposal(Retire):
    path, label = "memory/decline", "Decline"
    done = "Declined {}. All else stays as it is."


class KeepPromise(Retire):
    path, label = "memory/done", "Done"
    done = "Marked as done: {}."


class Accept(Action[_Case]):
    path, label = "memory/accept", "Accept"

    def look(self, tx: Transaction, form: Form) -> Target[_Case]:
        scope = parts.lock(tx, form)
        row = knowledge.existing(tx, [scope], form.param("id"))
        item = review.load_due(tx, review.Due(scope, row.id, "untrusted"))
        asked = [each.memory for each in requests.select_where(tx, scope, "successor = ?", row.id)]
        case = _Case(row.record(), item.would_replace if item else (), asked)
        return parts.target(case, scope, case.memory, fingerprint([case.memory, *case.others]), case.others)

    def question(self, form: Form, thing: _Case) -> Question | None:
        return parts.loss_of_rules(thing.memory, thing.others)

    def perform(self, form: Form, thing: _Case) -> None:
        """Whoever has answered the question has seen the rules. Any other request must name them."""
        is_answer = "seen" in form.query and self.question(form, thing) is not None
        named = checks.memory_ids([each.id for each in thing.others] if is_answer else form.query.getlist("replaces"))
        scope, reason = form.view.address, values.check_reason(form.reason)
        form.view.write(lambda tx: writes.accept(tx, scope, thing.memory.id, named, reason))

    def notice(self, tx: Transaction, form: Form, before: _Case) -> Notice:
        text = f"Accepted {describe(before.memory)}. It can now appear in briefs."
        return parts.report(tx, form, text + _hiding(before), to_replace=list(before.asked_to_replace))


class Restore(Action[_Case]):
    path, label = "memory/restore", "Restore"

    def look(self, tx: Transaction, form: Form) -> Target[_Case]:
        scope = parts.lock(tx, form)
        row = knowledge.existing(tx, [scope], form.param("id"))
        overridden = overrides.of_lock(tx, row) if row.locked else []
        asked = bool(requests.select_where(tx, scope, "memory = ? AND action = 'erase'", row.id))
        case = _Case(row.record(), knowledge.in_its_place(tx, scope, row), (), overridden, asked)
        shown = [case.memory, *case.others]
        found = parts.target(case, scope, case.memory, fingerprint(shown, overridden, asked), case.others)
        return replace(found, also_accepts=[fingerprint(shown)])  # The page did not count the customers.

    def question(self, form: Form, thing: _Case) -> Question | None:
        loss, locks = parts.loss_of_rules(thing.memory, thing.others), _locks_lifted(thing)
        consequences = [
            loss.consequence if loss else "",
            f"It is locked, and holds for everyone. {parts.overriding(thing.overridden)}" if thing.overridden else "",
            f"It comes in place of a locked memory, {describe_all(locks)}, and is not locked itself." if locks else "",
            "A model has asked to erase it, and restoring it drops that request." if thing.is_asked_to_erase else "",
        ]
        if not any(consequences):
            return None
        items = [*(loss.items if loss else ()), *cut_list(thing.overridden)]
        return Question(f"Restore this {thing.memory.kind}?", " ".join(filter(None, consequences)), items)

    def perform(self, form: Form, thing: _Case) -> None:
        scope, reason = form.view.address, values.check_reason(form.reason)

        def restore(tx: Transaction) -> None:
            for lock in _locks_lifted(thing) if "seen" in form.query else ():
                writes.retire(tx, scope, "id", lock.id, reason)
            writes.restore(tx, scope, thing.memory.id, reason)

        form.view.write(restore)

    def notice(self, tx: Transaction, form: Form, before: _Case) -> Notice:
        if before.memory.status == "live":
            return Notice(f"There was nothing to restore: {describe(before.memory)} is in use.")
        notice = parts.report(tx, form, f"Restored {describe(before.memory)}.{_hiding(before)}")
        row = knowledge.existing(tx, [form.view.address], before.memory.id)
        later = [each for each in knowledge.versions_of(tx, row) if each.id != row.id and each.is_in_force(tx.now)]
        if not (beside := next((each.record() for each in later if each.trusted), None)) or not row.trusted:
            return notice
        warning = f"Another version is still in use beside it: {describe(beside)}. {notice.warning}"
        links = [("Go to that version", link("memory", beside, id=beside.id)), *notice.links]
        return replace(notice, warning=warning.strip(), links=links)


class Revert(Action[_Case]):
    """Retires what an action brought into use, and restores what it ended. What it accepted is held again."""

    path, label, fields = "memory/undo", "Undo", ()

    def look(self, tx: Transaction, form: Form) -> Target[_Case]:
        scope = parts.lock(tx, form)
        ids = [each for name in ("hold", "restore", "retire") for each in form.query.getlist(name)]
        ids = ids or [form.param("restore")]
        rows = [knowledge.existing(tx, [scope], each) for each in checks.memory_ids(ids)]
        rivals = (other for row in rows for other in knowledge.in_its_place(tx, scope, row))
        first, *others = {each.id: each for each in (*(row.record() for row in rows), *rivals)}.values()
        found = parts.target(_Case(first, others), scope, first, fingerprint([first, *others]), others)
        return replace(found, trail=("memory", rows[-1].id))

    def perform(self, form: Form, thing: _Case) -> None:
        form.param("seen")
        scope, query = form.view.address, form.query

        def revert(tx: Transaction) -> None:
            for name in query.getlist("retire"):
                writes.retire(tx, scope, "id", name, None)
            for name in query.getlist("hold"):
                writes.withdraw_acceptance(tx, scope, name)
            for name in (*query.getlist("restore"), *query.getlist("hold")):
                writes.restore(tx, scope, name, None)
            for name in checks.memory_ids(query.getlist("to_replace")):  # A proposal comes back whole.
                earlier = TABLE.get(tx, scope, name)
                if earlier is not None and earlier.is_in_force(tx.now):
                    requests.add(tx, earlier, "replace", successor=thing.memory.id)

        form.view.write(revert)

    def notice(self, tx: Transaction, form: Form, before: _Case) -> Notice:
        begun, ended = parts.changes(tx, form.view.address)
        held = form.query.getlist("hold")
        groups = {
            "Restored {}.": [each for each in begun if each.id not in held],
            "Retired {}.": [each for each in ended if each.id not in held],
            "Held for review again: {}.": [each for each in begun if each.id in held],
        }
        done = [sentence.format(describe_all(found)) for sentence, found in groups.items() if found]
        return replace(parts.report(tx, form, " ".join(["Undone.", *done]), names_ended=False), undo=None)


class _OnPile(Action[_Case]):
    """The ids are in the body, since a pile may have more than a URL can hold. The last is the one to keep."""

    fields = (REASON, Field("ids", "", "hidden"))

    def look(self, tx: Transaction, form: Form) -> Target[_Case]:
        scope, ids = parts.lock(tx, form), (form.text("ids") or "").split()
        if not 1 < len(ids) <= decisions.MAX_GROUP:
            raise InvalidInput(f"A pile has from 2 to {decisions.MAX_GROUP:,} memories. Load the page again.")
        *others, last = (knowledge.existing(tx, [scope], each).record() for each in ids)
        found = parts.target(_Case(last, others), scope, last, fingerprint([*others, last]), others)
        ended = next((each for each in others if each.status != "live"), last)
        return replace(found, trail=("memory", ended.id))


class KeepPile(_OnPile):
    path, label = "pile/keep", "Keep them all"

    def perform(self, form: Form, thing: _Case) -> None:
        with form.view.open_scope("operator"):
            ids = [memory.id for memory in (*thing.others, thing.memory)]
            decisions.keep(form.view.core, form.view.address, ids, form.reason)

    def notice(self, tx: Transaction, form: Form, before: _Case) -> Notice:
        copies = pluralize(len(before.others), "near copy", "near copies")
        return Notice(f"Kept {describe(before.memory)} and its {copies}. They will not be listed together again.")


class MergePile(_OnPile):
    path, label = "pile/merge", "Keep only the last"

    def perform(self, form: Form, thing: _Case) -> None:
        with form.view.open_scope("operator"):
            ids = [memory.id for memory in thing.others]
            decisions.merge(form.view.core, form.view.address, thing.memory.id, ids, form.reason)

    def notice(self, tx: Transaction, form: Form, before: _Case) -> Notice:
        copies = pluralize(len(before.others), "near copy", "near copies")
        text = f"Merged {copies} into {describe(before.memory)}. They are now its earlier versions."
        notice = parts.report(tx, form, text, names_ended=False)
        # A memory that has taken the key of a copy would be replaced by that copy's return.
        took_key = before.memory.key is None and any(each.key is not None for each in before.others)
        links = [("See its versions", link("memory", form.view, id=before.memory.id))]
        return replace(notice, links=links, undo=None if took_key else notice.undo)


class _OnRequest(Action[requests.Request | None]):
    """A request goes when it is settled. Its `memory` then tells what became of it."""

    def look(self, tx: Transaction, form: Form) -> Target[requests.Request | None]:
        scope, name = parts.lock(tx, form), values.check_name(form.param("id"), "request's id")
        if "memory" in form.query and requests.TABLE.get(tx, scope, name) is None:
            return parts.target(None, scope, knowledge.existing(tx, [scope], form.param("memory")).record(), "settled")
        asked = requests.to_request(tx, requests.get_existing(tx, scope, name))
        seen = fingerprint([asked.memory, asked.successor])
        return parts.target(asked, scope, asked.memory, seen, [asked.successor] if asked.successor else [])


class Grant(_OnRequest):
    path, label, tone = "request/grant", "Grant", "primary"

    def question(self, form: Form, thing: requests.Request | None) -> Question | None:
        return parts.loss_of_rules(thing.successor, [thing.memory]) if thing and thing.successor else None

    def perform(self, form: Form, thing: requests.Request | None) -> None:
        if (asked := _unsettled(thing)).action == "erase":
            raise Refused("This request is to erase a memory, so nothing was changed. Erase it on its own page.")
        with form.view.open_scope("operator") as scope:
            decisions.grant(scope.memory, asked.id, form.reason)

    def notice(self, tx: Transaction, form: Form, before: requests.Request | None) -> Notice:
        asked = _unsettled(before)
        how = f" with {describe(asked.successor)}" if asked.successor else ""
        how += f" on {stamp(asked.until)}" if asked.until else ""
        text = f"Granted the request to {asked.action} {describe(asked.memory)}{how}."
        was_proposed = asked.successor is not None and not asked.successor.trusted
        return parts.report(tx, form, text, names_ended=False, to_replace=[asked.memory.id] if was_proposed else [])


class Decline(_OnRequest):
    path, label = "request/decline", "Decline"

    def perform(self, form: Form, thing: requests.Request | None) -> None:
        with form.view.open_scope("operator"):
            decisions.decline(form.view.core, form.view.address, _unsettled(thing).id, form.reason)

    def notice(self, tx: Transaction, form: Form, before: requests.Request | None) -> Notice:
        asked = _unsettled(before)
        return Notice(f"Declined the request to {asked.action} {describe(asked.memory)}. It stays as it is.")


def _unsettled(asked: requests.Request | None) -> requests.Request:
    if asked is None:
        raise VersionConflict("This request has been settled, so nothing was changed.")
    return asked


def _locks_lifted(case: _Case) -> list[Memory]:
    """A person may end the scope's own lock. An agent-wide one is not ended for the sake of one customer."""
    locks = [each for each in case.others if each.locked and each.subject == case.memory.subject]
    return [] if case.memory.locked or case.memory.status == "live" else locks


def _hiding(case: _Case) -> str:
    hidden = [each for each in case.others if each.subject != case.memory.subject]
    return f" For this customer only, it stands in for {describe_all(hidden)}." if hidden else ""
