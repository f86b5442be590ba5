import re

import pytest

pytestmark = pytest.mark.usefixtures("on_both")


def test_what_is_remembered_is_recalled_in_its_scope_only(cli):
    stored = cli.json("remember", "Invoices are due on Fridays", "--key", "due", "--subject", "acme")
    assert [memory["id"] for memory in cli.json("recall", "invoices", "--subject", "acme")["memories"]] == [
        stored["id"]
    ]
    assert "due on Fridays" in cli("recall", "invoices", "--subject", "acme").stdout
    assert cli.json("recall", "invoices", "--subject", "globex") == {"memories": [], "omitted": 0}


def test_a_correction_reaches_one_subject_and_cannot_be_overruled(cli):
    cli.json("remember", "Use the general queue", "--kind", "rule", "--key", "route")
    cli.json("remember", "Pays by card", "--subject", "acme")
    cli.json("correct", "Use the priority queue", "--key", "route", "--subject", "acme")
    assert cli("remember", "Use no queue", "--kind", "rule", "--key", "route", "--subject", "acme").returncode == 1
    assert re.findall(r"Use \w+ \w+", cli("brief", "triage", "--subject", "acme").stdout) == ["Use the priority"]
    assert "general queue" in cli.json("brief", "triage", "--subject", "globex")["text"]


def test_a_correction_must_name_an_existing_subject_or_all_of_them(cli):
    cli.json("remember", "Pays by card", "--subject", "acme")
    assert "--all-subjects" in cli("correct", "Be brief").stderr
    assert "--all-subjects" in cli("correct", "Be brief", "--subject", "acme", "--all-subjects").stderr
    assert "Did you mean 'acme'?" in cli("correct", "Be brief", "--subject", "ACME").stderr
    assert "Be brief" not in cli("brief", "anything", "--subject", "acme").stdout
    cli.json("correct", "Be brief", "--all-subjects")
    assert "Be brief" in cli("brief", "anything", "--subject", "acme").stdout


def test_a_rule_that_fits_no_default_brief_is_stored_with_a_warning(cli):
    long = "返金は必ず承認を得てから行うこと。" * 100
    for words in (("remember", long, "--kind", "rule"), ("correct", long, "--all-subjects")):
        ended = cli(*words)
        assert (ended.returncode, ended.stderr.count("will be left out")) == (0, 1)
    assert cli("remember", long).stderr == ""
