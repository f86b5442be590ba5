"""Setting, changing and removing a limit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from decklog._limits import ledger
from decklog._limits.handle import Limit, to_limit
from decklog._search import periods
from decklog._server.console.actions.declaration import REASON, Action, Field, Form, Notice, Question, Target, Undo
from decklog._server.console.display import link, pluralize
from decklog._server.console.model import limits
from decklog._storage import Address, Transaction, scopes, values
from decklog.errors import InvalidInput

_AMOUNT = Field("amount", "Amount", required=True)
_PER = Field("per", "Per (such as 1h or 1d)", required=True)
_WHOLE_NUMBER = re.compile(r"\d{1,30}|[1-9]\d{0,2}([,\s_]\d{3}){1,9}")


@dataclass(frozen=True)
class _Slot:
    """The place of one limit, which may be empty."""

    scope: Address
    name: str
    own: Limit | None
    above: Limit | None
    """A subject's agent may have a limit of the same name."""
    is_known: bool
    """Whether the scope holds anything. If not, its name may be misspelt."""
    waiting: list[int]
    """The amount that each effect in its queue needs."""


class _OnLimit(Action[_Slot]):
    def look(self, tx: Transaction, form: Form) -> Target[_Slot]:
        scope, name = self._named(form)
        tx.lock(scope.id, "limit", values.check_name(name, "limit's name"))
        ledger.lock(tx, scope)
        applying = ledger.applying_to(tx, scope, name)
        found = {row.scope: to_limit(tx, applying[place:]) for place, row in enumerate(applying)}
        own = found.pop(scope, None)
        is_known = scopes.is_registered(tx, scope)
        facts = [("Allowed now", "There is no such limit")]
        if own is not None:
            facts = [("Allowed now", _rate(own.amount, own.per)), ("Spent", f"{own.spent:,}")]
            facts += [("Room left", f"{own.left:,}"), ("Waiting for room", pluralize(own.waiting, "effect"))]
        slot = _Slot(
            scope, name, own, next(iter(found.values()), None), is_known, limits.amounts_waiting(tx, scope, name)
        )
        seen = limits.fingerprint(scope, name, own)
        return Target(slot, scope, f"Limit {name}", seen, link("limits", scope), facts, ("limit", name))

    def _named(self, form: Form) -> tuple[Address, str]:
        return form.view.address, form.param("name")


class Change(_OnLimit):
    path, label, tone = "limit/set", "Set the limit", "primary"
    fields: ClassVar[Sequence[Field]] = (_AMOUNT, _PER, REASON)

    def question(self, form: Form, thing: _Slot) -> Question | None:
        (amount, per), old = self._wanted(form), thing.own
        rate = _rate(amount, per)
        if old is None:
            consequence = f"Effects of {thing.scope} may then spend {rate} under the name {thing.name}."
            if not thing.is_known:
                consequence += f" Nothing is stored for {thing.scope} yet, so check how that is spelt."
            return Question("Set this limit?", consequence)
        consequence = f"It goes from {_rate(old.amount, old.per)} to {rate}."
        if amount > old.amount or per < old.per:
            more = f", which is {amount - old.amount:,} more" if amount > old.amount else ""
            consequence = f"{consequence[:-1]}{more}. Effects that wait for room go ahead as soon as they fit."
            return Question("Raise this limit?", consequence + _queue(thing))
        if old.waiting and amount < old.amount:
            return Question("Lower this limit?", f"{consequence} A waiting effect that needs more than that will fail.")
        return None

    def perform(self, form: Form, thing: _Slot) -> None:
        (amount, per), view = self._wanted(form), form.view
        with view.service.open_scope(view.caller, "operator", thing.scope.agent, thing.scope.subject) as scope:
            scope.limits.set(thing.name, amount, per=per, reason=form.reason)

    def notice(self, tx: Transaction, form: Form, before: _Slot) -> Notice:
        return Notice(f"Set limit {before.name} to {_rate(*self._wanted(form))}.", undo=_undo(before))

    def _wanted(self, form: Form) -> tuple[int, float]:
        return _read(form.text("amount") or "", form.text("per") or "")


class Add(Change):
    """Its form shows no limit, so it always asks. The question then shows the one that it would replace."""

    path, label = "limit/add", "Add the limit"
    fields = (
        Field("agent", "For agent"),
        Field("subject", "For one customer (optional)"),
        Field("name", "Name", required=True),
        *Change.fields,
    )

    def question(self, form: Form, thing: _Slot) -> Question:
        instead = f"{thing.scope} has this limit already. It becomes {_rate(*self._wanted(form))}."
        return super().question(form, thing) or Question("Replace this limit?", instead)

    def _named(self, form: Form) -> tuple[Address, str]:
        agent, subject = (form.text(part) and values.check_name(form.text(part), part) for part in ("agent", "subject"))
        return Address(*form.view.caller.resolve_scope(agent, subject)), form.text("name") or ""


class Restore(Change):
    """This is the undo of the others, and so has the amount in its query."""

    path, label, fields = "limit/restore", "Put the limit back", (REASON,)

    def _wanted(self, form: Form) -> tuple[int, float]:
        return _read(form.param("amount"), form.param("per"))


class Remove(_OnLimit):
    path, label, tone = "limit/remove", "Remove the limit", "danger"

    def question(self, form: Form, thing: _Slot) -> Question | None:
        if thing.own is None:
            return None  # The library says that there is none.
        consequence = f"It allows {_rate(thing.own.amount, thing.own.per)}. Without it, "
        if thing.above is not None:
            # The agent's limit counts other subjects, which a caller who is bound to one may not see.
            shared = "" if form.view.caller.subject else f" of {_rate(thing.above.amount, thing.above.per)}"
            consequence += f"only the agent's limit{shared} holds, and effects that wait may go ahead at once."
        else:
            others = ", unless its customer has a limit of that name" if thing.scope.subject is None else ""
            consequence += f"any effect that spends or waits under this name is refused{others}."
        return Question("Remove this limit?", consequence + _queue(thing))

    def perform(self, form: Form, thing: _Slot) -> None:
        form.view.call("limits.remove", name=thing.name, reason=form.reason)

    def notice(self, tx: Transaction, form: Form, before: _Slot) -> Notice:
        return Notice(f"Removed limit {before.name}.", undo=_undo(before))


def _queue(slot: _Slot) -> str:
    if not slot.waiting:
        return ""
    return f" Now {pluralize(len(slot.waiting), 'effect waits', 'effects wait')}, for {sum(slot.waiting):,} in all."


def _undo(before: _Slot) -> Undo:
    if before.own is None:
        return Undo(Remove.path, {"name": before.name})
    per = periods.duration_text(before.own.per)
    return Undo(Restore.path, {"name": before.name, "amount": str(before.own.amount), "per": per})


def _read(amount: str, per: str) -> tuple[int, float]:
    """Thousands may be set apart as the pages do it. Anything that could be a fraction is refused."""
    if not any(character.isalpha() for character in per):  # As seconds, a 7 that meant days would lift the limit.
        raise InvalidInput("“Per” needs a unit. Write it as in 90s, 15m, 12h, 1d or 2w.")
    number = int(re.sub(r"\D", "", amount)) if _WHOLE_NUMBER.fullmatch(amount) else amount
    return ledger.check_amount(number, "The amount"), periods.parse_window(per.lower(), "“Per”")


def _rate(amount: int, per: float) -> str:
    return f"{amount:,} per {periods.duration_text(per)}"
