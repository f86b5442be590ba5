"""The estimate of tokens is a ceiling, and not a wasteful one."""

import base64
import json
import random
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, strategies as st
from tokenizers import Tokenizer

import decklog
from decklog._brief import token_count

PROSE = (
    "When a customer writes about a late delivery, check the tracking page before you answer. If the parcel has not "
    "moved for three days, offer to send another one, and tell the warehouse what happened."
)
TEXTS = {
    "prose": PROSE,
    "code": Path(json.__file__).with_name("encoder.py").read_text()[-1500:],
    "json": json.dumps([{"order": 4711 * number, "paid": number % 2 == 0} for number in range(12)]),
    "ids": base64.b64encode(random.Random(1).randbytes(300)).decode(),
    "chinese": "退款必须在周五之前完成，客户不希望在夜间接到电话。",
    "korean": "환불은 금요일까지 끝내야 합니다",
    "finnish": "Hyvitykset on käsiteltävä perjantaihin mennessä, eikä asiakkaalle saa soittaa öisin.",
}


@pytest.fixture(scope="module", params=["openai-community/gpt2", "google-bert/bert-base-uncased"])
def count(request):
    tokenizer = Tokenizer.from_file(hf_hub_download(request.param, "tokenizer.json"))
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_a_full_brief_fits_its_budget_in_a_real_tokenizer(text, count, sqlite_url):
    with decklog.open(sqlite_url) as store:
        scope = store.agent("triage")
        for number in range(30):
            scope.memory.remember(text, kind="rule", key=str(number))
        for budget in (1, 5, 40, 300, 1200):
            brief = scope.brief("go", budget=budget)
            assert count(brief.text) <= budget
    assert count(brief.text) > budget / 4


def test_english_prose_is_not_counted_half_as_high_again(count):
    assert 1 <= token_count.estimate(PROSE) / count(PROSE) < 1.4


@given(st.text())
def test_the_estimate_is_never_below_four_characters_to_a_token(text):
    assert token_count.estimate(text + " without" * 20) >= len(text + " without" * 20) / 4


@given(st.text(st.characters(min_codepoint=128, exclude_categories=["Cs"])))
def test_text_beyond_ascii_is_counted_at_a_token_for_each_byte(text):
    assert token_count.estimate(text) == len(text.encode())
