"""The promises that every adapter keeps, each with its framework's real runner."""

import signal
import sys
import tomllib
from pathlib import Path

import pytest
from scripted_runners import ANSWER, FRAMEWORKS, OWN_INSTRUCTIONS, first_process, payments, play, refund_tool, refunds

import decklog
from decklog.integrations import memory_tools, once, read_only

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.parametrize("framework", FRAMEWORKS)


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger"


def test_killed_after_a_payment_it_pays_once(framework, desk, sqlite_url, ledger):
    assert first_process(framework, "killed", sqlite_url, ledger) == (-signal.SIGKILL, None)

    with desk.run("today"):
        seen = play(framework, desk, [refund_tool(desk, ledger)], refunds(3, 2, 1, note="Damaged on arrival"))

    assert [order for order, _ in payments(ledger)] == [1, 2, 3]
    assert seen.results == ["refunded 3", "refunded 2", "refunded 1"]
    assert "refund:1" in seen.updates[0]
    assert desk.runs.get("today").status == "success"


def test_the_same_script_without_decklog_pays_twice(framework, ledger):
    assert first_process(framework, "killed", "", ledger) == (-signal.SIGKILL, None)

    play(framework, None, [refund_tool(None, ledger)], refunds(3, 2, 1, note="Damaged on arrival"))

    assert [order for order, _ in payments(ledger)] == [1, 2, 3, 2, 1]


def test_an_approval_outlives_the_process_and_what_was_approved_is_sent(framework, desk, sqlite_url, ledger):
    _, (told,) = first_process(framework, "approval", sqlite_url, ledger)
    assert told.startswith("[approval_pending]")
    assert "decklog approve" not in told
    assert (desk.runs.get("today").status, payments(ledger)) == ("waiting", [])

    desk.effects.approve("refund:1", version=desk.effects.get("refund:1").version)
    with desk.run("today"):
        seen = play(framework, desk, [refund_tool(desk, ledger, approval=True)], refunds(1, 1, note="Reworded"))

    assert (seen.results, payments(ledger)) == (["refunded 1"] * 2, [[1, "It broke"]])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_model_stuck_on_one_query_is_told_so(framework, desk, is_async):
    def plain(order: int) -> str:
        """Look an order up."""
        return "shipped"

    async def awaited(order: int) -> str:
        """Look an order up."""
        return "shipped"

    tool = read_only(desk)(awaited if is_async else plain)
    with desk.run("today"):
        seen = play(framework, desk, [tool], [(tool.__name__, {"order": 1})] * 5)

    assert seen.failed == [False, False, False, True, True]
    assert seen.results[3].startswith("[looping]")
    assert "shipped" in seen.results[3]


def test_what_has_not_happened_never_reads_as_success(framework, desk):
    @once(desk, "post:{slot}", says="{text}")
    def post(slot: int, text: str) -> str:
        """Post a text."""
        return "posted"

    @once(desk, "deploy:{build}")
    def deploy(build: str) -> str:
        """Deploy a build."""
        return decklog.Pending("job-7")

    with pytest.raises(ZeroDivisionError):
        desk.effect("post:0", lambda **_: 1 / 0, args={"slot": 0, "text": "Lost"})
    calls = [("post", {"slot": slot, "text": text}) for slot, text in [(0, "Lost"), (1, "Tea is up"), (2, "Tea is up")]]
    calls += [("post", {"slot": 1, "text": "Other"}), ("deploy", {"build": "a1"})]

    seen = play(framework, desk, [post, deploy], calls)

    codes = ["[needs_review]", "posted", "[repeated]", "[arguments_changed]", "[under_way]"]
    assert [result.split()[0] for result in seen.results] == codes
    assert seen.failed == [True, False, True, True, True]
    assert 'unknown_effect "post:0"' in seen.instructions[0]
    assert "decklog resolve" not in str(seen)


def test_the_model_gets_the_brief_and_the_memory_tools_and_is_recorded(framework, desk):
    desk.memory.remember("Never promise a date", kind="rule")
    acme = desk.subject("acme")
    acme.memory.remember("Their pallets go to the Leith warehouse")
    desk.subject("rival").memory.remember("Their pallets go to the Hull warehouse")
    calls = [
        ("remember", {"text": "Write in Scots", "kind": "preference"}),
        ("recall", {"query": "pallets warehouse"}),
        ("recall", {"query": "pallets warehouse", "subject": "rival"}),
    ]

    seen = play(framework, acme, [], calls, "Which warehouse takes the pallets?")

    assert all(part in seen.instructions[0] for part in (OWN_INSTRUCTIONS, "Never promise a date", "Leith"))
    assert "Write in Scots" in seen.updates[0]
    assert "Leith" in seen.results[1]
    assert seen.failed == [False, False, True]
    assert "Hull" not in str(seen)
    for tool in memory_tools(acme):
        assert seen.schemas[tool.name]["properties"].keys() == tool.schema["properties"].keys()
    said = [(message.speaker, message.text) for message in acme.history.read("chat")]
    assert said == [("user", "Which warehouse takes the pallets?"), ("assistant", ANSWER)]
    assert acme.history.search("pallets")[0].conversation == "chat"


def test_the_frameworks_context_and_the_token_are_passed_but_neither_stored_nor_shown(framework, desk):
    import agents
    import pydantic
    from langgraph.prebuilt import ToolRuntime
    from pydantic_ai import RunContext

    Context = {"openai_agents": agents.RunContextWrapper, "pydantic_ai": RunContext}.get(framework, ToolRuntime)
    got = []

    class Address(pydantic.BaseModel):
        town: str

    @once(desk, "ship:{order}", recover=decklog.Token("token"))
    async def ship(context: Context, order: int, to: Address, token: str) -> Address:
        """Ship an order."""
        got.append((isinstance(context, Context), to, bool(token)))
        return to

    with desk.run("today"):
        seen = play(framework, desk, [ship], [("ship", {"order": 1, "to": {"town": "Leith"}})] * 2)

    assert got == [(True, Address(town="Leith"), True)]
    assert seen.schemas["ship"]["properties"].keys() == {"order", "to"}
    effect = desk.effects.get("ship:1")
    assert (effect.args, effect.result, effect.run) == (
        {"order": 1, "to": {"town": "Leith"}},
        {"town": "Leith"},
        "today",
    )


def test_a_tools_own_error_is_never_stored_as_its_result(framework, desk):
    @once(desk, "refund:{order}")
    def refund(order: int) -> str:
        """Pay an order back."""
        raise TimeoutError

    try:
        (told,) = play(framework, desk, [refund], [("refund", {"order": 1})]).results
    except TimeoutError:
        told = "an error that the framework raised"

    assert "error" in told
    assert desk.effects.get("refund:1").status == "unknown"


@pytest.mark.parametrize("version", [None, "0.1.0", "99.0"])
def test_a_missing_or_unsupported_framework_names_the_install_command(framework, version, monkeypatch):
    from importlib import import_module, metadata

    def installed(name):
        if version is None:
            raise metadata.PackageNotFoundError(name)
        return version

    monkeypatch.setattr(metadata, "version", installed)
    monkeypatch.delitem(sys.modules, f"decklog.integrations.{framework}", raising=False)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (requirement,) = extras[framework.replace("_", "-")]

    with pytest.raises(ImportError, match=f"pip install '{requirement}'") as refused:
        import_module(f"decklog.integrations.{framework}")

    assert isinstance(refused.value, decklog.DecklogError)


def test_the_example_pays_once_however_often_it_runs(framework, sqlite_url, monkeypatch, capsys):
    import runpy

    monkeypatch.setenv("DECKLOG_URL", sqlite_url)
    for _ in range(2):
        runpy.run_path(str(ROOT / "examples" / f"refunds_{framework}.py"), run_name="__main__")

    assert capsys.readouterr().out.count("The bank pays") == 1
