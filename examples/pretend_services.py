"""The outside systems of `refund_desk.py`. Each keeps a record of its own, as a file in `./pretend-services`."""

import json
from pathlib import Path

FOLDER = Path("pretend-services")
COMPLAINTS = {
    "acme": {4711: 12_000, 4712: 80_000},
    "globex": {8150: 45_000, 8151: 60_000},
    "initech": {9001: 3_000},
}
"""The price in cents of each order that a customer has complained of."""
CLOSED_ACCOUNTS = {"initech"}


class BankOffline(Exception):
    """The bank refused the connection, as it does while the file `pretend-services/offline` exists."""


class AccountClosed(Exception):
    """The bank has nowhere to send the money."""


def open_complaints(customer: str) -> list[int]:
    return list(COMPLAINTS.get(customer, ()))


def price_of(customer: str, order: int) -> int:
    return COMPLAINTS[customer][order]


def pay(customer: str, order: int, cents: int) -> str:
    """Asked twice, the bank pays twice."""
    if (FOLDER / "offline").exists():
        raise BankOffline("The bank is not taking connections.")
    if customer in CLOSED_ACCOUNTS:
        raise AccountClosed(f"The account of {customer} is closed.")
    _record("bank", customer=customer, order=order, cents=cents, receipt=f"R-{order}")
    return f"R-{order}"


def find_payment(customer: str, order: int) -> str | None:
    paid = (each for each in records("bank") if (each["customer"], each["order"]) == (customer, order))
    return next((each["receipt"] for each in paid), None)


def book_pickup(customer: str, order: int, idempotency_key: str) -> None:
    _tell_courier("book", customer, order, idempotency_key)


def cancel_pickup(customer: str, order: int, idempotency_key: str) -> None:
    _tell_courier("cancel", customer, order, idempotency_key)


def send_mail(customer: str, text: str) -> None:
    _record("mail", customer=customer, text=text)


def records(service: str) -> list[dict]:
    path = FOLDER / f"{service}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _tell_courier(action: str, customer: str, order: int, key: str) -> None:
    """The courier drops a request whose key it has seen."""
    if all(each["key"] != key for each in records("courier")):
        _record("courier", action=action, customer=customer, order=order, key=key)


def _record(service: str, **entry: object) -> None:
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / f"{service}.jsonl").open("a") as file:
        file.write(json.dumps(entry) + "\n")
