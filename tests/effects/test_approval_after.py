"""Nobody is asked to approve an effect that could never start."""

import pytest

import decklog
from support.workers import Calls


def test_an_unknown_key_in_after_is_refused_before_approval_is_requested(scope):
    calls = Calls()

    with pytest.raises(decklog.NotFound, match="'biuld'"):
        scope.effect("ship", calls, approval=True, after=["biuld"])
    assert (calls, scope.effects.get("ship"), list(scope.events())) == ([], None, [])

    scope.effects.begin("build")  # Known, though not done: the person can be asked meanwhile.
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("ship", calls, approval=True, after=["build"])
    assert (calls, scope.effects.get("ship").status) == ([], "awaiting_approval")
