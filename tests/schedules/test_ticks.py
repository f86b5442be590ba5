import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings, strategies as st

import decklog
from decklog import testing
from decklog._audit.auditor import audit
from support import wait_until
from support.desks import DAY, HOUR, MINUTE, alerts, drain


def at(text):
    return datetime.fromisoformat(text).timestamp()


def keys(scope):
    return [run.key for run in scope.runs.all()]


@pytest.fixture
def clock():
    return testing.Clock(at("2026-12-25T12:00Z"))  # A Friday.


def test_each_tick_makes_one_run_in_each_subject_named_for_its_time_in_utc(desk, worker):
    worker.task("triage", cron="0 9 * * 1-5", zone="Europe/Berlin", subjects=["acme", "globex", "acme"])(
        lambda run: run.input
    )

    testing.work_for(worker, 4 * DAY)

    for subject in ("acme", "globex"):
        made = [(run.key, run.result) for run in desk.subject(subject).runs.all()]
        assert made == [(f"triage:2026-12-{day}T08:00Z", f"2026-12-{day}T08:00Z") for day in (28, 29)]
    assert keys(desk) == []
    schedule = desk.schedules.get("triage")
    assert (schedule.last_tick.timestamp(), schedule.next_tick.timestamp()) == (
        at("2026-12-29T08:00Z"),
        at("2026-12-30T08:00Z"),
    )


def test_only_the_latest_missed_tick_is_made_up_and_the_trail_counts_the_rest(desk, worker, clock):
    worker.task("report", cron="0 * * * *")(repr)
    drain(worker)
    assert keys(desk) == []

    clock.advance(5 * HOUR + MINUTE)
    drain(worker)

    assert keys(desk) == ["report:2026-12-25T17:00Z"]
    assert [event.detail["missed"] for event in desk.events() if event.kind == "schedule.ticked"] == [4]


def test_years_of_missed_ticks_are_not_counted_one_by_one(clock):
    with testing.store(clock=clock) as store:
        worker = decklog.Worker(store.agent("desk"))
        worker.task("poll", cron="* * * * *")(repr)
        drain(worker)
        clock.now = at("2126-01-01T00:00:00Z")
        drain(worker)
        assert keys(store.agent("desk")) == ["poll:2126-01-01T00:00Z"]


def test_a_clock_that_steps_back_repeats_no_tick(desk, worker, clock):
    worker.task("report", cron="0 * * * *")(repr)
    testing.work_for(worker, 2 * HOUR)
    clock.now -= 2 * HOUR
    testing.work_for(worker, 3 * HOUR)
    assert [run.attempts for run in desk.runs.all()] == [1, 1, 1]


@settings(max_examples=25)
@given(
    change=st.sampled_from(
        [
            ("Europe/Berlin", "2027-03-28"),
            ("Europe/Berlin", "2027-10-31"),
            ("America/New_York", "2027-11-07"),
            ("America/Santiago", "2027-09-05"),
            ("Australia/Lord_Howe", "2027-10-03"),
        ]
    ),
    hour=st.integers(0, 3),
    minute=st.sampled_from([0, 15, 30]),
    restarts=st.booleans(),
)
def test_daylight_saving_neither_skips_a_daily_tick_nor_doubles_it(change, hour, minute, restarts):
    zone, day = ZoneInfo(change[0]), datetime.fromisoformat(change[1])
    clock = testing.Clock((day - timedelta(hours=36)).replace(tzinfo=zone).timestamp())
    with testing.store(clock=clock) as store:
        worker = decklog.Worker(store.agent("desk"))
        worker.task("daily", cron=f"{minute} {hour} * * *", zone=change[0])(repr)
        for span in [34 * HOUR, *[20 * MINUTE] * 24, 30 * HOUR] if restarts else [3 * DAY]:
            testing.work_for(worker, span)
        days = [datetime.fromisoformat(run.input).astimezone(zone).date() for run in store.agent("desk").runs.all()]
    assert days == [(day + timedelta(offset)).date() for offset in (-1, 0, 1)]


def test_racing_workers_make_one_run_for_a_tick(url, desk, clock):
    subjects, entered = [f"customer-{number}" for number in range(60)], []

    def work():
        with decklog.open(url, clock=clock) as store:
            worker = decklog.Worker(store.agent("desk"))
            worker.task("triage", cron="0 * * * *", subjects=subjects)(
                lambda run: entered.append(run.scope.subject_name)
            )
            drain(worker)

    work()
    clock.advance(HOUR)
    with ThreadPoolExecutor(3) as pool:
        for future in [pool.submit(work) for _ in range(3)]:
            future.result()

    assert sorted(entered) == sorted(subjects)
    assert [event.kind for event in desk.events()] == ["schedule.set", "schedule.ticked"]


def test_a_tick_that_a_crash_cut_short_is_completed(url, desk, clock):
    def work(store):
        worker = decklog.Worker(store.agent("desk"))
        worker.task("triage", cron="0 * * * *", subjects=[str(number) for number in range(30)])(repr)
        drain(worker)

    work(decklog.Store(desk._core))
    clock.advance(HOUR)
    with pytest.raises(testing.Crashed):
        work(testing.crash_at(decklog.open(url, clock=clock), "before schedule.ticked"))
    assert 0 < len(desk.subjects()) < 30

    work(decklog.Store(desk._core))

    assert [len(desk.subject(name).runs.all(status="success")) for name in desk.subjects()] == [1] * 30


@pytest.mark.parametrize("is_async", [False, True])
def test_a_function_that_lists_subjects_is_retried_and_reported_while_it_fails(desk, worker, clock, is_async):
    answers = iter([ConnectionError("the CRM is down"), "acme", ["acme"], []])

    def customers():
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    async def async_customers():
        return customers()

    worker.task("triage", cron="0 * * * *", subjects=async_customers if is_async else customers, backoff=(60, 600))(
        repr
    )
    drain(worker)
    clock.advance(HOUR)
    drain(worker)
    assert alerts(desk) == [("failing_schedule", "triage")]
    assert "the CRM is down" in desk.alerts()[0].message

    testing.work_for(worker, HOUR)

    assert (keys(desk.subject("acme")), alerts(desk)) == (["triage:2026-12-25T13:00Z"], [])
    assert desk.schedules.get("triage").last_tick == datetime(2026, 12, 25, 14, tzinfo=UTC)


def test_two_ticks_never_have_holders_at_once_in_one_scope(desk, clock):
    worker, release, log = decklog.Worker(desk, lease=30 * DAY), threading.Event(), []

    @worker.task("sync", cron="0 * * * *", subjects=["slow", "quick"])
    def sync(run):
        if run.scope.subject_name == "slow":
            log.append(f"begin {run.input[11:13]}")
            release.wait(60)
            log.append(f"end {run.input[11:13]}")

    drain(worker)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        for ticks in (1, 2, 3):
            clock.advance(HOUR)
            wait_until(lambda ticks=ticks: log and len(desk.subject("quick").runs.all(status="success")) == ticks)
        with pytest.raises(decklog.Busy, match="another tick"), desk.subject("slow").run("sync:2026-12-25T14:00Z"):
            pass
        with pytest.raises(decklog.NotFound), desk.subject("slow").runs.next():
            pass
        release.set()
        wait_until(lambda: len(log) == 6)
    finally:
        release.set()
        worker.stop()
        thread.join(60)

    assert log == ["begin 13", "end 13", "begin 14", "end 14", "begin 15", "end 15"]


def test_a_tick_that_waits_does_not_hold_up_the_next(desk, worker):
    worker.task("sync", cron="0 * * * *")(lambda run: run.wait_for("never"))
    testing.work_for(worker, 3 * HOUR)
    assert [run.status for run in desk.runs.all()] == ["waiting"] * 3


def test_a_pause_survives_a_restart_and_its_ticks_are_not_made_up(desk, worker):
    worker.task("report", cron="0 * * * *")(repr)
    drain(worker)
    assert desk.schedules.pause("report", "Holidays").next_tick is None
    redeployed = decklog.Worker(desk)
    redeployed.task("report", cron="30 * * * *")(repr)
    testing.work_for(redeployed, DAY)
    assert (keys(desk), audit(desk._core, [desk._address])) == ([], [])

    desk.schedules.resume("report")
    testing.work_for(redeployed, HOUR)

    assert keys(desk) == ["report:2026-12-26T12:30Z"]


def test_a_schedule_with_no_worker_is_reported_until_it_is_removed(desk, worker, clock):
    worker.task("report", cron="0 * * * *")(repr)
    drain(worker)
    clock.advance(HOUR + MINUTE)
    assert audit(desk._core, [desk._address]) == []

    clock.advance(10 * MINUTE)
    [found] = audit(desk._core, [desk._address])
    assert (found.kind, found.severity) == ("overdue_schedule", "critical")
    assert found.fix.endswith("decklog schedules remove report --agent desk")

    desk.schedules.remove("report")
    assert (desk.schedules.all(), audit(desk._core, [desk._address])) == ([], [])
    with pytest.raises(decklog.NotFound, match="no schedule 'report'"):
        desk.schedules.pause("report")
