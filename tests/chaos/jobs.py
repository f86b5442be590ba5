"""The work to be done. Jobs are numbered, and an effect's key begins with its kind and its job.

The jobs have effects with a token, a probe or no recovery, of which some hold a claim or return `Pending`; approvals
that are worded anew at every call; `once` tools with sentinel defaults or pydantic values; budgets that are enough for
one of two effects; and work that is meant to stay undone.
"""

LEASE = 0.15
"""Seconds. Short, so that a freeze outlasts it cheaply. A busy machine then loses some leases too, which is no harm."""
SETTLE = 0.15
"""Seconds within which a late request lands. Long enough that a hasty worker overtakes one even on a busy machine."""

BUDGET, COST = 100, 60
"""Each job has a budget, and two effects that want to spend it. It is enough for one."""
MAX_ATTEMPTS = 2

WITH_A_TOKEN = ("token", "wire")
ALWAYS_PROBED = ("always", "spend")
NEED_APPROVAL = ("approved", "mail", "wire")
TOOLS = ("mail", "invoice")
"""These go through `once`."""
STRAYS = ("swallowed", "queued", "paused", "given-up")
"""The kinds of run that are meant to leave something undone."""

FEWEST = 2 * len(STRAYS)
"""So many jobs have every kind of work among them."""

_JOBS_PER_HOLD = 4


def run_key(job: int) -> str:
    return f"job:{job}"


def own_keys(job: int) -> list[str]:
    """The effects of the job's run. Even jobs have one with no recovery, so only odd ones must end in success."""
    kinds = (
        "token",
        ("probe", "always")[job // 2 % 2],
        ("deploy", "approved", "held")[job % 3],
        ("plain", "mail", "plain", "invoice")[job % 4],
    )
    return [f"{kind}:{job}" for kind in kinds]


def is_planned(key: str) -> bool:
    """Whether its run plans it. An approval alone must bind the run as a plan does."""
    return kind_of(key) not in (*NEED_APPROVAL, *TOOLS)


def loose_keys(job: int) -> list[str]:
    """Effects outside any run. The workers of two jobs race for the shared one."""
    return [f"shared:{job // 2}", *([f"wire:{job}"] if job % 3 == 0 else [])]


def spend_keys(job: int) -> list[str]:
    return [f"spend:{job}:ann", f"spend:{job}:bo"]


def budget_of(key: str) -> str | None:
    return f"budget:{job_of(key)}" if kind_of(key) == "spend" else None


def stray_key(job: int) -> str | None:
    """The job's run that leaves something undone, if it has one."""
    return None if job % 2 else f"{STRAYS[job // 2 % len(STRAYS)]}:{job}"


def hopeless_key(job: int) -> str:
    """The effect of a `swallowed` run, which the service always declines."""
    return f"hopeless:{job}"


def subject_of(key: str) -> str | None:
    """Two subjects spend the agent's budget in even jobs, and the agent itself does in odd ones."""
    if kind_of(key) in (*STRAYS, "hopeless"):
        return f"stray-{job_of(key)}"
    return key.split(":")[2] if kind_of(key) == "spend" and job_of(key) % 2 == 0 else None


def has_unstorable_result(key: str) -> bool:
    return kind_of(key) == "invoice" and job_of(key) % 8 == 3


def kind_of(key: str) -> str:
    return key.partition(":")[0]


def job_of(key: str) -> int:
    return int(key.split(":")[1])


def hold_of(key: str) -> str | None:
    return f"dock:{job_of(key) // 3 // _JOBS_PER_HOLD}" if kind_of(key) == "held" else None
