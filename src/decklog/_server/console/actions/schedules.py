"""Pausing, resuming and removing a schedule."""

from decklog._schedules import records
from decklog._schedules.cron import Cron
from decklog._schedules.records import Schedule
from decklog._server.console.actions.declaration import Action, Form, Notice, Question, Target, Undo
from decklog._server.console.display import link
from decklog._server.console.model import schedules
from decklog._storage import Transaction, values
from decklog.errors import NotFound


class _OnSchedule(Action[Schedule]):
    def look(self, tx: Transaction, form: Form) -> Target[Schedule]:
        scope, name = form.view.address, values.check_name(form.param("name"), "schedule's name")
        if (row := records.lock(tx, scope, name)) is None:
            raise NotFound(f"There is no schedule {name!r} in {scope}. It may have been removed.")
        schedule = records.to_schedule(row, tx.now)
        coming = Cron(row.cron, row.zone).next_tick(max(tx.now, row.last_tick or 0)) if row.paused else row.next_tick
        facts = [
            ("State", "Paused" if row.paused else "Overdue" if schedule.overdue else "Active"),
            ("Cron line", f"{row.cron} in {row.zone}"),
            ("Last tick", "None yet" if row.last_tick is None else values.format_time(row.last_tick)),
            ("Next tick, if resumed" if row.paused else "Next tick", values.format_time(coming)),
        ]
        seen, url = schedules.fingerprint(schedule), link("schedules", scope)
        return Target(schedule, scope, f"Schedule {name}", seen, url, facts, ("schedule", name))

    def perform(self, form: Form, thing: Schedule) -> None:
        form.view.call(self.path.replace("schedule/", "schedules."), name=thing.name, reason=form.reason)


class Pause(_OnSchedule):
    path, label = "schedule/pause", "Pause"

    def notice(self, tx: Transaction, form: Form, before: Schedule) -> Notice:
        done = f"Paused schedule {before.name}. Runs that it has made already go on."
        return Notice(done, undo=Undo(Resume.path, {"name": before.name}))


class Resume(_OnSchedule):
    path, label, tone = "schedule/resume", "Resume", "primary"

    def question(self, form: Form, thing: Schedule) -> Question:
        consequence = (
            "From its next tick on, each tick makes one run, or one for each of its customers, and those runs can "
            "carry out effects such as payments. Ticks that fell in the pause are not made up."
        )
        return Question("Resume this schedule?", consequence)

    def notice(self, tx: Transaction, form: Form, before: Schedule) -> Notice:
        row = records.TABLE.get(tx, form.view.address, before.name)
        assert row is not None
        done = f"Resumed schedule {before.name}. It ticks next at {values.format_time(row.next_tick)}."
        return Notice(done, undo=Undo(Pause.path, {"name": before.name}))


class Remove(_OnSchedule):
    path, label, tone = "schedule/remove", "Remove the schedule", "danger"

    def question(self, form: Form, thing: Schedule) -> Question:
        consequence = (
            "This is for a task that is gone, and cannot be undone here. A worker that still has the task stores the "
            "schedule again when it starts, and not as paused. To stop its ticks for certain, pause it instead."
        )
        return Question("Remove this schedule?", consequence)

    def notice(self, tx: Transaction, form: Form, before: Schedule) -> Notice:
        return Notice(f"Removed schedule {before.name}. Runs that it has made already go on.")
