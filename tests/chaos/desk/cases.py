"""The desk's work. Cases are numbered, and the key of a run or an effect begins with its kind and its case.

The cases have signals that come early, while the attempt is ending, twice, around their deadline or never; approvals,
denials and final errors; rolling limits, and daily ones that fit one of two runs until they are raised; a charge with
one run that ships after it and two that race to undo it; effects with no recovery; and a failure that is swallowed at
every attempt. The schedule has an agent of its own, whose clock runs 60 times as fast.
"""

import time

from chaos import jobs

KINDS = ("order", "payment", "offer", "payout", "campaign", "promotion", "order", "offer", "letter", "transfer")
"""The kind of each case in turn, which is also the task of its first run."""
FEWEST = 3 * len(KINDS)
"""So many cases have every kind in each of its three variants."""
CUSTOMERS = ("ann", "bo", "cy")

LEASE = 2 * jobs.LEASE
SLEEP = 0.2
DEADLINE = 0.3
"""The seconds for which an offer waits for its answer."""

WINDOW = 1.0
CREDIT = {None: 80, "ann": 60}
"""The rolling limit of the agent, and of one subject. Each is tight enough that runs queue for it."""
COUPON = 60
"""A promotion's two runs each spend this from a daily limit that fits one, until the clerk doubles it."""

SWEPT = ("north", "south")
"""The subjects of the schedule."""
SPEED = 60
"""The schedule ticks once a minute, so it has an agent of its own, whose clock runs this much faster."""

UNDOS = {"return": "refund", "goodwill": "voucher"}
"""The runs that race to undo an order's charge, each with its effect."""


def kind_of(case: int) -> str:
    return KINDS[case % len(KINDS)]


def variant_of(case: int) -> int:
    return case // len(KINDS) % 3


def subject_of(case: int) -> str:
    return f"shop-{case}" if kind_of(case) == "promotion" else CUSTOMERS[case % 7 % len(CUSTOMERS)]


def first_runs(case: int) -> list[str]:
    """The runs that the clerk creates."""
    kind = kind_of(case)
    if kind == "promotion":
        return [f"promotion:{case}:a", f"promotion:{case}:b"]
    return [f"{('transfer', 'doomed', 'broken')[variant_of(case)] if kind == 'transfer' else kind}:{case}"]


def later_runs(case: int) -> list[str]:
    """The runs that an order creates once it has charged. They race to follow that charge and to undo it."""
    tasks = ["packing", *UNDOS] if kind_of(case) == "order" else []
    return [f"{task}:{case}" for task in (*tasks[variant_of(case) :], *tasks[: variant_of(case)])]


def runs_of(case: int) -> list[str]:
    return [*first_runs(case), *later_runs(case)]


def is_signalled_early(case: int) -> bool:
    """Most signals come as soon as the run waits, or for an offer about when its deadline passes."""
    return case % FEWEST in (1, 2)


def is_never_signalled(case: int) -> bool:
    return case % FEWEST == 7


def is_denied(case: int) -> bool:
    return variant_of(case) == 2


def credit_of(key: str) -> int:
    """What the effect spends from the rolling limits."""
    return 20 + 10 * (jobs.job_of(key) % 7 % 4) if jobs.kind_of(key) in ("post", "approved") else 0


def schedule_agent(agent: str) -> str:
    return f"{agent}-schedule"


def fast_time(since: float) -> float:
    return since + (time.time() - since) * SPEED
