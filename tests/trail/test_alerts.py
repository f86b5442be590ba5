import pytest

import decklog
from support.workers import Calls, approve, ask_approval, holding_worker


def test_alert_reaches_the_callback_and_the_log_once_and_stays_until_settled(url, caplog):
    heard = []
    with decklog.open(url, on_alert=heard.append) as store:
        scope = store.agent("agent").subject("acme")
        with pytest.raises(TimeoutError):
            scope.effect("pay", Calls(TimeoutError()))
        with pytest.raises(decklog.NeedsReview):
            scope.effect("pay", Calls())
        assert [(alert.scope, alert.kind, alert.key) for alert in heard] == [("agent/acme", "unknown_effect", "pay")]
        assert "decklog resolve pay" in heard[0].message
        assert [record.name for record in caplog.records if heard[0].message in record.getMessage()] == ["decklog"]
        assert scope.alerts() == heard
        scope.effects.resolve("pay", happened=True, version=scope.effects.get("pay").version)
        assert scope.alerts() == []


def test_callback_that_fails_loses_no_alert_and_breaks_no_call(url):
    def broken(alert):
        raise ConnectionError

    with decklog.open(url, on_alert=broken) as store:
        ask_approval(store.agent("agent"), "pay")
    heard = []
    for _ in range(2):
        decklog.open(url, on_alert=heard.append).close()
    assert [(alert.kind, alert.key) for alert in heard] == [("approval", "pay")]


def test_process_killed_in_its_callback_loses_no_alert(url, children):
    code = """
        paging = decklog.open(sys.argv[1], on_alert=lambda alert: hold())
        paging.agent("agent").effect("pay", print, approval=True)
    """
    holding_worker(children, url, code).kill()
    heard = []
    decklog.open(url, on_alert=heard.append).close()
    assert [alert.key for alert in heard] == ["pay"]


def test_worker_passes_on_the_alerts_of_processes_that_have_no_callback(scope, url):
    heard = []
    with decklog.open(url, on_alert=heard.append) as store:
        ask_approval(scope, "pay")
        with store.agent("agent").run("r"):
            pass
        assert [alert.key for alert in heard] == ["pay"]


def test_callback_may_use_the_store(url):
    with decklog.open(url, on_alert=lambda alert: approve(scope, alert.key)) as store:
        scope = store.agent("agent")
        ask_approval(scope, "pay")
        assert scope.effect("pay", Calls()) == "ok"


def test_interrupted_callback_is_tried_again(url):
    heard = []

    def page(alert):
        heard.append(alert.key)
        if len(heard) == 1:
            raise KeyboardInterrupt

    with decklog.open(url, on_alert=page) as store, pytest.raises(KeyboardInterrupt):
        ask_approval(store.agent("agent"), "pay")
    assert heard == ["pay", "pay"]


def test_callback_that_enters_a_run_gets_each_alert_once(scope, url):
    heard = []

    def page(alert):
        with store.agent("pager").run(alert.key):
            heard.append(alert.key)

    with decklog.open(url, on_alert=page) as store:
        ask_approval(scope, "a")
        ask_approval(scope, "b")
        ask_approval(store.agent("agent"), "c")
        assert heard == ["a", "b", "c"]
