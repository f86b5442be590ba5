"""The contract for ticketed runs and effects, as a model in memory that shares no code with decklog.

Time moves in leaps, each longer than any lease. A token lasts for one leap, but not for two. Each method returns what
the call should answer, or the code of the error that it should raise.
"""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(eq=False)
class Entry:
    """The ticket of one attempt at a run."""

    run: str
    ended: bool = False
    expired: bool = False


@dataclass(eq=False)
class Attempt:
    key: str
    recover: str | None
    entry: Entry | None
    outcome: str | None = None
    written_off: bool = False


@dataclass
class Effect:
    status: str | None = None
    result: object = None
    confirmed: bool = False
    run: str | None = None
    token_at: int | None = None
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def attempts_in_doubt(self) -> list[Attempt]:
        return [one for one in self.attempts if not one.written_off and one.outcome in (None, "unknown")]

    @property
    def may_yet_act(self) -> bool:
        return any(one.outcome is None for one in self.attempts_in_doubt)

    def succeed(self, result: object, *, confirmed: bool) -> None:
        if not self.confirmed:
            self.status, self.result, self.confirmed = "done", result, confirmed

    def write_off(self) -> None:
        self.status, self.result = "failed", None
        for attempt in self.attempts:
            attempt.written_off = True


@dataclass
class Run:
    status: str | None = None
    entry: Entry | None = None

    @property
    def is_live(self) -> bool:
        return self.status == "in_progress" and not self.entry.expired


class Model:
    def __init__(self) -> None:
        self.effects: dict[str, Effect] = defaultdict(Effect)
        self.runs: dict[str, Run] = defaultdict(Run)
        self._leaps = 0

    def leap(self) -> None:
        self._leaps += 1
        for effect in self.effects.values():
            if effect.status == "started":
                effect.status = "unknown"
        for run in self.runs.values():
            if run.entry:
                run.entry.expired = True

    def run_status(self, key: str) -> str | None:
        run = self.runs[key]
        status = "failed" if run.status == "in_progress" and not run.is_live else run.status
        unknown = [effect for effect in self._owned_by(key) if effect.status == "unknown"]
        needs_a_person = any(effect.attempts_in_doubt[-1].recover is None for effect in unknown)
        return "failed_with_side_effects" if status == "failed" and needs_a_person else status

    def enter(self, key: str, allow_unknown: bool) -> Entry | str:
        run, status = self.runs[key], self.run_status(key)
        if refusal := {"success": "already_done", "cancelled": "cancelled", "in_progress": "busy"}.get(status):
            return refusal
        self.release(key)
        if status == "failed_with_side_effects" and not allow_unknown:
            return "needs_review"
        run.status, run.entry = "in_progress", Entry(key)
        return run.entry

    def leave(self, entry: Entry, error: str | None) -> str:
        run = self.runs[entry.run]
        if refusal := self._lost(entry):
            return refusal
        if not entry.ended:
            left = any(effect.status in ("started", "unknown") for effect in self._owned_by(entry.run))
            run.status, entry.ended = "failed" if error or left else "success", True
        return "unfinished" if run.status == "failed" and not error else "ok"

    def cancel(self, key: str) -> str:
        run = self.runs[key]
        if refusal := {None: "not_found", "success": "refused"}.get(run.status):
            return refusal
        run.status, run.entry = "cancelled", None
        return "ok"

    def reopen(self, key: str) -> str:
        run = self.runs[key]
        if run.status is None or run.is_live:
            return "busy" if run.is_live else "not_found"
        self.release(key)
        run.status, run.entry = "failed" if run.status == "failed" else "pending", None
        return "ok"

    def release(self, key: str) -> str:
        run = self.runs[key]
        if run.status == "in_progress":
            for effect in self._owned_by(key):
                if effect.status == "started" and effect.attempts[-1].entry is run.entry:
                    effect.status = "unknown"
            run.status, run.entry = "failed", None
        return "ok" if run.status else "not_found"

    def begin(self, key: str, recover: str | None, entry: Entry | None) -> Attempt | str:
        """`recover` is "token", "repeat", or what a probe answers: "happened" or "absent"."""
        effect = self.effects[key]
        if entry and (refusal := self._lost(entry) or (entry.ended and "refused")):
            return refusal
        if effect.status == "started":
            return "busy"
        if entry:
            effect.run, entry.expired = entry.run, False
        if effect.status == "unknown":
            if recover == "happened":
                effect.succeed("found", confirmed=True)
            elif recover == "absent" and not effect.may_yet_act:
                effect.write_off()
            elif not (recover == "repeat" or (recover == "token" and self._token_covers(effect))):
                return "needs_review"
        if effect.status == "done":
            return "replay"
        if effect.status != "unknown" and not (recover == "token" and self._token_lives(effect)):
            effect.token_at = self._leaps if recover == "token" else None
        effect.status = "started"
        effect.attempts.append(Attempt(key, recover, entry))
        return effect.attempts[-1]

    def finish(self, attempt: Attempt, outcome: str, result: object) -> str:
        effect = self.effects[attempt.key]
        if attempt.outcome is None:
            attempt.outcome = outcome
            if outcome == "done":
                effect.succeed(result, confirmed=True)
            elif attempt is effect.attempts[-1] and effect.status != "done":
                attempt.written_off = False
                effect.status = "unknown" if effect.attempts_in_doubt else "failed"
        return "ok"

    def resolve(self, key: str, happened: bool, worker_stopped: bool) -> str:
        effect = self.effects[key]
        if happened:
            effect.succeed("by hand", confirmed=False)
        elif effect.confirmed or (effect.may_yet_act and not worker_stopped):
            return "refused"
        else:
            effect.write_off()
        return "ok"

    def _owned_by(self, run: str) -> list[Effect]:
        return [effect for effect in self.effects.values() if effect.run == run]

    def _lost(self, entry: Entry) -> str | None:
        run = self.runs[entry.run]
        return "cancelled" if run.status == "cancelled" else None if run.entry is entry else "lease_lost"

    def _token_lives(self, effect: Effect) -> bool:
        return effect.token_at is not None and self._leaps - effect.token_at < 2

    def _token_covers(self, effect: Effect) -> bool:
        return self._token_lives(effect) and all(attempt.recover == "token" for attempt in effect.attempts_in_doubt)
