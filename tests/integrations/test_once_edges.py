"""What `once` does around the user's function must never act twice, send what nobody saw, or strand an approval."""

import asyncio
import dataclasses
import uuid
from decimal import Decimal

import pydantic
import pytest

import decklog
from decklog.integrations import call_tool, once

UNSET = object()


@pytest.fixture
def desk(store):
    return store.agent("desk")


def approve(desk, call, key):
    with pytest.raises(decklog.ApprovalPending):
        call()
    desk.effects.approve(key, version=desk.effects.get(key).version)


class Receipt(pydantic.BaseModel):
    raw: bytes


class Touchy:
    def model_dump(self, mode):
        raise KeyError("no")


@pytest.mark.parametrize("result", [Receipt(raw=b"\xff"), Touchy(), [Touchy()], {1: "a", "1": "b"}])
@pytest.mark.parametrize("is_async", [False, True])
def test_rule_4_a_result_that_cannot_be_stored_is_never_a_safe_error(desk, result, is_async):
    paid = []

    def pay(order):
        paid.append(order)
        return result

    async def pay_async(order):
        return pay(order)

    tool = once(desk, "pay:{order}", safe_errors=[Exception, decklog.DecklogError])(pay_async if is_async else pay)

    def call():
        return asyncio.run(tool(7)) if is_async else tool(7)

    with pytest.raises(decklog.InvalidInput, match="happened and will not be repeated"):
        call()
    assert (call(), call(), paid, desk.effects.get("pay:7").status) == (None, None, [7], "done")


def test_rule_4_work_that_comes_back_unrun_is_never_a_safe_error(desk):
    tool = once(desk, "pay:{order}", safe_errors=[decklog.InvalidInput])(lambda order: (each for each in [order]))
    with pytest.raises(decklog.InvalidInput, match="generator"):
        tool(7)
    assert desk.effects.get("pay:7").status == "unknown"


@pytest.mark.parametrize(
    ("approved", "called", "sent"),
    [((), ("other",), UNSET), (("seen",), (), "seen"), (("seen",), ("other",), "seen"), ((None,), ("other",), None)],
)
def test_rule_8_only_what_the_approver_saw_is_sent(desk, approved, called, sent):
    got = []
    mail = once(desk, "mail:{to}", approval=True, may_vary=["body"])(lambda to, body=UNSET: got.append(body))

    approve(desk, lambda: mail("bo", *approved), "mail:bo")
    mail("bo", *called)

    assert got == [sent]


class Letter(pydantic.BaseModel):
    text: str


@pytest.mark.parametrize(("approved", "called"), [(Letter(text="seen"), None), (None, Letter(text="other"))])
def test_rule_8_an_optional_model_is_sent_as_it_was_approved(desk, approved, called):
    got = []

    @once(desk, "mail:{to}", approval=True, may_vary=["letter"])
    def mail(to: str, letter: Letter | None = None):
        got.append(letter)

    approve(desk, lambda: mail("bo", approved), "mail:bo")
    mail("bo", called)

    assert got == [approved]


def test_rule_8_a_reworded_parameter_that_a_deploy_added_is_not_sent_unseen(desk):
    got = []
    approve(desk, lambda: once(desk, "mail:{to}", approval=True)(lambda to: None)("bo"), "mail:bo")
    tool = once(desk, "mail:{to}", approval=True, may_vary=["body"])

    with pytest.raises(decklog.InvalidInput, match="no default"):
        tool(lambda to, body: got.append(body))("bo", "other")
    assert (desk.effects.get("mail:bo").status, got) == ("failed", [])
    tool(lambda to, body="": got.append(body))("bo", "other")
    assert got == [""]


def test_a_parameter_that_a_deploy_added_is_no_change_while_it_has_its_default(desk):
    tool, got = once(desk, "refund:{order}", approval=True), []
    approve(desk, lambda: tool(lambda order: None)(7), "refund:7")
    refund = tool(lambda order, currency="EUR": got.append(currency))

    with pytest.raises(decklog.ArgumentsChanged):
        refund(7, "USD")
    refund(7)
    refund(7, currency="EUR")

    assert (got, desk.effects.get("refund:7").args, list(desk.alerts())) == (["EUR"], {"order": 7}, [])


def test_a_default_that_a_deploy_changed_is_a_change_and_a_person_is_told(desk):
    tool = once(desk, "refund:{order}", approval=True)
    approve(desk, lambda: tool(lambda order, currency="EUR": None)(7), "refund:7")
    refund = tool(lambda order, currency="USD": pytest.fail("It was sent."))

    for _ in range(3):
        with pytest.raises(decklog.ArgumentsChanged):
            refund(7)
    assert [(alert.kind, "decklog deny" in alert.message) for alert in desk.alerts()] == [("arguments_changed", True)]

    desk.effects.deny("refund:7")
    with pytest.raises(decklog.ApprovalPending, match="USD"):
        refund(7)
    assert [alert.kind for alert in desk.alerts()] == ["approval"]


class Line(pydantic.BaseModel):
    amount: Decimal
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)


class Order(pydantic.BaseModel):
    lines: list[Line]
    copies_to: list[str] = pydantic.Field(default_factory=list)


class OrderAfterTheDeploy(Order):
    currency: str = "EUR"


@dataclasses.dataclass
class Basket:
    order: object  # Before the deploy an `Order`, and after it the other.
    note: str = ""


def test_rule_8_a_model_is_sent_with_the_ids_that_were_approved(desk):
    got = []
    refund = once(desk, "refund:{number}", approval=True)(lambda number, basket: got.append(basket))
    first = Basket(Order(lines=[Line(amount=Decimal("12.50"))]))
    approve(desk, lambda: refund(7, first), "refund:7")

    for other in (
        Order(lines=[Line(amount=Decimal("12.51"))]),
        Order(lines=[Line(amount=Decimal("12.5"), id=uuid.uuid4())]),
        Order(lines=[Line(amount=Decimal("12.5"))], copies_to=["eve"]),
        OrderAfterTheDeploy(lines=[Line(amount=Decimal("12.5"))], currency="USD"),
    ):
        with pytest.raises(decklog.ArgumentsChanged):
            refund(7, Basket(other))
    refund(7, Basket(OrderAfterTheDeploy(lines=[Line(amount=Decimal("12.5"))])))

    assert [basket.order.lines for basket in got] == [first.order.lines]


def test_long_decimals_are_compared_to_their_last_digit(desk):
    pay = once(desk, "pay:{order}")(lambda order, amount: "paid")
    assert pay(7, Decimal("1" * 40 + ".10")) == pay(7, Decimal("1" * 40 + ".1")) == "paid"
    with pytest.raises(decklog.ArgumentsChanged):
        pay(7, Decimal("1" * 40 + ".2"))


class Payout(pydantic.BaseModel):
    payees: list[str] = pydantic.Field(default_factory=list)
    copies: list[str] = []
    letter: Letter = Letter(text="Hello")


@pytest.mark.parametrize(
    "fill_in",
    [lambda it: it.payees.append("eve"), lambda it: it.copies.append("eve"), lambda it: setattr(it.letter, "text", "")],
)
@pytest.mark.parametrize("approved", [{}, Payout()])
def test_rule_8_a_field_that_was_filled_in_place_is_compared(desk, approved, fill_in):
    pay = once(desk, "pay:{order}", approval=True)(lambda order, payout: "paid")
    approve(desk, lambda: pay(7, approved), "pay:7")
    payout = Payout()
    fill_in(payout)

    with pytest.raises(decklog.ArgumentsChanged):
        pay(7, payout)
    assert pay(7, Payout()) == "paid"


class LetterThatCloses(Letter):
    close_account: bool = True


@pytest.mark.parametrize("hint", [Letter, Letter | LetterThatCloses, list[Letter] | Letter | LetterThatCloses])
def test_rule_8_another_class_is_not_a_deploy(desk, hint):
    @once(desk, "mail:{to}", approval=True)
    def mail(to: str, letter: hint):
        pytest.fail("It was sent.")

    approve(desk, lambda: mail("bo", Letter(text="Hello")), "mail:bo")
    with pytest.raises(decklog.ArgumentsChanged):
        mail("bo", LetterThatCloses(text="Hello"))


class Account(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(serialize_by_alias=True)

    request_id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4, alias="requestId")
    password: pydantic.SecretStr = pydantic.Field(default_factory=lambda: pydantic.SecretStr("hunter2"))
    owners: list[object] = pydantic.Field(default_factory=list, exclude=True)


def test_aliased_masked_and_hidden_fields_neither_strand_an_approval_nor_are_mangled(desk):
    got, first, second = [], Account(), Account()
    second.owners += [second, second]
    create = once(desk, "create:{name}", approval=True)(lambda name, account: got.append(account))
    approve(desk, lambda: create("bo", first), "create:bo")
    create("bo", second)
    assert (got[0].request_id, got[0].password.get_secret_value()) == (first.request_id, "hunter2")


@pytest.mark.parametrize("spelling", ["04711", "#4711", "4,711", "4711.0"])
def test_a_model_cannot_respell_a_number_into_a_key_of_its_own(desk, spelling):
    @once(desk, "refund:{order}")
    def refund(order: int):
        return "paid"

    assert call_tool(refund, {"order": "4711"}).text == "paid"
    assert (call_tool(refund, {"order": spelling}).error, len(desk.effects.all())) == ("invalid_input", 1)
