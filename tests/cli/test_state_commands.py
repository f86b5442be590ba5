ACME = ("--agent", "billing", "--subject", "Acme Corp")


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
