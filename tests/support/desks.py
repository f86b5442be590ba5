"""Small helpers for the tests of workers."""

import threading

MINUTE, HOUR, DAY = 60, 3600, 86_400


class AccountClosed(Exception):
    pass


def raises(kind):
    """A function that takes any arguments, and raises this kind of error."""

    def call(*args, **kwargs):
        raise kind("as the test arranged")

    return call


def drain(worker):
    worker.run(until_idle=True)


def standing(scope, key):
    """The run's status, and how often it has been entered."""
    run = scope.runs.get(key)
    return run.status, run.attempts


def alerts(scope):
    return [(alert.kind, alert.key) for alert in scope.alerts()]


def approve(scope, key, **options):
    scope.effects.approve(key, version=scope.effects.get(key).version, **options)


def resolve(scope, key, **options):
    scope.effects.resolve(key, version=scope.effects.get(key).version, **options)


def elsewhere(action):
    """Do it as another process would: outside the context of the task that is running."""
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


def in_the_middle_of(monkeypatch, module, name, action):
    """Start `action` on a thread at the next call of a function that runs inside a transaction, and return the thread.

    The transaction stays open for a moment, so the action either gets past it or has to wait for its commit.
    """
    original, thread = getattr(module, name), threading.Thread(target=action)

    def interposed(*args, **kwargs):
        if thread.ident is None:
            thread.start()
            thread.join(0.25)
        return original(*args, **kwargs)

    monkeypatch.setattr(module, name, interposed)
    return thread
