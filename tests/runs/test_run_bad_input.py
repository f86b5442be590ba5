from datetime import timedelta

import pytest

import decklog
from support.workers import Calls, start_worker


def test_bad_names_are_refused_before_anything_is_recorded(scope):
    calls = [scope.run, scope.claim, scope.subject, scope.runs.create, scope.runs.begin, scope.runs.cancel]
    calls += [scope.claims.begin, scope.claims.release, scope.state.get, lambda key: scope.state.set(key, 1)]
    for call in calls:
        for name in (None, "", " \n", 7, "a\0b", "\ud800", "é" * 257):
            with pytest.raises(decklog.InvalidInput):
                call(name)
    assert scope.events() == []


def test_bad_options_are_refused_before_anything_is_recorded(scope):
    for call in (scope.run, scope.claim, scope.runs.begin, scope.claims.begin):
        for lease in (0, -1, timedelta(0), float("nan"), float("inf"), "30", True, None):
            with pytest.raises(decklog.InvalidInput, match="lease"):
                call("name", lease=lease)
        with pytest.raises(decklog.InvalidInput, match="wait"):
            call("name", wait=-1)
    for call in (
        lambda: scope.runs.next(max_attempts=0),
        lambda: scope.runs.next(retry_after=-1),
        lambda: scope.runs.next(prefix=7).__enter__(),
        lambda: scope.runs.all(status="finished"),
        lambda: scope.runs.create("r", input={1, 2}),
        lambda: scope.runs.resume("no ticket"),
        lambda: scope.state.set("k", float("nan")),
        lambda: scope.state.set("k", 1, fresh_for=0),
        lambda: scope.state.set("k", 1, if_version=-1),
        lambda: scope.state.observe("k", Calls(), max_age=-1),
    ):
        with pytest.raises(decklog.InvalidInput):
            call()
    assert scope.events() == []


def test_what_is_not_a_plain_function_is_refused(scope):
    async def coroutine():
        pass

    def generator():
        yield

    with scope.run("r") as run:
        for call in (run.step, run.query, run.effect, lambda key, fn: scope.state.observe(key, fn, max_age=1)):
            for fn in (coroutine, coroutine(), generator, generator(), "text"):
                with pytest.raises(decklog.InvalidInput):
                    call("key", fn)
        assert [event.kind for event in scope.events()] == ["run.started"]


def test_bad_arguments_fail_before_the_call(scope):
    calls = Calls()
    with scope.run("r") as run:
        for args in ({"blob": "x" * 5_000_000}, {"when": object()}, [1], {1: 2}):
            for call in (run.step, run.query, run.effect):
                with pytest.raises(decklog.InvalidInput):
                    call("key", calls, args=args)
            with pytest.raises(decklog.InvalidInput):
                run.plan({"fine": None, "key": args})
        with pytest.raises(decklog.InvalidInput, match="poll"):
            run.query("key", calls, poll="false")
    assert (calls, scope.effects.all(), scope.runs.get("r").status) == ([], [], "success")


def test_result_that_is_not_json_never_makes_a_success(scope):
    with pytest.raises(decklog.InvalidInput), scope.run("r") as run:
        run.result = object()
    with pytest.raises(decklog.InvalidInput), scope.run("r") as run:  # noqa: PT012
        run.result = []
        run.result.append(object())
    assert (scope.runs.get("r").status, scope.runs.get("r").attempts) == ("failed", 2)


def test_handle_is_refused_after_its_block(scope):
    calls = Calls()
    with scope.run("r") as old:
        old.pause()
    with scope.run("r"):
        for use in (old.step, old.query, old.effect):
            with pytest.raises(decklog.Refused, match="has ended"):
                use("key", calls)
        for use in (old.pause, lambda: old.note("late"), lambda: old.plan({}), lambda: setattr(old, "result", 1)):
            with pytest.raises(decklog.Refused, match="has ended"):
                use()
    assert calls == []


def test_forked_child_can_neither_use_nor_end_its_parents_blocks(scope, url, children):
    code = """
        import os
        with scope.run("r") as run, scope.claim("c"):
            if os.fork() == 0:
                for actor in (run, scope):
                    try:
                        actor.effect("pay", lambda: print("called"))
                    except decklog.Refused as refusal:
                        print("fork" in str(refusal))
                sys.exit()
            os.wait()
            print(scope.runs.get("r").status, scope.claims.get("c").fence)
    """
    assert start_worker(children, url, code).output().split() == ["True", "True", "in_progress", "1"]
    assert (scope.runs.get("r").status, scope.effects.all()) == ("success", [])
