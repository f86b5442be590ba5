"""Texts that differ by one content word are never a repeat, unless a judge says so. The cases are model-written."""

import random

import pytest

import decklog

REFUND = "Your refund was {} and will arrive on Monday"
LONG = " ".join(
    f"Step {number} of the rollout moved another batch of accounts without any errors." for number in range(70)
)

CHANGES = [
    (REFUND, "approved", "declined"),
    ("The nightly backup of the {} database failed again after the disk filled up at noon", "staging", "production"),
    ("The import job for the new customer records {} at noon after running for six hours", "finished", "crashed"),
    ("Could you please {} the latest commit on the billing branch before the release", "review", "revert"),
    ("Your refund for the damaged blue kettle was {} approved and will arrive on Monday", "", "partly"),
    ("Your refund for the damaged blue kettle was approved and will reach your bank {}", "", "on Monday"),
    ("Your request for a refund of the damaged blue kettle was {} by our billing team", "granted", "turned down"),
    ("The customer logged {} just before the payment page timed out for the third time", "in", "out"),
    ("The deposit for the damaged blue kettle in your last order is {} in full", "refunded", "refundable"),
    ("We have checked the {} that the supplier sent over with the last invoice", "contract", "contrast"),
    ("Our office has cancelled the {} for the new staff that we booked last week", "training", "trains"),
    ("The replica of the billing database is {} until the nightly migration ends", "read-only", "write-protected"),
    ("Back up {0} first, then restart the workers and check that {0} accepts new orders", "staging", "production"),
    ("The nightly build of the billing service has finished {}", "✅", "❌"),
    ("Retries without jitter cause a thundering herd. The patch is {}.", "old", "new"),
    ("Retries without jitter cause a thundering herd. The patch is {}.", "great", "bad"),
    ("Thanks for waiting so patiently on the refund for the damaged blue kettle\n{}", "Approved", "Declined"),
    (f"Hi Ana, thanks for writing! {REFUND}. Let me know if you need more. Best regards, Sam", "approved", "declined"),
    (f"{LONG} The last batch was {{}} by the operator. {LONG}", "verified", "skipped"),
    ("Ihre Rückerstattung für den Wasserkocher wurde {} und kommt am Montag auf Ihr Konto", "genehmigt", "abgelehnt"),
    ("Wir werden alle offenen Rechnungen des Lieferanten am kommenden Montag {}", "zahlen", "zählen"),
    ("Hemos recibido {} y lo revisaremos con el equipo de ventas antes del lunes por la tarde", "el pago", "la queja"),
    ("Yêu cầu hoàn tiền của bạn cho đơn hàng tuần trước đã được {} vào sáng thứ hai", "chấp thuận", "từ chối"),
    ("Tôi muốn mua chiếc áo {} trong cửa hàng gần nhà vào sáng thứ hai tuần sau", "", "đỏ"),
    ("Ваш возврат за сломанный чайник был {} и поступит на счёт в понедельник утром", "одобрен", "отклонён"),
    ("تم {} طلب استرداد المبلغ الخاص بك وسيصل إلى حسابك يوم الاثنين القادم صباحا", "قبول", "رفض"),
    ("आपका रिफंड अनुरोध {} कर दिया गया है और सोमवार सुबह तक आपके बैंक खाते में दिखेगा", "स्वीकार", "रद्द"),
    ("您上周提交的退款申请已被{}，款项将于下周一上午退回您的银行账户", "批准", "拒绝"),
    ("您上周提交的退款申请已被{}批准，款项将于下周一上午退回您的银行账户", "", "部分"),
    ("昨夜の{}環境のデータベースのバックアップはディスクの容量不足で失敗しました", "ステージング", "本番"),
    ("고객님의 지난주 환불 요청이 {}되었으며 월요일 오전에 은행 계좌로 안내가 발송됩니다", "승인", "거절"),
    ("คำขอคืนเงินของคุณสำหรับคำสั่งซื้อเมื่อสัปดาห์ที่แล้วได้รับการ{}และจะแจ้งผลในวันจันทร์", "อนุมัติ", "ปฏิเสธ"),
]


def blind(texts):
    """This stands for a multilingual model at its worst: it finds any two long texts the same."""
    return [[1.0, 0.0] if len(text) > 60 or len(text.encode()) > 70 else [0.0, 1.0] for text in texts]


@pytest.fixture(params=["default", None, blind], ids=["model", "no model", "blind model"])
def agent(request, sqlite_url, real_model, _opened_at_once):
    with decklog.open(sqlite_url, embedder=request.param) as store:
        yield store.agent("agent")


def level(agent, earlier, text):
    said = agent.said
    entry = said.record(earlier)
    verdict = said.check(text)
    said.release(entry.id)
    return verdict.level


def test_one_word_replaced_added_or_dropped_is_similar_in_any_script_and_at_any_length(agent):
    pairs = [(frame.format(one), frame.format(other)) for frame, one, other in CHANGES]
    wrong = [(a[-70:], b[-70:]) for pair in pairs for a, b in (pair, pair[::-1]) if level(agent, a, b) != "similar"]
    assert wrong == []


def test_an_answer_does_not_repeat_its_question_nor_a_status_its_other_tense(agent):
    pairs = [
        ("Is the billing database backed up?", "The billing database is backed up."),
        ("The fix is deployed?", "The fix is deployed."),
        ("The site was down", "The site is down"),
        ("Your invoice will be sent", "Your invoice was sent"),
    ]
    assert [pair for pair in pairs for a, b in (pair, pair[::-1]) if level(agent, a, b) == "repeat"] == []
    assert level(agent, "Is the billing database backed up?", "is the billing database backed up") == "repeat"
    assert level(agent, "Your invoice was sent", "Your invoice has been sent") == "repeat"


def test_no_edit_of_one_word_makes_a_repeat(agent):
    chance = random.Random(0)
    words = "parcel depot invoice driver morning late paid review team work sealed good change return support".split()
    for _ in range(60):
        sentences = [["The", *chance.sample(words, chance.randint(3, 12))] for _ in range(chance.randint(1, 4))]
        sentences = [[*sentence, "warehouse", "ledger", "."] for sentence in sentences]
        earlier = " ".join(map(" ".join, sentences))
        edited = chance.choice(sentences)
        at, (dropped, added) = chance.randrange(1, len(edited) - 1), chance.choice([(1, 1), (0, 1), (1, 0)])
        edited[at : at + dropped] = chance.sample(["customs", "evening", "broken", "first", "note"], added)
        assert level(agent, earlier, text := " ".join(map(" ".join, sentences))) != "repeat", (earlier, text)


@pytest.mark.parametrize(
    "text",
    [
        "HI ANA, YOUR REFUND WAS APPROVED AND WILL ARRIVE ON MONDAY!",
        "Hi Bo, your refund was approved and will arrive on Monday.",
        "Your refund has been approved, and it will arrive Monday. Thanks!",
        "Hi Ana, your refunds were approved and will really arrive on Monday.",
    ],
)
def test_a_change_of_greeting_case_or_grammar_is_still_a_repeat(sqlite_url, text):
    with decklog.open(sqlite_url) as store:
        earlier = "Hi Ana, your refund was approved and will arrive on Monday."
        assert level(store.agent("agent"), earlier, text) == "repeat"


def test_the_word_counts_in_a_sentence_taken_from_a_longer_text_and_the_reason_names_it(by_meaning):
    by_meaning.record(f"The kettle reached our depot with a cracked lid. {REFUND.format('approved')}.")
    verdict = by_meaning.check(REFUND.format("declined"))
    assert verdict.level == "similar"
    assert "'declined' where that one has 'approved'" in verdict.reason


def test_the_corrected_message_is_sent(scope):
    frame, sent = CHANGES[1][0], []
    for place in ("staging", "production"):
        scope.effect(f"mail:{place}", lambda place: sent.append(place), args={"place": place}, says=frame.format(place))
    assert sent == ["staging", "production"]


@pytest.mark.parametrize(
    ("judge", "expected"),
    [(lambda a, b: 0.9, "repeat"), (lambda a, b: 0.78, "similar"), (lambda a, b: 1 / 0, "similar")],
    ids=["the same", "in doubt", "broken"],
)
def test_only_a_judge_that_finds_them_the_same_makes_them_a_repeat(sqlite_url, judge, expected):
    frame = CHANGES[2][0]
    with decklog.open(sqlite_url, judge=judge) as store:
        assert level(store.agent("agent"), frame.format("finished"), frame.format("ended")) == expected
