"""A person's decisions on an effect, and taking them back."""

from collections.abc import Callable
from typing import Any

from decklog._effects import decisions, records, reservations
from decklog._effects.records import Effect
from decklog._leases import claims
from decklog._server.console import display
from decklog._server.console.actions.declaration import (
    REASON,
    Action,
    Field,
    Form,
    Link,
    Notice,
    Question,
    Target,
    Undo,
)
from decklog._server.console.display import link
from decklog._server.console.model import effects
from decklog._server.console.model.effects import LoadedEffect
from decklog._storage import Address, Transaction, values
from decklog.errors import InvalidInput, Refused

_TTL = Field(
    "ttl",
    "How long the approval holds",
    "select",
    [("", "Holds until done"), ("3600", "Holds for an hour"), ("86400", "Holds for a day")],
)
_FINDING = Field("reason", "What you found (optional)")
_RECEIPT = Field("receipt", "Receipt or result, for the agent (optional)")
_AS_JSON = Field("as_json", "Read it as JSON, not as plain text", "checkbox")


class _OnEffect(Action[LoadedEffect]):
    def look(self, tx: Transaction, form: Form) -> Target[LoadedEffect]:
        scope, key = form.view.address, values.check_name(form.param("key"), "effect's key")
        tx.lock(scope.id, "effect", key)
        loaded = effects.existing(tx, scope, key)
        effect = loaded.effect
        facts = [("Status", display.humanize(effect.status))]
        facts += [(display.as_json(name)[1:-1], display.as_json(value)) for name, value in (effect.args or {}).items()]
        facts += [(f"Spends of {name}", f"{amount:,}") for name, amount in loaded.spends.items()]
        if effect.result is not None:
            facts.append(("Result", values.excerpt(display.as_json(effect.result), 2000)))
        url = link("effect", scope, key=key)
        return Target(
            loaded, scope, f"Effect {key}", loaded.fingerprint, url, facts, ("effect", key), links=_to_run(loaded)
        )


def _to_run(loaded: LoadedEffect) -> list[Link]:
    run = loaded.effect.run
    return [] if run is None else [(f"Go to run {run}", link("run", loaded.scope, key=run))]


def _allowed(text: str, before: LoadedEffect, undo: Undo | None = None) -> Notice:
    """The notice of a decision that lets the effect be sent. That is not enough if its run will not call it."""
    return Notice(text, before.run_obstacle, _to_run(before) if before.run_obstacle else (), undo)


def _call(form: Form, loaded: LoadedEffect, operation: str, **arguments: Any) -> None:
    form.param("seen")  # No decision on an effect is taken unseen.
    effect = loaded.effect
    form.view.call(f"effects.{operation}", key=effect.key, version=effect.version, reason=form.reason, **arguments)


def _take_back(
    form: Form, loaded: LoadedEffect, decide: Callable[[Transaction, Address, str, int, str | None], Effect]
) -> None:
    form.param("seen")
    scope, key, reason = loaded.scope, loaded.effect.key, values.check_reason(form.reason)
    work = reservations.updating_reservation(
        scope, key, lambda tx: decide(tx, scope, key, loaded.effect.version, reason)
    )
    form.view.write(work)


def _undo(action: type[_OnEffect], loaded: LoadedEffect) -> Undo:
    return Undo(action.path, {"key": loaded.effect.key})


def _now(tx: Transaction, before: LoadedEffect) -> LoadedEffect:
    return effects.existing(tx, before.scope, before.effect.key)


class Approve(_OnEffect):
    path, label, tone, fields = "effect/approve", "Approve", "primary", (REASON, _TTL)

    def question(self, form: Form, thing: LoadedEffect) -> Question:
        when = "" if thing.run_obstacle else " at once"
        consequence = f"The agent may then carry out {thing.effect.key}{when}, with {thing.amount}."
        return Question("Approve this effect?", f"{consequence} {thing.run_obstacle}".rstrip())

    def perform(self, form: Form, thing: LoadedEffect) -> None:
        if not (ttl := form.text("ttl") or "0").isdecimal() or len(ttl) > 12:
            raise InvalidInput("How long an approval holds is a whole number of seconds. Choose one from the list.")
        _call(form, thing, "approve", ttl=int(ttl) if form.text("ttl") else None)

    def notice(self, tx: Transaction, form: Form, before: LoadedEffect) -> Notice:
        until = _now(tx, before).approved_until
        holds = "it is done" if until is None else display.stamp(until)
        text = f"Approved {before.effect.key}, with {before.amount}. The approval holds until {holds}."
        return _allowed(text, before, _undo(Withdraw, before))


class Withdraw(_OnEffect):
    path, label = "effect/withdraw", "Withdraw the approval"

    def perform(self, form: Form, thing: LoadedEffect) -> None:
        _take_back(form, thing, decisions.withdraw_approval)

    def notice(self, tx: Transaction, form: Form, before: LoadedEffect) -> Notice:
        text = f"Withdrew the approval of {before.effect.key}."
        if before.effect.status in ("started", "unknown", "accepted"):
            return Notice(text, "That does not call back the attempt that was sent, or stop its recovery.")
        return Notice(f"{text} It needs a new one to go ahead.")


class Deny(_OnEffect):
    path, label = "effect/deny", "Deny"

    def perform(self, form: Form, thing: LoadedEffect) -> None:
        _call(form, thing, "deny")

    def notice(self, tx: Transaction, form: Form, before: LoadedEffect) -> Notice:
        text = f"Denied {before.effect.key}, with {before.amount}. The agent is told when it next calls it."
        if before.effect.run is not None:
            text += " You can undo this only until its run goes on, which may be at once."
        return Notice(text, undo=_undo(Reconsider, before))


class Reconsider(_OnEffect):
    path, label = "effect/reconsider", "Take back the denial"

    def is_too_late(self, thing: LoadedEffect) -> bool:
        return thing.has_run_gone_on

    def perform(self, form: Form, thing: LoadedEffect) -> None:
        if self.is_too_late(thing):
            raise Refused(
                f"Run {thing.effect.run!r} has gone on since the denial, and may have acted on it, so nothing was "
                "changed. Look at the run. You can still approve the effect on its own page."
            )
        _take_back(form, thing, decisions.withdraw_denial)

    def notice(self, tx: Transaction, form: Form, before: LoadedEffect) -> Notice:
        return Notice(f"Took back the denial of {before.effect.key}. It waits for approval again.")


class Drop(_OnEffect):
    path, label = "effect/drop", "Drop it"

    def perform(self, form: Form, thing: LoadedEffect) -> None:
        _call(form, thing, "drop")

    def notice(self, tx: Transaction, form: Form, before: LoadedEffect) -> Notice:
        key = before.effect.key
        return Notice(f"Dropped {key}. It is no longer unfinished work, though the agent may call it again.")


class Happened(_OnEffect):
    """On an effect that is done already, this adds a receipt, or acknowledges a duplicate."""

    path, label, fields = "effect/happened", "It happened", (_RECEIPT, _AS_JSON, _FINDING)

    def perform(self, form: Form, thing: LoadedEffect) -> None:
        if form.text("receipt") is not None:
            result = form.json("receipt") if form.is_ticked("as_json") else form.text("receipt")
        else:  # The first release's form has a field of JSON.
            result = form.json("result") if form.text("result") else thing.effect.result
        _call(form, thing, "resolve", happened=True, result=result)

    def notice(self, tx: Transaction, form: Form, before: LoadedEffect) -> Notice:
        key, result = before.effect.key, _now(tx, before).effect.result
        receipt = values.excerpt(display.as_json(result))
        if before.effect.status == "done":
            if result == before.effect.result:
                return Notice(f"Noted that you have looked at {key}. It stays done.")
            return Notice(f"Saved the receipt {receipt} for {key}. The agent gets it from its next call on.")
        undo = _undo(Doubt, before) if before.effect.status == "unknown" else None
        text = f"Recorded as done: {key}, with {before.amount}. It will not run again."
        if result is not None:
            return Notice(f"{text} The agent gets the receipt {receipt}.", undo=undo)
        return Notice(text, links=[("Add a receipt", link("effect", before.scope, key=key))], undo=undo)


class NotHappened(_OnEffect):
    path, label, tone, fields = "effect/not-happened", "It did not happen", "danger", (_FINDING,)

    def question(self, form: Form, thing: LoadedEffect) -> Question:
        consequence = (
            f"The agent may then send {thing.effect.key} again, with {thing.amount}. If it did happen, it will have "
            "happened twice. You can take this back only until the next attempt starts, which may be at once."
        )
        if (receipt := form.text("receipt")) is not None:
            consequence += (
                f" You typed the receipt {values.excerpt(display.as_json(receipt))}, which this does not save. If the "
                "outside system gave it, go back and choose “It happened”."
            )
        if thing.worker is None:
            return Question("Are you sure that it did not happen?", consequence)
        tick = f"I have stopped its worker, {thing.worker}, which might otherwise still act."
        stopped = Field("worker_stopped", tick, "checkbox", required=True)
        return Question("Are you sure that it did not happen?", consequence, fields=[stopped])

    def perform(self, form: Form, thing: LoadedEffect) -> None:
        _call(form, thing, "resolve", happened=False, worker_stopped=form.is_ticked("worker_stopped"))

    def notice(self, tx: Transaction, form: Form, before: LoadedEffect) -> Notice:
        text = f"Recorded as not done: {before.effect.key}, with {before.amount}. The agent may try it again."
        return _allowed(text, before, _undo(Doubt, before) if _now(tx, before).can_doubt else None)


class Doubt(_OnEffect):
    path, label = "effect/doubt", "Take it back"

    def perform(self, form: Form, thing: LoadedEffect) -> None:
        _take_back(form, thing, decisions.withdraw_resolution)

    def notice(self, tx: Transaction, form: Form, before: LoadedEffect) -> Notice:
        key, word = before.effect.key, "happened" if before.effect.status == "done" else "did not happen"
        warnings, links = [], [(f"Settle {key}", link("effect", before.scope, key=key))]
        if before.has_run_gone_on:
            warnings.append(f"Its run {before.effect.run} has gone on meanwhile. Check what it did.")
            links += _to_run(before)
        name = records.TABLE.get_or_new(tx, before.scope, key).holds
        if name is not None and (claim := claims.get(tx, before.scope, name)) and claim.effect != key:
            warnings.append(f"Its claim {name} has been taken meanwhile, by {claim.effect or claim.holder}.")
            links.append(("See the claims", link("claims", before.scope)))
        return Notice(f"Took back the word that {key} {word}. It is unknown again.", " ".join(warnings), links)


class Lift(_OnEffect):
    path, label, tone = "effect/lift", "Let it be tried again", "danger"

    def question(self, form: Form, thing: LoadedEffect) -> Question:
        consequence = f"The agent may then send {thing.effect.key} again, with {thing.amount}."
        return Question("Lift the rejection?", consequence)

    def perform(self, form: Form, thing: LoadedEffect) -> None:
        if thing.effect.status != "rejected":
            raise Refused(f"Effect {thing.effect.key!r} is {thing.effect.status}, so it has no rejection to lift.")
        _call(form, thing, "resolve", happened=False)

    def notice(self, tx: Transaction, form: Form, before: LoadedEffect) -> Notice:
        return _allowed(f"Lifted the rejection of {before.effect.key}. The agent may try it again.", before)
