"""A person can write an effect off only as they saw it, and only once nothing can still send it."""

import pytest

import decklog
from support.payments import ARGS, KEY, leave_unknown


def resolve(scope, **options):
    return scope.effects.resolve(KEY, version=scope.effects.get(KEY).version, **options)


def test_rule_3_not_happened_is_refused_until_the_worker_is_dead(scope, bank, start_worker, clock):
    worker = start_worker()
    worker.child.freeze()
    for status in ("started", "unknown"):
        with pytest.raises(decklog.Refused, match="--worker-stopped"):
            resolve(scope, happened=False)
        assert scope.effects.get(KEY).status == status
        clock.advance(600)
    worker.child.kill()
    assert resolve(scope, happened=False).status == "failed"
    assert scope.effect(KEY, bank.pay, args=ARGS) == {"receipt": 1}


def test_rule_3_every_attempt_must_be_over_unless_a_person_vouches_for_it(scope, bank, frozen_worker):
    frozen_worker()
    leave_unknown(scope, bank.time_out, recover=decklog.Repeat())
    with pytest.raises(decklog.Refused):
        resolve(scope, happened=False)
    assert resolve(scope, happened=False, worker_stopped=True).status == "failed"
    assert scope.events(key=KEY)[-1].detail == {"by": "person", "worker_stopped": True}


def test_rule_3_applies_to_taking_back_ones_word(scope, frozen_worker):
    frozen_worker()
    resolve(scope, happened=True)
    with pytest.raises(decklog.Refused, match="may yet happen"):
        resolve(scope, happened=False)
    assert scope.effects.get(KEY).status == "done"


@pytest.mark.parametrize("happened", [False, True])
def test_rule_3_a_decision_on_an_earlier_version_is_refused(scope, bank, happened):
    leave_unknown(scope, bank.time_out)
    seen = scope.effects.get(KEY)
    leave_unknown(scope, bank.pay_then_time_out, recover=bank.probe())
    with pytest.raises(decklog.VersionConflict):
        scope.effects.resolve(KEY, happened=happened, version=seen.version, worker_stopped=True)
    assert scope.effects.get(KEY).status == "unknown"
