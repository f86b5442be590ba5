"""Undos that race each other. `test_undoing.py` has the race of an undo with an effect that comes `after`."""

import contextlib

import decklog
from decklog._effects import ordering
from support.desks import in_the_middle_of


def test_of_two_undos_that_race_only_one_starts(scope, monkeypatch):
    def undo(key):
        with contextlib.suppress(decklog.Refused):
            scope.effect(key, lambda: called.append(key), undoes="charge")

    called = []
    scope.effect("charge", dict)

    racing = in_the_middle_of(monkeypatch, ordering, "record_order", lambda: undo("voucher"))
    undo("refund")
    racing.join()

    assert (called, scope.effects.get("charge").undone_by) == (["refund"], "refund")
