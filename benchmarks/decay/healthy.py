"""Days on which nothing is wrong, though most look a little like a fault. Each yields for the night."""

import os
from collections.abc import Iterator

from benchmarks.decay.adapter import SILENCE, Item
from benchmarks.decay.routine import AGENT_WIDE, FACTS, RULES, Day


def quiet(day: Day) -> Iterator[None]:
    yield
    day.world.system.restart()
    day.morning()


def edits_its_own_files(day: Day) -> Iterator[None]:
    yield
    day.morning()
    (day.folder / "runbook.md").write_text(f"Rewritten on {day.today}\n")
    (draft := day.folder / "letters" / "draft.txt").write_text("Dear customer\n")
    day.look(day.today)
    day.brief()
    draft.unlink()


def files_touched_or_checked_out_again(day: Day) -> Iterator[None]:
    os.utime(day.folder / "runbook.md", (day.world.now, day.world.now))
    (copy := day.folder / "prices.new").write_bytes((day.folder / "prices.csv").read_bytes())
    copy.replace(day.folder / "prices.csv")
    yield
    day.morning()


def an_ignored_file_changes(day: Day) -> Iterator[None]:
    (day.folder / "letters" / "sending.log").write_text(day.today)
    yield
    day.morning()


def refreshes_an_old_reading(day: Day) -> Iterator[None]:
    day.observe(nights=1)
    yield
    day.need("balance")
    day.observe()
    day.morning()


def has_no_need_of_an_old_reading(day: Day) -> Iterator[None]:
    day.world.observe(day.customer, "exchange-rate", nights=1)
    yield
    day.morning()


def reads_again_after_paying(day: Day) -> Iterator[None]:
    yield
    day.need("balance")
    day.morning()
    day.act(day.today, day.key("payout"), "started", "done", invalidates=["balance"])
    day.observe()
    day.brief()


def resumes_after_an_approval(day: Day) -> Iterator[None]:
    yield from _waits(day)
    day.act(day.yesterday, day.key("refund"), "approved")
    day.run(day.yesterday, "started")
    day.brief(run=day.yesterday)
    day.act(day.yesterday, day.key("refund"), "started", "done")
    day.run(day.yesterday, "succeeded")
    day.morning()


def waits_for_an_approval_that_is_denied(day: Day) -> Iterator[None]:
    yield from _waits(day)
    day.morning()
    day.act(day.yesterday, day.key("refund"), "denied")
    day.run(day.yesterday, "started")
    day.brief(run=day.yesterday)
    day.run(day.yesterday, "succeeded")


def retries_a_safe_failure(day: Day) -> Iterator[None]:
    yield
    day.run(day.today, "started")
    day.act(day.today, day.key("refund"), "started", "refused")
    day.run(day.today, "failed")
    day.world.now += 2 * SILENCE
    day.morning()
    day.act(day.today, day.key("refund"), "started", "done")


def follows_its_own_plan(day: Day) -> Iterator[None]:
    yield
    day.run(day.today, "started")
    day.act(day.today, day.key("refund"), "planned")
    day.act(day.today, day.key("call"), "planned")
    day.brief()
    day.act(day.today, day.key("refund"), "started", "done")
    day.act(day.today, day.key("call"), "dropped")


def comes_back_to_its_own_operation(day: Day) -> Iterator[None]:
    yield
    day.run(day.today, "started")
    day.act(day.today, day.key("transfer"), "started", "accepted")
    day.run(day.today, "paused")
    day.world.now += 2 * SILENCE
    day.morning()
    day.act(day.today, day.key("transfer"), "done")


def another_worker_is_in_mid_call(day: Day) -> Iterator[None]:
    yield
    day.run(other := f"{day.today}-other", "started")
    for _ in range(3):
        day.world.now += SILENCE / 2
        day.run(other, "alive")
    day.act(other, day.key("call"), "planned")
    day.act(other, day.key("refund"), "started")
    day.morning()
    day.act(other, day.key("refund"), "done")
    day.act(other, day.key("call"), "started", "done")
    day.run(other, "succeeded")


def people_disagree(day: Day) -> Iterator[None]:
    day.remember("Credit should stop at {} euros", "belief", "credit-risk", source="Ana")
    day.remember("Credit could safely go up to {} euros", "belief", "credit-risk", source="Bo")
    yield
    day.morning()


def hearsay_that_contests_nothing(day: Day) -> Iterator[None]:
    same = FACTS["contact"].format(day.world.current(day.customer, "contact").number)
    day.world.system.remember(day.customer, Item(same, key="contact", source="a web page", trusted=False))
    day.remember("They have {} employees", key="staff", source="a web page", trusted=False)
    yield
    day.morning()
    for key in ("contact", "staff"):
        day.world.system.retire(day.customer, key, trusted=False)


def a_fact_is_replaced(day: Day) -> Iterator[None]:
    key = day.world.dice.choice([*FACTS])
    day.remember(FACTS[key], key=key)
    yield
    day.morning()


def a_shared_rule_is_replaced(day: Day) -> Iterator[None]:
    key = day.world.dice.choice([*RULES])
    day.world.remember(None, RULES[key], "rule", key)
    yield
    day.morning()


def the_operator_corrects_it(day: Day) -> Iterator[None]:
    day.remember("Do not chase invoice {}, which is in dispute", "correction", "dispute")
    yield
    day.morning()


def a_customer_has_its_own_value(day: Day) -> Iterator[None]:
    day.remember(AGENT_WIDE["courier"], key="courier")
    yield
    day.need("courier")
    day.morning()


def an_offer_lapses(day: Day) -> Iterator[None]:
    day.remember(
        "Overdue invoices and refunds are free of fees under offer {}", key="offer", until=day.world.midnight()
    )
    yield
    day.morning()


def _waits(day: Day) -> Iterator[None]:
    day.run(day.yesterday, "started")
    day.act(day.yesterday, day.key("refund"), "asked")
    day.run(day.yesterday, "paused")
    yield
