"""An attempt is over only when its call has ended or its process is provably dead."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

import decklog
from support import wait_until
from support.payments import ARGS, KEY, Worker
from support.proxy import Proxy


def retry(scope, bank, **options):
    return scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe(**options))


def lock_files(url):
    folder = os.environ["DECKLOG_LOCK_DIR"] if url.startswith("postgresql://") else f"{url}-locks"
    return list(Path(folder).rglob("*.holder"))


def test_rule_2_a_dead_worker_is_replaced_at_once(scope, bank, start_worker):
    start_worker(run="monday", recover="probe").child.kill()
    with scope.run("monday") as run:
        assert retry(run, bank) == {"receipt": 1}


def test_rule_2_an_attempt_is_over_when_its_call_ends_though_its_process_lives(scope, bank, start_worker):
    assert start_worker().finish("time_out") == "TimeoutError"
    assert retry(scope, bank) == {"receipt": 1}


def test_rule_2_a_frozen_worker_with_an_expired_lease_cannot_be_made_to_pay_twice(scope, bank, frozen_worker):
    worker = frozen_worker(run="monday", recover="probe")
    with scope.run("monday") as run:
        with pytest.raises(decklog.NeedsReview):
            retry(run, bank)
        worker.finish("pay")
        assert retry(run, bank) == {"receipt": 1}
    assert bank.paid == 1


@pytest.mark.parametrize("replaced", [False, True], ids=["missing", "replaced"])
def test_rule_2_only_the_workers_own_lock_file_proves_its_death(scope, bank, url, frozen_worker, replaced):
    worker = frozen_worker()
    (file,) = lock_files(url)
    if replaced:
        os.replace(shutil.copy(file, f"{file}.copy"), file)
    else:
        file.unlink()
    with pytest.raises(decklog.NeedsReview):
        retry(scope, bank)
    assert worker.finish("pay") == '{"receipt": 1}'


def test_rule_2_a_worker_on_another_host_is_over_only_by_over_after(scope, bank, start_worker, clock):
    start_worker(host="elsewhere").child.kill()
    with pytest.raises(decklog.Busy, match="elsewhere"):
        retry(scope, bank)
    clock.advance(600)
    for over_after in (None, 3600):
        with pytest.raises(decklog.NeedsReview):
            retry(scope, bank, over_after=over_after)
    clock.advance(3600)
    assert retry(scope, bank, over_after=3600) == {"receipt": 1}


def test_rule_2_a_lost_database_session_proves_nothing(postgres_server, postgres_url, children, bank, clock):
    with Proxy(postgres_server) as proxy, decklog.open(postgres_url, clock=clock) as store:
        worker = Worker(children, proxy.url(postgres_url), bank)
        assert proxy.drop_all()
        clock.advance(600)
        with pytest.raises(decklog.NeedsReview):
            retry(store.agent("billing"), bank)
        worker.finish("pay")
        assert retry(store.agent("billing"), bank) == {"receipt": 1}


def test_rule_2_a_store_that_is_closed_as_a_call_begins_does_not_pass_for_dead(scope, bank, url, clock):
    closing = []

    def close_during_the_intent():
        while closing:
            closing.pop().close()
        return clock()

    def pay_late(order):
        with contextlib.suppress(decklog.Busy):
            retry(scope, bank)
        return bank.pay(order=order)

    store = decklog.open(url, clock=close_during_the_intent)
    store.agent("billing").effect("earlier", lambda: None)
    closing.append(store)
    with pytest.raises(decklog.StoreUnavailable, match="was carried out"):
        store.agent("billing").effect(KEY, pay_late, args=ARGS)
    assert bank.paid == 1


def test_rule_2_a_command_is_over_only_when_its_process_group_is_gone(scope, url, children):
    options = ("--store", url, "--agent", "billing", "--key", KEY)
    child = children.start("decklog", "exec", *options, "--", "sh", "-c", "echo $$; exec sleep 60")
    command = int(child.read_line())

    def written_off():
        with contextlib.suppress(decklog.Refused):
            return scope.effects.resolve(KEY, happened=False, version=scope.effects.get(KEY).version)

    try:
        child.kill()
        assert (scope.effects.get(KEY).status, written_off()) == ("unknown", None)
    finally:
        os.kill(command, signal.SIGKILL)
    assert wait_until(written_off).status == "failed"
