"""An effect inside a DBOS step. Run it twice in an empty folder: it is killed once, and then finishes its workflow.

With --plain the step calls the bank itself, and pays twice.
"""

import sys

import bank
from dbos import DBOS, SetWorkflowID

import decklog

DBOS(
    config={
        "name": "refunds",
        "system_database_url": "sqlite:///dbos.db",
        "enable_otlp": False,
        "log_level": "ERROR",
    }
)
desk = decklog.open("decklog.db", embedder=None).agent("desk")


@DBOS.step()
def refund(order: int) -> str:
    if "--plain" in sys.argv:
        return bank.refund(order)
    return desk.effect(f"refund:{order}", bank.refund, args={"order": order}, recover=decklog.Probe(bank.find_refund))


@DBOS.workflow()
def complaint(order: int) -> str:
    return refund(order)


if __name__ == "__main__":
    DBOS.launch()
    with SetWorkflowID("complaint:4711"):
        print(DBOS.start_workflow(complaint, 4711).get_result())
    DBOS.destroy()
