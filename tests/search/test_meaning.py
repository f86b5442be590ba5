import shutil
import sys
import zlib
from pathlib import Path

import pytest

import decklog
from decklog._search.model import REVISION

FACTS = ["I am seeing my physician on Tuesday", "Bo owns a red Toyota", "Invoices are sent at the end of each month"]


def bag_of_words(size=64, salt=""):
    def embed(texts):
        return [
            [
                sum(zlib.crc32(f"{salt}{word}{salt}".encode()) % size == at for word in text.lower().split())
                for at in range(size)
            ]
            for text in texts
        ]

    return embed


def broken(texts):
    raise RuntimeError("out of credit")


def fill(scope):
    for number, fact in enumerate(FACTS):
        scope.memory.remember(fact)
        scope.history.append(f"chat {number}", [{"speaker": "ana", "text": fact}])
    return scope


def found(scope, query):
    """What recall and search give, which must agree in these small scopes."""
    recalled = [memory.text for memory in scope.memory.recall(query)]
    assert [hit.text for hit in scope.history.search(query)][:1] == recalled[:1]
    return recalled


def degraded(scope):
    return " ".join(gap.fix for gap in scope.brief("invoices").gaps if gap.kind == "degraded")


def test_meaning_is_found_and_nothing_else_is_in_a_scope_of_three(real_model, store):
    agent = fill(store.agent("assistant"))

    assert found(agent, "doctor appointment") == [FACTS[0]]
    assert agent.history.search("doctor appointment")[0].why[0].startswith("meaning")
    for unrelated in ("Explain photosynthesis", "How do I resize a partition?", "Translate this poem into Greek"):
        assert found(agent, unrelated) == []
    assert len(agent.history.search("Explain photosynthesis", abstain=False)) == 3


def test_one_shared_word_puts_nothing_in_a_brief(real_model, sqlite_url):
    with decklog.open(sqlite_url) as store:
        agent = fill(store.agent("assistant"))
        agent.memory.remember("The customer toilets are being repainted")

        text = agent.brief("chase the customer about this month's unpaid invoices").text

        assert (FACTS[2] in text, "toilets" in text) == (True, False)


def test_scripts_that_the_model_does_not_know_are_matched_by_words(real_model, sqlite_url):
    with decklog.open(sqlite_url) as store:
        agent = store.agent("assistant")
        for text in ("我们下周在北京开会", "Счета отправляются каждый месяц"):
            agent.memory.remember(text)
            agent.history.append(text, [{"speaker": "ana", "text": text}])

        assert found(agent, "北京") == ["我们下周在北京开会"]
        assert found(agent, "счет") == ["Счета отправляются каждый месяц"]
        assert found(agent, "上海的天气") == found(agent, "Какая завтра погода") == []


def test_a_long_text_is_found_by_its_last_part(real_model, sqlite_url):
    long = "The committee approved the minutes of the previous meeting. " * 150 + "My physician prescribed antibiotics."
    with decklog.open(sqlite_url) as store:
        agent = store.agent("assistant")
        agent.memory.remember(long)
        agent.history.append("minutes", [{"speaker": "ana", "text": long}])

        assert found(agent, "the doctor gave me penicillin") == [long]


def test_a_fetched_model_needs_no_network_and_can_come_from_a_folder(real_model, sqlite_url, tmp_path, children):
    from huggingface_hub import try_to_load_from_cache

    with decklog.open(sqlite_url) as store:
        fill(store.agent("assistant"))
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", name, revision=REVISION), tmp_path / name)
    program = (
        "import os, sys, decklog\n"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and os._exit(9))\n"
        "for options in ({}, {'embedder': sys.argv[2]}):\n"
        "    print(decklog.open(sys.argv[1], **options).agent('assistant').memory.recall('doctor')[0].text)"
    )

    ended = children.start(sys.executable, "-c", program, sqlite_url, tmp_path).wait()

    assert (ended.returncode, ended.stdout.splitlines(), ended.stderr) == (0, [FACTS[0]] * 2, "")


@pytest.mark.parametrize("has_pinned", [True, False])
def test_offline_the_pinned_revision_is_used_or_else_the_one_that_was_fetched_as_main(
    real_model, sqlite_url, tmp_path, children, monkeypatch, has_pinned
):
    from huggingface_hub import try_to_load_from_cache

    with decklog.open(sqlite_url) as store:
        fill(store.agent("assistant"))
    model = Path(try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "tokenizer.json", revision=REVISION)).parent
    cache, other = tmp_path / "models--Xenova--all-MiniLM-L6-v2", "0" * 40
    (cache / "refs").mkdir(parents=True)
    (cache / "refs" / "main").write_text(other)
    (cache / "snapshots").mkdir()
    (cache / "snapshots" / (REVISION if has_pinned else other)).symlink_to(model)
    if has_pinned:
        (cache / "snapshots" / other / "onnx").mkdir(parents=True)
        for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
            (cache / "snapshots" / other / name).write_text("changed upstream")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    program = "import sys, decklog; print(decklog.open(sys.argv[1]).agent('assistant').memory.recall('doctor')[0].text)"

    ended = children.start(sys.executable, "-c", program, sqlite_url).wait()

    assert (ended.stdout.strip(), ended.stderr) == (FACTS[0], "")


@pytest.mark.parametrize(
    "embedder", [broken, lambda texts: [[float("nan")]] * len(texts), lambda texts: [], "/no/such/folder"]
)
def test_words_still_work_when_the_embedder_fails_and_the_user_is_told(url, embedder, caplog):
    with decklog.open(url, embedder=embedder) as store:
        agent = fill(store.agent("assistant"))

        assert found(agent, "invoice") == [FACTS[2]]
        assert "not working" in degraded(agent)
        assert "not working" in caplog.text
    with decklog.open(url, embedder=bag_of_words()) as store:
        assert degraded(store.agent("assistant")) == ""
        assert "meaning" in store.agent("assistant").history.search(FACTS[1])[0].why[1]


@pytest.mark.parametrize("successor", [bag_of_words(salt="other"), bag_of_words(size=48)], ids=["same size", "another"])
def test_a_change_of_embedder_is_noticed_and_reindexing_mends_it(url, successor):
    with decklog.open(url, embedder=bag_of_words()) as store:
        fill(store.agent("assistant"))
    with decklog.open(url, embedder=successor) as store:
        agent = store.agent("assistant")
        agent.history.append("later", [{"speaker": "ana", "text": "Invoices bore me"}])
        assert "another embedder" in degraded(agent)
        assert agent.history.search(FACTS[1])[0].why == ("words: bo, owns, red, toyota",)

        store.reindex()

        assert degraded(agent) == ""
        assert agent.history.search(FACTS[1])[0].why[1] == "meaning: 1.00"
        assert agent.history.search("Invoices bore me")[0].why[1] == "meaning: 1.00"


def test_turning_the_model_off_is_no_gap(url):
    with decklog.open(url, embedder=bag_of_words()) as store:
        fill(store.agent("assistant"))
    with decklog.open(url, embedder=None) as store:
        assert store.agent("assistant").brief("invoices").complete


def test_rules_notes_and_a_brief_of_them_never_call_the_model(url):
    calls = []
    with decklog.open(url, embedder=calls.append) as store:
        agent = store.agent("assistant")
        agent.memory.remember("Never refund twice", kind="rule")
        with agent.run("monday") as run:
            assert "Never refund twice" in run.brief("refunds").text
            run.note("ACME is a partner", kind="correction")
            run.note("The portal is slow", keep=True)

    assert calls == []


def test_a_large_backlog_is_reported_until_it_is_embedded(url, caplog):
    with decklog.open(url, embedder=None) as store:
        store.agent("assistant").history.append("chat", [{"speaker": "ana", "text": f"Line {n}"} for n in range(600)])
    with decklog.open(url, embedder=bag_of_words()) as store:
        history = store.agent("assistant").history
        assert history.search("Line 3")[0].why == ("words: line, 3",)
        assert "decklog reindex" in caplog.text

        store.reindex()

        assert history.search("Line 3")[0].why == ("words: line, 3", "meaning: 1.00")
