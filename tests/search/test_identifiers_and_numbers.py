"""An identifier or a number is found however it was written, and a code gives only the messages that have it."""

import pytest
from hypothesis import given, strategies as st

import decklog

SPELLINGS = [
    ("webhook signature", "testRefundWebhookSignature fails on main"),
    ("RefundWebhookSignature", "testRefundWebhookSignature fails on main"),
    ("test_refund_webhook_signature", "testRefundWebhookSignature fails on main"),
    ("http server", "Restart the HTTPServerPool"),
    ("maxRetryCount", "Set MAX_RETRY_COUNT higher"),
    ("maxretrycount", "Set MAX_RETRY_COUNT higher"),
    ("payment gateway", "See src/billing/PaymentGateway.java"),
    ("session factory", "org.acme.SessionFactoryImpl threw"),
    ("ParseInvoiceDate", "We parse the invoice date twice"),
    ("8841", "It is filed as INV8841"),
    ("INV-8841", "It is filed as INV8841"),
    ("INV8841", "It is filed as inv-8841"),
    ("8841", "It is filed as 00008841"),
    ("сумма заказа", "Поле СуммаЗаказа пустое"),
    ("12500", "The deposit is $12,500."),
    ("12500", "The deposit is 12,500.00 in all"),
    ("12500", "Die Kaution beträgt 12.500,00 €"),
    ("12,500", "La caution est de 12\u202f500 €"),
    ("12,500", "The deposit is 12500"),
    ("12.500", "The deposit is CHF 12'500"),
    ("1250000", "The flat costs 12,50,000 rupees"),
    ("12500", "المبلغ ١٢٬٥٠٠ ريال"),
    ("८८४१", "Order 8841 has shipped"),
    ("148000", "家賃は14万8000円です"),
    ("80000", "敷金は8万円でした"),
    ("0551498765", "Ruf mich unter 0551 / 49 87 65 an"),
    ("8841", "หมายเลข๘๘๔๑"),
    ("8841", "订单８８４１号已发货"),
    ("5551234567", "Call me on (555) 123-4567 tonight"),
    ("555 123 4567", "Call me on 5551234567"),
    ("555.123.4567", "Call me on +1 555 123 4567"),
    ("+15551234567", "Call me on 555-123-4567"),
    ("020 7946 0958", "Call me on +44 (0)20 7946 0958"),
    ("+49 30 1234567", "Ruf mich unter 030/123 45 67 an"),
    ("0612345678", "Appelle le 06 12 34 56 78"),
    ("4111111111111111", "The card is 4111 1111 1111 1111"),
    ("DE89370400440532013000", "Pay to DE89 3704 0044 0532 0130 00 by Friday"),
    ("DE89 3704 0044 0532 0130 00", "Pay to DE89370400440532013000 by Friday"),
    ("GB29NWBK60161331926819", "Pay to GB29 NWBK 6016 1331 9268 19 by Friday"),
]
NEAR_MISSES = [
    ("125", "It weighs 12.5 kg"),
    ("1250", "It costs 12.50"),
    ("12,500", "It costs 500"),
    ("200012345678", "The account is 100012345678"),
    ("555 123 4567", "Call me on 555 123 9999"),
    ("custody", "Customer prefers email"),
]


def fill(scope, texts):
    for text in texts:
        scope.memory.remember(text)
    scope.history.append("chat", [{"speaker": "user", "text": text} for text in texts])
    return scope


def found(scope, query):
    """History and memory must agree."""
    hits = sorted(hit.text for hit in scope.history.search(query))
    assert sorted(memory.text for memory in scope.memory.recall(query)) == hits
    return hits


def test_another_spelling_finds_the_text(store):
    def finds(number, query, text):
        return found(fill(store.agent(f"a{number}"), [text, "Lunch was good"]), query) == [text]

    assert [pair for number, pair in enumerate(SPELLINGS) if not finds(number, *pair)] == []


def test_another_number_or_word_is_not_found(sqlite_url):
    with decklog.open(sqlite_url) as store:
        for number, (query, text) in enumerate(NEAR_MISSES):
            assert found(fill(store.agent(f"a{number}"), [text]), query) == []


def test_any_amount_is_found_with_any_separator(sqlite_url):
    separators = st.sampled_from(["", ",", ".", " ", "'", "\u00a0"])
    with decklog.open(sqlite_url) as store:

        @given(st.integers(1000, 10**12), separators, separators)
        def check(amount, written, asked):
            scope, text = store.agent(f"a{amount}"), f"We owe {amount:,} in all".replace(",", written)
            scope.history.append("chat", [{"speaker": "user", "text": text}])
            assert text in [hit.text for hit in scope.history.search(f"{amount:,}".replace(",", asked))]

        check()


@pytest.mark.parametrize("embedder", ["default", None])
def test_a_rare_code_gives_only_the_texts_that_have_it(real_model, sqlite_url, embedder):
    others = [f"Invoice {number} for order {number + 3} was paid" for number in range(8700, 9000, 8)]
    texts = {
        "8841": "Is 8841 still open?",
        "#8841": "Is 8841 still open?",
        "PAY-17": "PAY-17 is blocked",
        "ERR_CONN_RESET": "The log says ERR_CONN_RESET",
        "config/prod.yaml": "I changed config/prod.yaml",
        "ana@example.com": "Write to ana@example.com",
        "a3f9c21": "Revert a3f9c21 please",
        "Okonkwo": "The auditor is Okonkwo",
    }
    alike = ["PAY-18 is blocked", "ERR_CONN_REFUSED came up", "See config/dev.yaml", "Write to bo@example.com"]
    with decklog.open(sqlite_url, embedder=embedder) as store:
        scope = fill(store.agent("support"), [*others, *dict.fromkeys(texts.values()), *alike])

        for query, text in texts.items():
            assert (found(scope, query), scope.history.search(query).omitted) == ([text], 0), query
        assert found(scope, "8842") == []
        assert scope.history.search("What about invoice 8708?")[0].text == others[1]
        assert len(scope.history.search("What about invoice 8708?")) == 2  # The next message may be the answer.
        assert len(scope.history.search("8841", abstain=False)) == 10


def test_the_passage_of_a_long_message_has_the_other_spelling(sqlite_url):
    filler = "Nothing else happened on that day. " * 40
    with decklog.open(sqlite_url) as store:
        for number, (query, text) in enumerate(SPELLINGS):
            history = store.agent(f"a{number}").history
            history.append("chat", [{"speaker": "user", "text": f"{filler}\n{text}\n{filler}"}])
            assert [text in hit.passage for hit in history.search(query)] == [True], query


def test_a_serial_number_that_nobody_has_finds_no_other(sqlite_url, real_model):
    with decklog.open(sqlite_url) as store:
        scope = fill(store.agent("agent"), ["Your order 1234567 has shipped", "The order cost 450 euros"])
        assert found(scope, "order 9999999") == []
        assert scope.history.search("order 1234567")[0].text == "Your order 1234567 has shipped"
