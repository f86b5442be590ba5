"""`--notify` against webhooks on loopback ports."""

import contextlib
import signal
import sys

import pytest

import decklog
from support import served
from support.inbox import SECRET, Inbox
from support.store_contents import exported
from support.waiting import wait_until

DESK = """
import logging, decklog

logging.basicConfig(level=logging.DEBUG)
worker = decklog.Worker(decklog.open(on_alert=lambda alert: None).agent("desk"))


@worker.task("job")
def job(run):
    run.effect(run.key, dict, approval=run.input)
"""

on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


@pytest.fixture
def inbox():
    with contextlib.ExitStack() as stack:
        yield lambda *answer: stack.enter_context(Inbox(*answer))


@pytest.fixture
def desk(on_both, store, tmp_path):
    (tmp_path / "desk.py").write_text(DESK)
    return store.agent("desk")


@pytest.fixture
def work(desk, children, tmp_path):
    def start(*urls, flags=(), **options):
        notify = [word for url in urls for word in ("--notify", url)]
        return children.start("decklog", "work", "desk:worker", *notify, *flags, cwd=tmp_path, **options)

    return start


def ask(scope, key):
    with pytest.raises(decklog.ApprovalPending):
        scope.effect(key, dict, approval=True)


def until_idle(work, *urls, **options):
    ended = work(*urls, flags=["--until-idle"], **options).wait()
    assert ended.returncode == 0, ended.stderr
    return ended.stdout + ended.stderr


def test_each_alert_of_the_agent_reaches_each_endpoint_once_whoever_raised_or_saw_it(desk, store, url, work, inbox):
    first, second = inbox(), inbox()
    with decklog.open(url, on_alert=lambda alert: None) as other:
        ask(other.agent("desk").subject("acme"), "earlier")
    ask(store.agent("another"), "foreign")
    desk.runs.create("job:1", True)

    for _ in range(2):
        until_idle(work, env={"DECKLOG_NOTIFY": f"{first.url}, {second.url}"})

    for each in (first, second):
        assert (each.count("desk/acme: Effect 'earlier'"), each.count("decklog approve job:1")) == (1, 1)
        assert [body["title"] for body in each.taken] == ["decklog: approval"] * 2


def test_a_fleet_sends_each_alert_once(desk, work, inbox):
    hook = inbox()
    fleet = [work(hook.url) for _ in range(3)]
    wait_until(lambda: all("Working" in worker.stderr for worker in fleet))

    for number in range(30):
        ask(desk.subject(f"s{number % 3}"), f"pay:{number}")
    wait_until(lambda: len(set(hook.tried)) == 30)
    for worker in fleet:
        worker.process.send_signal(signal.SIGTERM)

    assert [worker.wait().returncode for worker in fleet] == [0] * 3
    assert len(hook.tried) == 30


@on_sqlite
def test_a_refused_alert_is_sent_again_and_holds_up_no_other(desk, work, inbox):
    hook = inbox(lambda text: 500 if "bad" in text else 200)
    for key in ("bad:1", "bad:2", "bad:3", "good"):
        ask(desk, key)
    worker = work(hook.url)

    wait_until(lambda: hook.count("'good'"))
    hook.answer = lambda text: 200
    wait_until(lambda: len(hook.taken) == 4)

    assert "HTTP status 500" in worker.stderr


@on_sqlite
def test_what_was_not_delivered_is_sent_by_the_next_start_and_the_url_stays_secret(desk, store, work, inbox):
    dead, alive = inbox(lambda text: 503), inbox()
    ask(desk, "pay")
    ask(desk, "settled")

    said = until_idle(work, dead.url, alive.url)
    desk.effects.deny("settled")
    dead.answer = lambda text: 200
    said += until_idle(work, dead.url, alive.url)

    assert (dead.count("'pay'"), dead.count("'settled'"), alive.count("'pay'")) == (1, 0, 1)
    assert "did not reach endpoint 1 (JSON)" in said
    assert SECRET not in said + exported(store).decode()


@on_sqlite
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_hanging_endpoint_holds_up_no_work_no_other_endpoint_and_no_shutdown(stop, desk, work, inbox):
    hanging, alive = inbox(lambda text: None), inbox()
    patient_url = f"{hanging.url}?rto=3600"
    ask(desk, "pay")
    worker = work(patient_url, alive.url)
    wait_until(lambda: hanging.tried)

    desk.runs.create("job:1", False)
    ask(desk, "later")
    wait_until(lambda: desk.runs.get("job:1").status == "success" and alive.count("'later'"))
    worker.process.send_signal(stop)

    assert worker.wait().returncode == (0 if stop == signal.SIGTERM else -stop)
    hanging.answer = lambda text: 200
    until_idle(work, patient_url)
    assert (hanging.count("'pay'"), hanging.count("'later'")) == (1, 1)


@on_sqlite
def test_an_alert_that_is_raised_anew_is_sent_anew(desk, work, inbox):
    def settle_and_ask_again(text):
        hook.answer = lambda text: 200
        desk.effects.drop("pay")
        ask(desk, "pay")
        return 200

    hook = inbox(settle_and_ask_again)
    ask(desk, "pay")
    work(hook.url)

    wait_until(lambda: hook.count("'pay'") == 2)


@on_sqlite
def test_text_of_users_stays_text(desk, work, inbox):
    plain, html, markdown = inbox(), inbox(), inbox()
    ask(desk.subject("<b>x</b> [a](b) @everyone\n\x1b"), "mail:ana@example.com")

    until_idle(work, plain.url, f"{html.url}?format=html", f"{markdown.url}?format=markdown")

    assert plain.count("desk/<b>x</b> [a](b) @\u200beveryone\\n\\x1b: Effect 'mail:ana@example.com'") == 1
    assert (html.count("<b>"), html.count("&lt;b&gt;")) == (0, 1)
    assert (markdown.count("[a](b)"), len(markdown.taken)) == (0, 1)


@on_sqlite
@pytest.mark.parametrize("bad", [f"nonsense://{SECRET}", SECRET, f"slack://{SECRET}", "json://", ""])
def test_a_bad_url_is_refused_before_any_work(bad, desk, work):
    desk.runs.create("job:1", False)

    ended = work(bad).wait()

    assert (ended.returncode, desk.runs.get("job:1").status) == (1, "pending")
    assert "cannot use URL number 1" in ended.stderr
    assert SECRET not in ended.stdout + ended.stderr


@on_sqlite
def test_a_missing_extra_is_named(desk, children, tmp_path):
    code = "import sys; sys.modules['apprise'] = None; from decklog._cli import main; main()"

    ended = children.start(
        sys.executable, "-c", code, "work", "desk:worker", "--notify", "json://x", cwd=tmp_path
    ).wait()

    assert (ended.returncode, "[notify]" in ended.stderr, "Traceback" in ended.stderr) == (1, True, False)


@on_sqlite
def test_the_server_sends_the_alerts_of_every_agent(store, url, children, inbox):
    hook = inbox()
    server, _ = served.in_child(children, url, "--notify", hook.url)

    ask(store.agent("one"), "pay")
    ask(store.agent("two").subject("acme"), "pay")
    wait_until(lambda: hook.count("'pay'") == 2)
    server.process.send_signal(signal.SIGTERM)

    assert server.wait().returncode == 0
