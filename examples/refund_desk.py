"""A refund desk for several customers, which runs unattended for as long as one worker is alive.

    cd examples
    decklog work refund_desk:worker

Each weekday at nine it makes a run for every new complaint. That run books a courier for the goods, pays the refund,
waits for the bank to settle it, and asks three days later how it went. Kill the worker at any moment, and start it
again. `pretend_services.py` stands for the help desk, the courier, the bank and the mail. In another terminal:

    decklog create triage:now --agent refund-desk --subject acme       # Do not wait until nine.
    decklog status                                                     # What each run waits for, and how to approve.
    decklog signal complaint:4711 settled --agent refund-desk --subject acme       # As the bank's webhook would.
"""

from datetime import timedelta

import pretend_services as services

import decklog

CUSTOMERS = ["acme", "globex", "initech"]
APPROVAL_ABOVE_CENTS = 50_000
DAILY_LIMIT_CENTS = 100_000


def make_worker(desk: decklog.Scope) -> decklog.Worker:
    """Take the agent as an argument, so that a test can pass one whose clock it sets."""
    if desk.limits.get("refunds") is None:  # A restart must not undo what an operator has set since.
        desk.limits.set("refunds", DAILY_LIMIT_CENTS, per=timedelta(days=1))
    worker = decklog.Worker(desk)

    @worker.task("triage", cron="0 9 * * 1-5", zone="Europe/Berlin", subjects=CUSTOMERS)
    def triage(run: decklog.Run) -> None:
        for order in run.step("fetch", services.open_complaints, args={"customer": run.scope.subject_name}):
            # The key comes from the order, so a complaint that is still open tomorrow makes no second run.
            run.scope.runs.create(f"complaint:{order}", input=order)

    @worker.task("complaint")
    def complaint(run: decklog.Run) -> str:
        # After every wait and every crash this starts from the top, and what is done returns what it saved.
        order = run.input
        about = {"customer": run.scope.subject_name, "order": order}
        cents = run.step("price", services.price_of, args=about)
        run.effect(f"pickup:{order}", services.book_pickup, args=about, recover=decklog.Token())
        try:
            refund(run, order, cents)
        except (decklog.Denied, decklog.Rejected):  # Never `Exception`: a run waits by raising, too.
            run.effect(
                f"cancel-pickup:{order}",
                services.cancel_pickup,
                args=about,
                undoes=f"pickup:{order}",
                recover=decklog.Token(),
            )
            mail(run, f"apology:{order}", f"We could not refund order {order}. Please call us.")
            return "not refunded"

        # If the bank stays silent, `TimedOut` gives the run up, and an alert tells a person.
        run.wait_for("settled", timeout=timedelta(days=2))
        run.sleep("follow-up", timedelta(days=3))
        mail(run, f"follow-up:{order}", f"Did the refund for order {order} reach you?")
        return "refunded"

    return worker


def refund(run: decklog.Run, order: int, cents: int) -> None:
    """This bank takes no idempotency key, so after a crash the worker asks it what happened."""
    run.effect(
        f"refund:{order}",
        services.pay,
        args={"customer": run.scope.subject_name, "order": order, "cents": cents},
        recover=decklog.Probe(find_refund),
        approval=cents > APPROVAL_ABOVE_CENTS,
        spends={"refunds": cents},  # Without room, the run waits for some.
        safe_errors=[services.BankOffline],  # Nothing was paid, and a later attempt may work.
        final_errors=[services.AccountClosed],  # Nothing was paid, and nothing ever will be.
    )


def find_refund(customer: str, order: int, cents: int) -> decklog.Happened | decklog.Absent:
    receipt = services.find_payment(customer, order)
    return decklog.Absent() if receipt is None else decklog.Happened(receipt)


def mail(run: decklog.Run, key: str, text: str) -> None:
    """If a crash leaves it in doubt whether a mail went out, a second one is better than none."""
    args = {"customer": run.scope.subject_name, "text": text}
    run.effect(key, services.send_mail, args=args, may_vary=["text"], recover=decklog.Repeat())


worker = make_worker(decklog.open().agent("refund-desk"))
