ACME = ("--agent", "billing", "--subject", "Acme Corp")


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
