"""The commands that `status` offers settle the work that it shows."""

import contextlib

import pytest

import decklog

ACME = ("--agent", "billing", "--subject", "Acme Corp")


@pytest.fixture
def url(sqlite_url):
    """These start many processes, and call only what the library's tests cover on both databases."""
    return sqlite_url


def transfer(scope, amount):
    return scope.effect("transfer:1", lambda amount: amount, args={"amount": amount}, approval=True)


def offered(cli, verb):
    """The command that `status` prints for this verb."""
    lines = [line.strip() for line in cli("status").stdout.splitlines()]
    (line,) = [line for line in lines if line.startswith(f"decklog {verb} ")]
    return line


def test_status_shows_the_arguments_and_its_command_approves_them(cli, acme):
    with pytest.raises(decklog.ApprovalPending):
        transfer(acme, 10_000)
    assert '{"amount": 10000}' in cli("status").stdout
    assert cli.shell(offered(cli, "approve")).returncode == 0
    assert transfer(acme, 10_000) == 10_000
    assert "Nothing waits" in cli("status").stdout


def test_a_command_copied_earlier_cannot_approve_other_arguments(cli, acme):
    with pytest.raises(decklog.ApprovalPending):
        transfer(acme, 10)
    copied = offered(cli, "approve")
    assert cli.json("deny", "transfer:1", "--reason", "wrong account", *ACME)["status"] == "denied"
    with pytest.raises(decklog.Denied, match="wrong account"):
        transfer(acme, 10)
    with pytest.raises(decklog.ApprovalPending):
        transfer(acme, 10_000)
    assert cli.shell(copied).returncode == 1
    assert acme.effects.get("transfer:1").status == "awaiting_approval"


def test_status_offers_to_reopen_a_run_that_was_given_up(cli, acme):
    acme.runs.create("poison")
    with contextlib.suppress(ZeroDivisionError), acme.runs.next(max_attempts=1):
        raise ZeroDivisionError
    assert cli.shell(offered(cli, "reopen")).returncode == 0
    with acme.runs.next(max_attempts=1) as run:
        assert run.attempt == 2


def test_status_shows_an_approved_effect_that_was_called_with_other_arguments(cli, acme):
    with pytest.raises(decklog.ApprovalPending):
        transfer(acme, 10)
    assert cli.shell(offered(cli, "approve")).returncode == 0
    with pytest.raises(decklog.ArgumentsChanged):
        transfer(acme, 10_000)

    (alert,) = cli.json("status")["needs_person"]
    assert (alert["kind"], alert["key"], alert["status"]) == ("alert", "transfer:1", "arguments_changed")
    assert "alert transfer:1  arguments_changed" in cli("status").stdout

    assert cli.shell(offered(cli, "deny")).returncode == 0
    assert cli("status").stdout == "Nothing waits for a person.\n"
    with pytest.raises(decklog.ApprovalPending):
        transfer(acme, 10_000)


def test_status_shows_a_run_as_given_up_once_the_queue_has_passed_it_over(cli, acme):
    for _ in range(3):
        with contextlib.suppress(ZeroDivisionError), acme.run("nightly"):
            raise ZeroDivisionError
    assert cli.json("status")["needs_person"] == []
    with pytest.raises(decklog.NotFound), acme.runs.next():
        pass

    shown = cli.json("status")
    assert [run["key"] for run in shown["failed"]] == ["nightly"]
    assert [(alert["key"], alert["status"]) for alert in shown["needs_person"]] == [("nightly", "gave_up")]
    assert "Run 'nightly' was given up after 3 failed attempts" in cli("status").stdout

    assert cli.shell(offered(cli, "reopen")).returncode == 0
    with acme.runs.next() as run:
        assert (run.key, run.attempt) == ("nightly", 4)
    assert shown["failed"][0]["state"] == "given_up"
