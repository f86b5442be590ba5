"""Ousting a run's worker, reopening or cancelling a run, and sending it a signal."""

from dataclasses import replace

from decklog._effects.plans import DROPPABLE
from decklog._effects.records import UNDER_WAY, EffectRow
from decklog._runs import records as run_records
from decklog._server.console import display
from decklog._server.console.actions.declaration import Action, Field, Form, Link, Notice, Question, Target, Undo
from decklog._server.console.display import link, pluralize
from decklog._server.console.model import run_state
from decklog._server.console.model.run_state import RunState
from decklog._storage import Transaction, values
from decklog.errors import Refused

_STATUS_WORDS = {"in_progress": "Running", "pending": "Queued", "success": "Succeeded"}


class _OnRun(Action[RunState]):
    def look(self, tx: Transaction, form: Form) -> Target[RunState]:
        scope, key = form.view.address, values.check_name(form.param("key"), "run's key")
        tx.lock(scope.id, "run", key)
        state = run_state.get(tx, scope, key)
        run = state.run
        facts = [("Status", _STATUS_WORDS.get(run.status) or display.humanize(run.status))]
        facts.append(("Attempts", str(run.attempts)))
        if run.holder:
            facts += [("Held by", run.holder), ("Last heard from", _last_heard(state))]
        if run.result is not None:
            facts.append(("Result", values.excerpt(display.as_json(run.result), 2000)))
        url, links = link("run", scope, key=key), _links(state.refused_effects, "Go to")
        return Target(state, scope, f"Run {key}", state.fingerprint, url, facts, ("run", key), links=links)

    def perform(self, form: Form, thing: RunState) -> None:
        form.view.call(self.path.replace("run/", "runs."), key=thing.run.key, reason=form.reason)


class Oust(_OnRun):
    path, label, tone = "run/release", "Oust its worker", "danger"

    def look(self, tx: Transaction, form: Form) -> Target[RunState]:
        target = super().look(tx, form)
        state = target.value  # A worker that has fallen quiet since is only more worth ousting.
        earlier = [state.worker_fingerprint(is_quiet=False)]
        return replace(target, fingerprint=state.worker_fingerprint(), also_accepts=earlier)

    def question(self, form: Form, thing: RunState) -> Question | None:
        if thing.run.holder is None:
            return None
        started = [effect for effect in thing.open_effects if effect.status == "started"]
        consequence = (
            f"{thing.run.holder} was last heard from {_last_heard(thing)}. Ousting does not stop its process, but "
            "lets it start nothing more. The next worker carries out what the run has still to do."
        )
        if started:
            consequence += f" {pluralize(len(started), 'effect')} under way will become unknown."
        return Question("Oust this run's worker?", consequence, _listed(thing, thing.unfinished_effects))

    def notice(self, tx: Transaction, form: Form, before: RunState) -> Notice:
        key = before.run.key
        if before.row.status != "in_progress":
            return Notice(f"Run {key} had no worker to oust.")
        done = f"Released run {key}: {before.run.holder or 'its worker'} was ousted."
        return _with_outlook(tx, before, done, "Another worker can take the run.")


class Reopen(_OnRun):
    path, label = "run/reopen", "Reopen the run"

    def question(self, form: Form, thing: RunState) -> Question:
        consequence = "A worker may then enter it again. What it has done stays done, and it may carry out new effects."
        if thing.run.result is not None:
            consequence += " Its result, shown below, will be wiped, and cannot be brought back."
        if effects := thing.unfinished_effects:
            consequence += f" It has {pluralize(len(effects), 'unfinished effect')}."
        if refused := thing.refused_effects:
            consequence += f" {_still_refused(refused)}"
        return Question("Reopen this run?", consequence, _listed(thing, refused + effects))

    def notice(self, tx: Transaction, form: Form, before: RunState) -> Notice:
        return _with_outlook(tx, before, f"Reopened run {before.run.key}.", "What it has done stays done.")


class Cancel(_OnRun):
    path, label, tone = "run/cancel", "Cancel the run", "danger"

    def question(self, form: Form, thing: RunState) -> Question:
        dropped = [effect for effect in thing.open_effects if effect.status in DROPPABLE]
        consequence = "No worker will enter it again, unless it is reopened. What it has done stays done."
        if dropped:
            consequence += f" {pluralize(len(dropped), 'effect')} that it has not carried out will be dropped."
        if thing.run.holder:
            consequence += f" {thing.run.holder} is at work on it, and was last heard from {_last_heard(thing)}."
        return Question("Cancel this run?", consequence, _listed(thing, dropped))

    def notice(self, tx: Transaction, form: Form, before: RunState) -> Notice:
        key = before.run.key
        sent = [effect for effect in run_state.get(tx, before.scope, key).open_effects if effect.status in UNDER_WAY]
        warning = f"That does not call back what was sent: {_named(sent)} may have happened, or may yet."
        return Notice(f"Cancelled run {key}.", warning if sent else "", _links(sent), Undo(Reopen.path, {"key": key}))


class Signal(_OnRun):
    path, label, tone = "run/signal", "Send the signal", "primary"
    fields = (
        Field("name", "Signal name", required=True),
        Field("value", "Value (optional)"),
        Field("as_json", "Read the value as JSON, not as plain text", "checkbox"),
    )

    def question(self, form: Form, thing: RunState) -> Question:
        name, value = _signal_in(form)
        shown = "no value" if value is None else f"the value {values.excerpt(display.as_json(value), 2000)}"
        consequence = f"The run gets signal {name} with {shown}, and may then carry out effects such as payments."
        consequence += " The first signal of a name counts, and cannot be taken back."
        awaited = {wait.name: wait.until for wait in thing.run.waits if wait.kind == "signal"}
        if name not in awaited:
            instead = f", but for {' or '.join(awaited)}" if awaited else ""
            consequence += f" The run does not wait for it now{instead}. It is kept for later, and does not wake it."
        elif (deadline := awaited[name]) is not None and deadline < values.to_datetime(thing.now):
            consequence += " Its deadline has passed, so the wait will still time out."
        return Question("Send this signal?", consequence, _listed(thing, thing.unfinished_effects))

    def perform(self, form: Form, thing: RunState) -> None:
        (name, value), key = _signal_in(form), thing.run.key
        with form.view.open_scope("operator") as scope:
            is_kept = scope.runs.signal(key, name, value)
        if not is_kept:
            why = "has ended" if thing.run.status in ("success", "cancelled") else "has had that signal already"
            raise Refused(f"Run {key!r} {why}, so signal {name!r} was not sent. The first signal of a name counts.")

    def notice(self, tx: Transaction, form: Form, before: RunState) -> Notice:
        return Notice(f"Sent signal {_signal_in(form)[0]} to run {before.run.key}.")


def _signal_in(form: Form) -> tuple[str, object]:
    value = form.json("value") if form.is_ticked("as_json") else form.typed.get("value") or None
    return values.check_name(form.text("name") or "", "signal's name"), value


def _with_outlook(tx: Transaction, before: RunState, done: str, if_free: str) -> Notice:
    """Say what still keeps a worker from taking the run, if anything does."""
    after = run_state.get(tx, before.scope, before.run.key)
    if unknown := run_records.effects_needing_review(tx, after.row):
        warning = f"It cannot go on until you say whether its unknown effect happened: {_named(unknown)}."
        return Notice(done, warning, _links(unknown))
    if (refused := after.refused_effects) and not after.row.is_given_up:
        return Notice(f"{done} {if_free}", _still_refused(refused), _links(refused, "Go to"))
    if after.row.is_given_up:
        warning = "That was its last attempt, so it stays failed until it is reopened."
        return Notice(done, warning, [("Go to the run", link("run", after.scope, key=after.run.key))])
    return Notice(f"{done} {if_free}")


def _still_refused(effects: list[EffectRow]) -> str:
    return f"The run will be refused {_named(effects)} again, unless you allow that on the effect's own page."


def _last_heard(state: RunState) -> str:
    if state.heard_at is None:
        return "at an unknown time"
    return f"{display.duration(values.to_datetime(state.now) - state.heard_at)} ago, at {state.heard_at:%H:%M:%S} UTC"


def _listed(state: RunState, effects: list[EffectRow]) -> list[str]:
    def line(effect: EffectRow) -> str:
        status = effect.status_at(state.now).replace("_", " ")
        return f"{effect.key} ({status}): {display.amount(effect.args, effect.spends)}"

    return display.cut_list(effects, line)


def _named(effects: list[EffectRow]) -> str:
    return "".join(effect.key for effect in effects[:1]) + (f" and {len(effects) - 1:,} more" if effects[1:] else "")


def _links(effects: list[EffectRow], verb: str = "Settle") -> list[Link]:
    return [(f"{verb} {effect.key}", link("effect", effect.scope, key=effect.key)) for effect in effects[:3]]
