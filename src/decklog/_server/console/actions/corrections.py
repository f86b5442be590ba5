"""A person's own wording, stored locked: in place of a memory that they have open, or under a key that they type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from decklog._memory import checks, decisions, memories, overrides, slots, writes
from decklog._memory.memories import Memory, MemoryRow
from decklog._memory.slots import NewMemory
from decklog._server.console.actions import memory_parts as parts
from decklog._server.console.actions.declaration import REASON, Action, Field, Form, Notice, Question, Target
from decklog._server.console.actions.memory_parts import describe
from decklog._server.console.display import LISTED, cut_list, link, pluralize
from decklog._server.console.model import knowledge
from decklog._storage import Address, Transaction, values
from decklog.errors import InvalidInput


@dataclass(frozen=True)
class _Correction:
    old: MemoryRow | None
    """This is what it corrects, which is agent-wide if the correction is for one customer only."""
    overridden: Sequence[str] = ()
    choices: Sequence[MemoryRow] = ()
    """All these have the key that was typed."""
    displaced: Sequence[Memory] = ()
    """These have kept `old` out of briefs, and give way to its correction."""


class Correct(Action[_Correction]):
    """It holds for the form's scope. `everyone` says that the form was on a customer's page all the same."""

    path, label, tone = "memory/correct", "Save the correction", "primary"
    fields = (Field("text", "The corrected text", "textarea", required=True), REASON)

    def look(self, tx: Transaction, form: Form) -> Target[_Correction]:
        scope = parts.lock(tx, form)
        old = knowledge.existing(tx, scope.lineage, form.param("id"))
        own = [] if old.scope == scope else knowledge.in_its_place(tx, scope, old)
        overridden = overrides.of_lock(tx, old) if old.scope == scope else []
        rivals = knowledge.in_its_place(tx, scope, replace(old, slot=slots.of(old)[0])) if old.scope == scope else []
        displaced = [each for each in rivals if each.locked or not old.trusted]
        shown = knowledge.fingerprint([old.record(), *own], overridden)
        seen = knowledge.fingerprint([old.record(), *own, *displaced], overridden)
        plan = _Correction(old, overridden, displaced=displaced)
        found = replace(parts.target(plan, scope, old.record(), seen, own + displaced), also_accepts=[shown])
        if overridden:
            found = replace(found, facts=[*found.facts, ("Customers with their own", f"{len(overridden):,}")])
        return parts.with_successor(tx, found, old)

    def question(self, form: Form, thing: _Correction) -> Question | None:
        assert thing.old is not None
        loss = parts.loss_of_rules(thing.old.record(), thing.displaced)
        if not thing.overridden and "everyone" not in form.query:
            return loss
        asked = _for_everyone(thing)
        return asked if loss is None else replace(loss, consequence=f"{loss.consequence} {asked.consequence}")

    def perform(self, form: Form, thing: _Correction) -> None:
        old, text, reason = thing.old, form.text("text") or "", values.check_reason(form.reason)
        assert old is not None
        parts.require_live(old.record())
        form.view.write(lambda tx: decisions.correct(tx, form.view.address, old, text, reason))

    def notice(self, tx: Transaction, form: Form, before: _Correction) -> Notice:
        return _notice(tx, form, before)


class AddCorrection(Action[_Correction]):
    path, label, tone = "subject/correct", "Add the correction", "primary"
    fields = (
        Field("text", "The correction", "textarea", required=True),
        Field("key", "Key to replace (optional)"),
        Field("about", "About whom or what (optional)"),
    )

    def look(self, tx: Transaction, form: Form) -> Target[_Correction]:
        scope, plan = parts.lock(tx, form), _Correction(None)
        if (key := form.text("key")) is not None and _is_name(key):
            choices = _under_key(tx, scope, key)
            plan = _Correction(_choose(choices, form.text("about")), choices=choices)
        if scope.subject is None and key is not None:
            stand_in = slots.build_row(tx, scope, NewMemory("", "correction", *_topic(form, plan)))
            plan = replace(plan, overridden=overrides.of_lock(tx, stand_in) if _is_name(key) else [])
        shown = [each.record() for each in plan.choices[:LISTED]]
        facts = [
            (f"{each.key}{f', about {each.about}' if each.about else ''}", parts.quote(each.text)) for each in shown
        ]
        seen = knowledge.fingerprint(shown, plan.overridden)
        return Target(plan, scope, "A new correction", seen, link("subject", scope), facts)

    def question(self, form: Form, thing: _Correction) -> Question | None:
        _require_one(form, thing)
        return _for_everyone(thing) if thing.overridden else None

    def perform(self, form: Form, thing: _Correction) -> None:
        scope, text = form.view.address, form.text("text") or ""

        def add(tx: Transaction) -> None:
            plan = self.look(tx, form).value  # The form may name no state, so the key is looked up under the lock.
            _require_one(form, plan)
            key, about = _topic(form, plan)
            new = checks.new_memory(form.view.core.zone, text, kind="correction", key=key, about=about, locked=True)
            own = (plan.old.id,) if plan.old is not None and plan.old.scope == scope else ()
            writes.remember(tx, scope, replace(new, retires=own))

        form.view.write(add)

    def notice(self, tx: Transaction, form: Form, before: _Correction) -> Notice:
        notice = _notice(tx, form, before)
        if before.old is None and not before.overridden and (key := form.text("key")) is not None:
            warning = f"No memory in use had the key {parts.quote(key)}, so nothing was replaced. {notice.warning}"
            return replace(notice, warning=warning.strip(), go_to=None)
        return replace(notice, go_to=None)


def _for_everyone(plan: _Correction) -> Question:
    consequence = f"The correction is locked, and holds for every customer. {parts.overriding(plan.overridden)}"
    return Question("Correct it for everyone?", consequence, cut_list(plan.overridden))


def _notice(tx: Transaction, form: Form, plan: _Correction) -> Notice:
    scope, old = form.view.address, plan.old
    begun, _ = parts.changes(tx, scope)
    saved = describe(begun[0]) if begun else f"the wording that was there, {parts.quote(form.text('text') or '')}"
    is_beside = old is not None and old.scope != scope
    audience = " for this customer only" if is_beside else " for everyone" if scope.subject is None else ""
    text = f"Stored and locked{audience}: {saved}."
    if plan.overridden:
        text += f" It overrides the own memory of {pluralize(len(plan.overridden), 'customer')}."
    notice = parts.report(tx, form, text)
    if old is None or not is_beside:
        return notice
    links = [*notice.links, ("See the agent-wide one", link("memory", scope, id=old.id))]
    if old.key is not None and (old.kind != "belief" or (begun and begun[0].kind == "belief")):
        return replace(notice, text=f"{notice.text} Other customers keep {describe(old.record())}.", links=links)
    warning = f"It cannot hide the agent-wide {old.kind}, which this customer's briefs still have. {notice.warning}"
    return replace(notice, warning=warning.strip(), links=links)


def _is_name(typed: str) -> bool:
    """What is no name is refused when it is stored, on a page that keeps the text."""
    try:
        return bool(values.check_name(typed, "key"))
    except InvalidInput:
        return False


def _under_key(tx: Transaction, scope: Address, typed: str) -> list[MemoryRow]:
    """Find one value for each `about`, the scope's own first. Letter case counts only if it tells two keys apart."""
    found = memories.in_force_under_key(tx, scope, typed)
    if not found:
        live = "key IS NOT NULL AND ended_at IS NULL AND expires_at > ? AND trusted = 1"
        query = f"SELECT DISTINCT key FROM decklog_memories WHERE scope = ? AND {live}"
        keys = {
            key
            for owner in scope.lineage
            for (key,) in tx.all(query, owner.id, tx.now)
            if values.fold_name(key) == values.fold_name(typed)
        }
        found = [memory for key in sorted(keys) for memory in memories.in_force_under_key(tx, scope, key)]
    nearest: dict[str, MemoryRow] = {}
    for memory in sorted(found, key=lambda each: each.scope != scope):
        nearest.setdefault(memory.slot, memory)
    return [each for each in nearest.values() if each.kind != "belief"] or list(nearest.values())


def _choose(choices: Sequence[MemoryRow], about: str | None) -> MemoryRow | None:
    """Return the one memory that the key and `about` name. With no `about`, a key's only value is meant."""
    exact = [each for each in choices if each.about == about]
    loose = [each for each in choices if about is None or values.fold_name(each.about or "") == values.fold_name(about)]
    return found[0] if len(found := exact or loose) == 1 else None


def _require_one(form: Form, plan: _Correction) -> None:
    if plan.choices and plan.old is None:
        names = ", ".join(cut_list(sorted({each.about or "nobody in particular" for each in plan.choices})))
        raise InvalidInput(
            f"The key {form.text('key')!r} has {pluralize(len(plan.choices), 'value')}, about: {names}. Nothing was "
            "stored. Say which of them to replace under “About whom or what”, or correct it on its own page."
        )


def _topic(form: Form, plan: _Correction) -> tuple[str | None, str | None]:
    return (form.text("key"), form.text("about")) if plan.old is None else (plan.old.key, plan.old.about)
