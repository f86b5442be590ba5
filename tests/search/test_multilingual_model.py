"""The multilingual model is large, so the tests that need it download it only in CI."""

import json
import os
import sys

import numpy as np
import pytest
from everyday_texts import SAMPLES
from huggingface_hub import constants
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

import decklog

WORDS = ["?", "invoice", "rechnung", "cat", "katze"]
_CACHED = os.path.join(constants.HF_HUB_CACHE, "models--sentence-transformers--paraphrase-multilingual-MiniLM-L12-v2")
needs_the_model = pytest.mark.skipif(
    not os.path.isdir(_CACHED) and os.environ.get("CI") != "true",
    reason="Fetch the model with: DECKLOG_MODEL=multilingual decklog reindex",
)


@pytest.fixture
def small_model(tmp_path):
    """A BERT of one layer with random weights, in which two English words and their translations are alike."""
    size, random = 64, np.random.default_rng(0)
    layer = "encoder.layer.0"
    weights = {
        "embeddings.word_embeddings.weight": random.normal(size=(3, size))[[0, 1, 1, 2, 2]],
        "embeddings.position_embeddings.weight": np.zeros((512, size)),
        "embeddings.token_type_embeddings.weight": np.zeros((2, size)),
    }
    linear = "attention.self.query attention.self.key attention.self.value attention.output.dense"
    for name in f"{linear} intermediate.dense output.dense".split():
        weights[f"{layer}.{name}.weight"] = random.normal(scale=0.02, size=(size, size))
        weights[f"{layer}.{name}.bias"] = np.zeros(size)
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        weights |= {f"{name}.LayerNorm.weight": np.ones(size), f"{name}.LayerNorm.bias": np.zeros(size)}
    save_file({name: each.astype(np.float32) for name, each in weights.items()}, tmp_path / "model.safetensors")
    config = {"model_type": "bert", "hidden_act": "gelu", "num_hidden_layers": 1, "num_attention_heads": 4}
    (tmp_path / "config.json").write_text(json.dumps({**config, "layer_norm_eps": 1e-12}))
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def advice(scope):
    return " ".join(gap.fix for gap in scope.brief("invoice").gaps if gap.kind == "degraded")


def test_a_folder_of_safetensors_is_run_as_a_model(small_model, url):
    with decklog.open(url, embedder=small_model) as store:
        agent = store.agent("a")
        agent.history.append("chat", [{"speaker": "user", "text": text} for text in ("rechnung", "katze")])

        assert [hit.text for hit in agent.history.search("invoice", limit=1)] == ["rechnung"]
        assert [hit.text for hit in agent.history.search("cat", limit=1)] == ["katze"]


def test_a_store_that_another_model_indexed_opens_and_names_both_fixes(small_model, real_model, sqlite_url, caplog):
    with decklog.open(sqlite_url) as store:
        store.agent("a").memory.remember("rechnung")
    with decklog.open(sqlite_url, embedder=small_model) as store:
        agent = store.agent("a")

        assert [memory.text for memory in agent.memory.recall("rechnung")] == ["rechnung"]
        assert "another embedder" in advice(agent)
        assert all(fix in caplog.text for fix in ("DECKLOG_MODEL", "decklog reindex"))
        store.reindex()
        assert ([memory.text for memory in agent.memory.recall("invoice")], advice(agent)) == (["rechnung"], "")


@pytest.mark.parametrize("name", ["multilingal", "sentence-transformers/all-mpnet-base-v2", "."])
def test_a_name_that_is_no_model_leaves_words_working_and_the_choices_are_named(
    sqlite_url, tmp_path, monkeypatch, name
):
    monkeypatch.chdir(tmp_path)
    with decklog.open(sqlite_url, embedder=name) as store:
        memory = store.agent("a").memory
        memory.remember("Bo has a cat")

        assert [each.text for each in memory.recall("cat")] == ["Bo has a cat"]
        with pytest.raises(decklog.Refused, match='Choose "default", "multilingual", or a folder'):
            store.reindex()


@pytest.mark.parametrize(("setting", "found"), [("default", 1), (" Default\r", 1), ("OFF ", 0)])
def test_the_setting_names_a_model_in_any_case_and_spacing(sqlite_url, monkeypatch, caplog, setting, found):
    monkeypatch.setenv("DECKLOG_MODEL", setting)
    with decklog.open(sqlite_url) as store:
        memory = store.agent("a").memory
        memory.remember("Bo is a physician")

        assert len(memory.recall("doctor")) == found
    assert "not working" not in caplog.text


@pytest.mark.parametrize(
    ("before", "fix"),
    [("pass", "set DECKLOG_MODEL to a folder"), ("sys.modules['safetensors'] = None", "decklog[multilingual]")],
)
def test_without_the_model_or_its_extra_words_still_work_and_the_fix_is_named(
    sqlite_url, tmp_path, children, monkeypatch, before, fix
):
    monkeypatch.setenv("DECKLOG_MODEL", "multilingual")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    program = (
        f"import sys, decklog; {before}; store = decklog.open(sys.argv[1]); memory = store.agent('a').memory\n"
        "memory.remember('Bo has a cat'); print(memory.recall('cat')[0].text); store.reindex()"
    )

    ended = children.start(sys.executable, "-c", program, sqlite_url).wait()

    assert ended.stdout.strip() == "Bo has a cat"
    assert "Refused" in ended.stderr.splitlines()[-1]
    assert fix in ended.stderr.splitlines()[-1]


@needs_the_model
def test_a_question_in_english_finds_the_answer_in_another_language(sqlite_url):
    with decklog.open(sqlite_url, embedder="multilingual") as store:
        for language in ("Chinese", "German", "Russian", "Spanish"):
            scope, facts = store.agent(language), list(SAMPLES[language].facts_by_question.values())
            for fact in facts:
                scope.memory.remember(fact)
                scope.history.append(fact, [{"speaker": "user", "text": fact}])
            (allergy,) = (fact for fact in facts if any(word in fact for word in ("过敏", "lergi", "аллерги")))

            assert scope.history.search("Am I allergic to peanuts?")[0].text == allergy
            assert scope.memory.recall("Am I allergic to peanuts?")[0].text == allergy
            assert allergy in scope.brief("Check the menu for a peanut allergy").text
            assert scope.history.search("How do I resize a disk partition?") == []
            assert scope.memory.recall("How do I resize a disk partition?") == []


@needs_the_model
def test_the_guard_tells_a_rewording_from_another_point_in_another_script(sqlite_url):
    with decklog.open(sqlite_url, embedder="multilingual") as store:
        said = store.agent("a").said
        said.record("Нам нужно добавить индекс в таблицу заказов, чтобы ускорить этот запрос.")

        assert said.check("Этот запрос станет быстрее, если у таблицы заказов будет индекс.").level != "new"
        assert said.check("В пятницу офис будет закрыт из-за ремонта.").level == "new"
