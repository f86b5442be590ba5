"""`make mutate` is too slow for every change, so this keeps its edits in step with the source."""

import pytest

from chaos.mutate import SOURCE
from chaos.mutations import MUTATIONS

OF_THE_JOBS = ("approval", "status", "budget", "success", "clock", "restore", "interrupt")
OF_THE_DESK = ("ending", "wake-up", "wait", "rejection", "tick", "limit", "undo")


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: f"{mutation.rule}: {mutation.fault}")
def test_each_mutation_still_applies_to_the_source(mutation):
    source = (SOURCE / mutation.file).read_text()

    mutated = mutation.apply(source)

    assert mutated != source
    compile(mutated, mutation.file, "exec")


def test_every_rule_has_a_mutation():
    assert {mutation.rule for mutation in MUTATIONS} == {*range(1, 10), *OF_THE_JOBS, *OF_THE_DESK}
