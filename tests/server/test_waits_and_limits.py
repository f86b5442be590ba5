"""Waits, limits, undoing and schedules over REST, in the metrics, in the console and as a model is told of them."""

import contextlib
import html
import re
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

import decklog
from decklog._service.model_errors import explain_to_model
from support import served

HOUR = 3600


@pytest.fixture
def store(timed):
    return timed


@pytest.fixture
def poster(store, server, connect):
    def with_role(role):
        http = connect(server, served.token(store, role, role, "desk"))
        return lambda path, **body: http.post(f"/v1/{path}", json=body).json()

    return with_role


@pytest.fixture
def gauges(store, server, connect):
    http = connect(server, served.token(store, "prometheus", "read"))

    def scrape(*names):
        samples = (
            each for family in text_string_to_metric_families(http.get("/metrics").text) for each in family.samples
        )
        found = {each.name: each.value for each in samples if each.labels.get("agent") == "desk"}
        return [found[f"decklog_{name}"] for name in names]

    return scrape


def test_a_run_sleeps_and_is_signalled_over_rest(poster, clock):
    agent, webhook = poster("agent"), poster("signal")

    def attempt():
        ticket = agent("runs/begin", key="job")["ticket"]
        answer = agent("runs/sleep", ticket=ticket, name="nap", duration=HOUR)
        answer = answer or agent("runs/wait_for", ticket=ticket, name="paid", timeout=HOUR)
        return answer, agent("runs/finish", ticket=ticket)

    answer, run = attempt()
    assert (answer["error"]["code"], run["status"]) == ("waiting", "waiting")
    assert run["waits"] == [{"kind": "sleep", "name": "nap", "until": answer["error"]["until"]}]
    clock.advance(HOUR)
    assert attempt()[1]["waits"][0]["name"] == "paid"

    assert [webhook("runs/signal", key="job", name="paid", value=n) for n in (1, 2)] == [
        {"stored": True},
        {"stored": False},
    ]
    assert webhook("runs/signal", key="none", name="paid")["error"]["code"] == "not_found"
    answer, run = attempt()
    assert (answer, run["status"]) == ({"value": 1}, "success")


def test_effects_spend_are_rejected_and_are_undone_over_rest(poster):
    agent, operator = poster("agent"), poster("operator")
    assert agent("limits/set", name="refunds", amount=999, per=HOUR)["error"]["code"] == "forbidden"
    assert operator("limits/set", name="refunds", amount=100, per=HOUR)["left"] == 100

    agent("effects/finish", ticket=agent("effects/begin", key="pay", spends={"refunds": 60.0})["ticket"])
    over = agent("effects/begin", key="more", spends={"refunds": 60})["error"]
    assert (over["code"], over["retry_at"] is None) == ("over_limit", False)
    for bad in (-1, 1.5, "1", True, None):
        assert agent("effects/begin", key="more", spends={"refunds": bad})["error"]["code"] == "invalid_input"

    undo = agent("effects/begin", key="back", undoes="pay")["ticket"]
    assert agent("effects/finish", ticket=undo, outcome="rejected", error="Too late")["status"] == "rejected"
    assert agent("effects/begin", key="back", undoes="pay")["error"]["code"] == "rejected"
    assert agent("effects/begin", key="ship", after=["pay"])["error"]["code"] == "refused"


def test_an_operator_queues_a_run_and_steers_a_schedule_over_rest(store, server, connect, poster, clock):
    worker = decklog.Worker(desk := store.agent("desk"))
    worker.task("hourly", cron="0 * * * *")(lambda run: None)
    worker.task("job")(lambda run: run.input)
    worker.run(until_idle=True)
    operator, reader = poster("operator"), connect(server, served.token(store, "reader", "read", "desk"))
    later = datetime.fromtimestamp(clock() + HOUR, UTC)

    naive = operator("runs/create", key="job:naive", not_before=later.replace(tzinfo=None).isoformat())
    assert naive["error"]["code"] == "invalid_input"
    assert operator("runs/create", key="job", input=7, not_before=later.isoformat())["due_at"] == later.isoformat()
    assert operator("schedules/pause", name="hourly")["paused"] is True
    clock.advance(2 * HOUR)
    worker.run(until_idle=True)

    assert [(run.key, run.result) for run in desk.runs.all()] == [("job", 7)]
    assert operator("schedules/resume", name="hourly")["paused"] is False
    assert [each["name"] for each in reader.get("/v1/schedules").json()["items"]] == ["hourly"]
    operator("schedules/remove", name="hourly")
    assert reader.get("/v1/schedules/get", params={"name": "hourly"}).status_code == 404


def test_the_metrics_show_what_is_due_when_no_worker_is_alive(store, gauges, clock):
    worker = decklog.Worker(desk := store.agent("desk"))
    desk.limits.set("posts", 2, per=2 * HOUR)
    desk.subject("acme").limits.set("posts", 1, per=2 * HOUR)
    worker.task("nap")(lambda run: run.sleep("nap", run.input))
    worker.task("post")(lambda run: run.effect(run.key, dict, spends={"posts": 1}))
    worker.task("hourly", cron="0 * * * *")(lambda run: None)
    for number in range(5):
        desk.runs.create(f"post:{number}")
    for seconds in (HOUR, 9 * HOUR):
        desk.subject("acme").runs.create(f"nap:{seconds}", seconds)
    worker.run(until_idle=True)
    work = ("due_runs", "oldest_due_run_seconds", "overdue_schedules")
    room = ("limit_amount", "limit_left", "limit_least_left_of_subjects", "limit_waiting_effects")
    assert (gauges(*work), gauges(*room)) == ([0, 0, 0], [2, 0, 0, 3])

    desk.runs.create("lost")
    desk.runs.begin("lost", lease=2 * HOUR)
    clock.advance(1.5 * HOUR)
    desk.runs.create("fresh")
    assert gauges(*work) == [2, 0.5 * HOUR, 1]

    clock.advance(HOUR)  # The holder is gone, and two of the three that wait have room.
    assert (gauges(*work), gauges(*room)) == ([5, 1.5 * HOUR, 1], [2, 2, 1, 3])


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_the_console_says_what_waits_was_rejected_or_undone(store, server, connect, clock):
    worker = decklog.Worker(desk := store.agent("desk"))
    desk.limits.set("my_posts", 1, per=HOUR)

    @worker.task("job")
    def job(run):
        run.effect("pay", dict, spends={"my_posts": 1})
        run.effect("pay_back", dict, undoes="pay")
        with contextlib.suppress(decklog.Rejected):
            run.effect("closed", lambda: 1 / 0, final_errors=[ZeroDivisionError])
        with contextlib.suppress(decklog.OverLimit):
            run.effect("more", dict, spends={"my_posts": 1})
        run.drop("more", "No room")
        with contextlib.suppress(decklog.TimedOut):
            run.wait_for("never", timeout=60)
        run.wait_for("<b>word</b>")

    worker.task("pay", cron="0 * * * *", subjects=lambda: 1 / 0)(lambda run: None)
    desk.runs.create("job")
    desk.runs.create("orphan")
    worker.run(until_idle=True)
    desk.runs.signal("job", "other")
    desk.limits.set("my_posts", 1, per=timedelta(days=30))
    clock.advance(timedelta(days=4))
    worker.run(until_idle=True)
    http = connect(server, served.token(store, "ann", "operator", "desk"))

    def page(path, **query):
        answer = http.get(f"/console{path}", params={"agent": "desk", **query}).raise_for_status()
        assert "<b>word" not in answer.text
        return " ".join(html.unescape(re.sub("<.*?>", " ", answer.text)).split())

    assert "Waits for signal '<b>word</b>'" in page("/runs")
    for words in ("Its wait timed out never", "Signalled other", "limit my_posts", "by pay_back", "Rejected"):
        assert words in page("/run", key="job")
    assert "Its undoing pay_back" in page("/effect", key="pay")
    assert "Let it be tried again" in page("/effect", key="closed")
    inbox = page("")
    assert ("Overdue run" in inbox, "Failing schedule" in inbox, "It happened" in inbox) == (True, True, False)
    assert 'href="/console/schedules?agent=desk' in http.get("/console").text
    assert "orphan" in page("/audit")


@pytest.mark.parametrize("kind", [decklog.Waiting, decklog.TimedOut, decklog.Rejected, decklog.OverLimit])
def test_a_model_is_told_its_next_step(kind):
    assert re.fullmatch(rf"\[{kind.code}\] What happened\. \w.+\.", explain_to_model(kind("What happened.")))
