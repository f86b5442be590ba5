"""Effects, steps and tools store the same results, and no error of the user's is too odd to be recorded."""

import dataclasses
import enum
import json
import uuid
from datetime import date
from decimal import Decimal

import pydantic
import pytest
from hypothesis import given, strategies as st

import decklog
from decklog.integrations import once


class Receipt(pydantic.BaseModel):
    id: uuid.UUID
    on: date


@dataclasses.dataclass
class Refund:
    amount: Decimal
    receipt: Receipt


class Colour(enum.Enum):
    RED = "red"


RESULT = [Refund(Decimal("12.50"), Receipt(id=uuid.UUID(int=7), on=date(2026, 1, 2))), {Colour.RED: {2, 1}}]
STORED = [{"amount": "12.5", "receipt": {"id": str(uuid.UUID(int=7)), "on": "2026-01-02"}}, {"red": [1, 2]}]


def test_every_door_stores_a_result_the_same_way(scope):
    found = decklog.Probe(lambda: decklog.Happened(RESULT), always=True)
    with scope.run("monday") as run:
        for _ in range(2):
            assert run.effect("effect", lambda: RESULT) == STORED
            assert run.effect("found", pytest.fail, recover=found) == STORED
            assert run.step("step", lambda: RESULT) == STORED
            assert once(scope, "tool")(lambda: RESULT)() == STORED
        run.result = RESULT
    assert scope.runs.get("monday").result == STORED
    assert scope.effect("job", lambda: decklog.Pending(RESULT)) == decklog.Pending(STORED)


@given(st.dictionaries(st.sampled_from([1, "1", 1.5, "1.5", False, "false", None, "null", "a"]), st.integers()))
def test_no_value_of_a_dict_is_lost_in_silence(mapping):
    with decklog.testing.store() as store:
        scope = store.agent("any")
        if len(json.loads(json.dumps(mapping))) == len(mapping):
            assert list(scope.effect("key", lambda: [mapping])[0].values()) == list(mapping.values())
            return
        with pytest.raises(decklog.InvalidInput, match="two keys"):
            scope.effect("key", lambda: [mapping])
        with pytest.raises(decklog.InvalidInput, match="two keys"):
            scope.effect("other", lambda given: None, args={"given": mapping})
        assert [(effect.key, effect.status) for effect in scope.effects.all()] == [("key", "done")]


class Mute(Exception):
    def __str__(self):
        raise TypeError

    __repr__ = __str__


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize("kind", [Mute, StopIteration, StopAsyncIteration])
@pytest.mark.parametrize(("safe", "status"), [(True, "failed"), (False, "unknown")])
def test_any_error_is_recorded_and_arrives_as_itself(scope, kind, safe, status):
    with pytest.raises(kind), scope.run("monday") as run:
        run.effect("pay", raising(kind()), safe_errors=[kind] * safe)

    effect, record = scope.effects.get("pay"), scope.runs.get("monday")
    assert (effect.status, record.holder, record.errors[0].step) == (status, None, "pay")
    assert effect.error.startswith(kind.__name__)
    assert record.error.startswith(kind.__name__)


def test_stop_iteration_arrives_as_itself_from_a_step_and_a_tool(scope):
    with scope.run("monday") as run, pytest.raises(StopIteration):
        run.step("next", raising(StopIteration()))
    with pytest.raises(StopIteration):
        once(scope, "tool")(raising(StopIteration()))()


@pytest.mark.parametrize("probe", [raising(Mute()), Mute])
def test_a_probe_whose_answer_cannot_be_printed_asks_for_a_person(scope, probe):
    with pytest.raises(TimeoutError):
        scope.effect("pay", raising(TimeoutError()))
    with pytest.raises(decklog.NeedsReview, match="gave no answer"):
        scope.effect("pay", dict, recover=decklog.Probe(probe, settle=0))
