import os
import re

import pytest

import decklog


def test_the_demo_pays_once_and_corrects_one_customer(cli, url):
    facts = cli.json("demo", "--store", url)
    assert facts["crash"] == {"run": "failed", "effect": "unknown"}
    assert facts["restart"] == {"requests": ["GET /refunds/4711"], "run": "success", "effect": "done"}
    assert [refund["order"] for refund in facts["ledger"]] == [4711, 8150]
    assert list(facts["queues"].values()) == [
        {"acme": {"A-1": "general"}, "globex": {"G-1": "general"}},
        {"acme": {"A-2": "priority"}, "globex": {"G-2": "general"}},
    ]
    with decklog.open(url, embedder=None) as store:
        acme = store.agent("triage").subject("acme")
        assert acme.runs.get("tickets:2026-03-02").attempts == 2
        assert list(acme.alerts()) == []
    assert "needs an empty store" in cli("demo", "--store", url).stderr


def test_the_demo_tells_its_story_and_leaves_nothing_behind(cli, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(cli.folder))
    ended = cli("demo")
    assert (ended.returncode, ended.stderr) == (0, "")
    assert "died of SIGKILL" in ended.stdout
    assert "0 paid twice" in ended.stdout
    assert os.listdir(cli.folder) == []
    workers = re.findall(r"process (\d+) starts", ended.stdout)
    assert len(set(workers)) == 2
    for pid in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
