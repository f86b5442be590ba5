import contextlib

import pytest

import decklog


@pytest.fixture
def acme(on_both, store):
    return store.agent("billing").subject("Acme Corp")


ACME = ("--agent", "billing", "--subject", "Acme Corp")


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


def test_a_run_is_released_cancelled_and_reopened_on_the_record(cli, acme):
    acme.runs.begin("monday")
    statuses = [cli.json(verb, "monday", "--reason", verb, *ACME)["status"] for verb in ("release", "cancel", "reopen")]
    assert statuses == ["failed", "cancelled", "pending"]
    assert [event.reason for event in acme.events()][-3:] == ["release", "cancel", "reopen"]


def test_status_offers_to_reopen_a_run_that_was_given_up(cli, acme):
    acme.runs.create("poison")
    with contextlib.suppress(ZeroDivisionError), acme.runs.next(max_attempts=1):
        raise ZeroDivisionError
    assert cli.shell(offered(cli, "reopen")).returncode == 0
    with acme.runs.next(max_attempts=1) as run:
        assert run.attempt == 2


def test_exec_is_busy_while_its_claim_is_held_unless_its_key_is_done(cli, acme):
    def deploy(key):
        return cli("exec", "--key", key, "--claim", "production", *ACME, "--", "echo", "ran")

    assert deploy("v1").stdout == "ran\n"
    acme.claims.begin("production")
    assert (deploy("v1").returncode, deploy("v2").returncode) == (0, 75)
    assert acme.effects.get("v2") is None
    assert "claim production" in cli("status").stdout
    assert cli("release", "production", "--claim", *ACME).returncode == 0
    assert deploy("v2").stdout == "ran\n"


def test_exec_holds_its_claim_while_the_command_runs(cli):
    inner = ["decklog", "exec", "--key", "v2", "--claim", "production", "--", "true"]
    assert cli("exec", "--key", "v1", "--claim", "production", "--", *inner).returncode == 75


def test_state_set_prints_a_version_that_changes_only_with_the_value(cli, acme):
    assert [cli("state", "set", "disk", value, *ACME).stdout for value in ("ok", "ok", "91")] == ["1\n", "1\n", "2\n"]
    assert acme.state.get("disk").value == 91
    assert cli("state", "get", "disk", *ACME).stdout == "91\n"
    assert cli("state", "set", "disk", "ok", "--if-version", "1", *ACME).returncode == 1
    assert [each["key"] for each in cli.json("state", "list", *ACME)["readings"]] == ["disk"]


def test_state_says_what_is_missing_or_stale(cli):
    cli("state", "set", "disk", "ok", "--fresh-for", "0.001")
    assert "stale" in cli("state", "get", "disk").stderr
    assert (cli("state", "get", "other").returncode, cli("state", "set", "disk").returncode) == (1, 2)
