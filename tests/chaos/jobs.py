"""The work to be done. Jobs are numbered, and an effect's key begins with its kind."""

LEASE = 0.15
"""Seconds. Short, so that a freeze outlasts it cheaply. A busy machine then loses some leases too, which is no harm."""
SETTLE = 0.03
"""Seconds within which a late request lands."""

_JOBS_PER_HOLD = 4


def run_key(job: int) -> str:
    return f"job:{job}"


def own_keys(job: int) -> list[str]:
    """The effects of the job's run. Even jobs have one with no recovery, so only odd ones must end in success."""
    extra = ("deploy", "approved", "held")[job % 3]
    return [f"{kind}:{job}" for kind in ("token", "probe", extra, *([] if job % 2 else ["plain"]))]


def shared_key(job: int) -> str:
    """An effect outside any run, for which the workers of two jobs race."""
    return f"shared:{job // 2}"


def kind_of(key: str) -> str:
    return key.partition(":")[0]


def hold_of(key: str) -> str | None:
    kind, _, job = key.partition(":")
    return f"dock:{int(job) // 3 // _JOBS_PER_HOLD}" if kind == "held" else None
