"""A bank whose ledger is a file in the working folder. The first refund kills its caller, just after it is paid."""

import signal
from pathlib import Path

import decklog

LEDGER = Path("ledger.txt")


def refund(order: int) -> str:
    is_first = not LEDGER.exists()
    with LEDGER.open("a") as ledger:
        ledger.write(f"{order}\n")
    if is_first:
        signal.raise_signal(signal.SIGKILL)
    return f"receipt-{order}"


def find_refund(order: int) -> decklog.Happened | decklog.Absent:
    paid = LEDGER.read_text().split() if LEDGER.exists() else []
    return decklog.Happened(f"receipt-{order}") if str(order) in paid else decklog.Absent()
