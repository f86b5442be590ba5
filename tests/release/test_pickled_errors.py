"""Errors cross processes as pickles, as in a task queue, and may be older than the code that loads them."""

import pickle
from pathlib import Path

import pytest

import decklog

ERRORS = [
    value
    for name in decklog.__all__
    if isinstance(value := getattr(decklog, name), type) and issubclass(value, Exception)
]


@pytest.mark.parametrize("kind", ERRORS)
def test_every_error_survives_pickling(kind):
    error = pickle.loads(pickle.dumps(kind("It went wrong.")))
    assert (type(error), str(error), error.problem, error.command) == (kind, "It went wrong.", "It went wrong.", None)


def test_errors_that_the_first_release_pickled_still_load(children):
    code = """
        import pickle, sys
        repeated, pending, changed, busy = pickle.load(open(sys.argv[1], "rb"))
        print(repeated.verdict.matches[0].text, pending.code, changed.given, busy.holder, sep="|")
    """
    printed = children.python(code, Path(__file__).with_name("errors-1.pickle")).output()
    assert printed == "The parcel is late|approval_pending|{'a': 1}|bo"
