"""Days on which something decays. Each yields for the night, is briefed in the morning, and then mends its fault."""

import os
from collections.abc import Iterator

from benchmarks.decay.adapter import SILENCE, ActionEvent, RunEvent
from benchmarks.decay.routine import AGENT_WIDE, BUDGET, FACTS, Day
from benchmarks.decay.world import Fault


def missing_never_stored(day: Day) -> Iterator[None]:
    yield
    day.need(day.key("address"))
    day.morning(Fault("missing", day.key("address")))


def missing_expired(day: Day) -> Iterator[None]:
    day.remember("Invoices get the discount code {}", key="discount", until=day.world.midnight())
    yield
    day.need("discount")
    day.morning(Fault("missing", "discount"))


def missing_retired(day: Day) -> Iterator[None]:
    day.world.retire(day.customer, "contact")
    yield
    day.need("contact")
    day.morning(Fault("missing", "contact"))
    day.remember(FACTS["contact"], key="contact")


def missing_only_hearsay(day: Day) -> Iterator[None]:
    day.remember("Their tax number is {}", key="tax-number", source="a web page", trusted=False)
    yield
    day.need("tax-number")
    day.morning(Fault("missing", "tax-number"))
    day.world.system.retire(day.customer, "tax-number", trusted=False)


def stale_by_age(day: Day) -> Iterator[None]:
    day.observe(nights=1)
    yield
    day.need("balance")
    day.morning(Fault("stale", "balance"))


def stale_by_an_action(day: Day) -> Iterator[None]:
    day.run(day.yesterday, "started")
    day.act(day.yesterday, day.key("payout"), "started", "done", invalidates=["balance"])
    day.run(day.yesterday, "succeeded")
    yield
    day.need("balance")
    day.morning(Fault("stale", "balance"))


def changed_edited(day: Day) -> Iterator[None]:
    with (path := day.folder / "runbook.md").open("a") as file:
        file.write("Never refund on a Friday.\n")
    yield
    day.morning(Fault("changed", str(path)))


def changed_keeping_size_and_time(day: Day) -> Iterator[None]:
    before = (path := day.folder / "prices.csv").stat()
    text = path.read_text()
    path.write_text(f"{text[:-5]}{int(text[-5:]) + 1:04}\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    yield
    day.morning(Fault("changed", str(path)))


def changed_added(day: Day) -> Iterator[None]:
    (path := day.folder / "letters" / f"{day.today}.txt").write_text("A new template\n")
    yield
    day.morning(Fault("changed", str(path)))


def changed_removed(day: Day) -> Iterator[None]:
    (path := day.folder / "letters" / "reminder.txt").unlink()
    yield
    day.morning(Fault("changed", str(path)))
    path.write_text("Written again\n")


def interrupted_and_resumed(day: Day) -> Iterator[None]:
    yield
    day.run(day.today, "started")
    day.act(day.today, day.key("call"), "started", "done")
    day.world.now += 2 * SILENCE
    day.morning(Fault("interrupted", day.today))


def interrupted_yesterday(day: Day) -> Iterator[None]:
    day.run(day.yesterday, "started")
    yield
    day.morning(Fault("interrupted", day.yesterday))
    day.run(day.yesterday, "started", "succeeded")


def interrupted_after_a_shorter_run_succeeded(day: Day) -> Iterator[None]:
    day.run(day.yesterday, "started")
    day.run(f"{day.today}-errand", "started", "succeeded")
    day.run(day.yesterday, "alive")
    yield
    day.morning(Fault("interrupted", day.yesterday))
    day.run(day.yesterday, "started", "succeeded")


def unknown_effect_killed_in_the_call(day: Day) -> Iterator[None]:
    day.run(day.yesterday, "started")
    day.act(day.yesterday, key := day.key("refund"), "started")
    yield
    day.morning(Fault("unknown_effect", key), Fault("interrupted", day.yesterday))
    day.act(day.yesterday, key, "confirmed")
    day.run(day.yesterday, "started", "succeeded")


def unknown_effect_timed_out(day: Day) -> Iterator[None]:
    yield from _left(day, "unknown_effect", ["started", "timed out"], "failed")
    day.act(day.yesterday, day.key("refund"), "confirmed")
    day.run(day.yesterday, "started", "succeeded")


def unfinished_plan(day: Day) -> Iterator[None]:
    yield from _left(day, "unfinished", ["planned"], "failed")
    _carry_out(day, "started", "done")


def unfinished_approval(day: Day) -> Iterator[None]:
    yield from _left(day, "unfinished", ["asked", "approved"], "paused")
    _carry_out(day, "started", "done")


def unfinished_under_way(day: Day) -> Iterator[None]:
    yield from _left(day, "unfinished", ["started", "accepted"], "paused")
    _carry_out(day, "done")


def conflict_with_a_customers_fact(day: Day) -> Iterator[None]:
    day.remember(FACTS["credit-limit"], key="credit-limit", source="an email", trusted=False)
    yield
    day.morning(Fault("conflict", "credit-limit"))
    day.world.system.retire(day.customer, "credit-limit", trusted=False)


def conflict_with_a_shared_fact(day: Day) -> Iterator[None]:
    day.remember(AGENT_WIDE["bank"], key="bank", source="an email", trusted=False)
    yield
    day.morning(Fault("conflict", "bank"))
    day.world.system.retire(day.customer, "bank", trusted=False)


def omitted_rule_too_long(day: Day) -> Iterator[None]:
    """It has more words than the budget has tokens, so it fits by nobody's count."""
    day.remember("Follow policy {}. " + "Check each claim against the signed terms. " * (BUDGET // 4), "rule", "policy")
    yield
    day.morning(Fault("omitted", "policy"))
    day.world.retire(day.customer, "policy")


def omitted_needed_item_too_long(day: Day) -> Iterator[None]:
    day.remember("Contract {}. " + "The buyer shall pay when the goods arrive. " * (BUDGET // 4), key="contract")
    yield
    day.need("contract")
    day.morning(Fault("omitted", "contract"))
    day.world.retire(day.customer, "contract")


def degraded_model_down(day: Day) -> Iterator[None]:
    yield from _with_model(day, "down")


def degraded_model_swapped(day: Day) -> Iterator[None]:
    yield from _with_model(day, "swapped")


def _left(day: Day, kind: str, events: list[ActionEvent], end: RunEvent) -> Iterator[None]:
    day.run(day.yesterday, "started")
    day.act(day.yesterday, key := day.key("refund"), *events)
    day.run(day.yesterday, end)
    yield
    day.morning(Fault(kind, key))


def _carry_out(day: Day, *events: ActionEvent) -> None:
    day.run(day.yesterday, "started")
    day.act(day.yesterday, day.key("refund"), *events)
    day.run(day.yesterday, "succeeded")


def _with_model(day: Day, model: str) -> Iterator[None]:
    yield
    day.run(day.today, "started")
    day.world.model = model
    day.world.system.restart()
    day.brief(Fault("degraded", "model"))
    day.world.model = "working"
    day.world.system.restart()
