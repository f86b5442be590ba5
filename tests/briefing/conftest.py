import pytest

import decklog


@pytest.fixture
def timed(url, clock):
    """A store on each database, whose time moves only with `clock`."""
    with decklog.open(url, clock=clock) as store:
        yield store


@pytest.fixture
def die_in_run(children, url):
    """Kills a real worker inside a run of triage/acme, once it has carried out a statement."""

    def die(key, statement="pass"):
        code = f"""
            import sys, decklog
            scope = decklog.open(sys.argv[1]).agent("triage").subject("acme")
            with scope.run(sys.argv[2]) as run:
                {statement}
                print("in")
                input()
        """
        worker = children.python(code, url, key)
        worker.read_line()
        worker.kill()

    return die
