"""Sends one alert to one Apprise URL, without letting the URL reach a log or the store."""

import hashlib
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import apprise

import decklog
from decklog._cli import render

_BETWEEN_URLS = re.compile(r"[\s,]+(?=[a-z][a-z0-9]*://)", re.IGNORECASE)
# Apprise escapes markup, but Discord and Mattermost read these in plain text too, and call everybody.
_MENTION = re.compile(r"(?<!\w)@(?=(?:everyone|here|channel|all)\b)|(?<=<)@(?=[!&]?\d)", re.IGNORECASE)
_HTTP_STATUS = re.compile(r"error=([1-5]\d\d)\b")
_LIBRARIES_THAT_LOG_URLS = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib")
_HASH_ROUNDS = 100_000  # A URL may hold a weak password, so guessing it from the hash must be slow.

_withheld: ContextVar[list[str] | None] = ContextVar("withheld_warnings", default=None)


class Endpoint:
    def __init__(self, url: str, number: int) -> None:
        self._url = url
        # With a time-out or in async mode, Apprise would send on threads that keep the process from exiting.
        asset = apprise.AppriseAsset(service_timeout=0, async_mode=False, interpret_emojis=False)
        with _withholding_logs():
            try:
                service = apprise.Apprise.instantiate(url, asset=asset)
            except Exception:  # Its message may quote the URL.
                service = None
        if service is None:
            raise decklog.InvalidInput(
                f"Apprise cannot use URL number {number} of --notify or $DECKLOG_NOTIFY. It is not shown, since it "
                "may hold a secret. Write a plain webhook as json://HOST/PATH, or jsons:// for HTTPS. For other "
                "services, see the forms that `apprise --details` lists."
            )
        self.name = f"endpoint {number} ({service.service_name})"
        self._apprise = apprise.Apprise(service, asset=asset)

    def digest(self, store_id: str) -> str:
        """What the store calls this endpoint."""
        url = self._url.encode(errors="surrogateescape")
        return hashlib.pbkdf2_hmac("sha256", url, store_id.encode(), _HASH_ROUNDS)[:6].hex()

    def send(self, alert: decklog.Alert) -> str | None:
        """Return `None` once the endpoint has the alert, or else why not, in words that hold no part of its URL."""
        # Some services read a title as markup, so names and other text of users go in the body alone.
        body = _MENTION.sub("@\u200b", render.escape(f"{alert.scope}: {alert.message}"))
        urgency = apprise.NotifyType.WARNING if alert.kind == "approval" else apprise.NotifyType.FAILURE
        title = f"decklog: {alert.kind.replace('_', ' ')}"
        with _withholding_logs() as warnings:
            try:
                if self._apprise.notify(body, title, urgency, body_format=apprise.NotifyFormat.TEXT):
                    return None
            except Exception as error:
                return f"Apprise raised {type(error).__name__}"
        return _cause(" ".join(warnings))


def parse(given: Sequence[str]) -> list[Endpoint]:
    """As in Apprise's own settings, spaces or commas may stand between URLs."""
    urls = dict.fromkeys(url for text in given for url in _BETWEEN_URLS.split(text.strip(" \t\n,")))
    return [Endpoint(url, number) for number, url in enumerate(urls, 1)]


def _cause(warnings: str) -> str:
    if status := _HTTP_STATUS.search(warnings):
        return f"it answered with HTTP status {status[1]}"
    return "it could not be reached, or did not answer" if "onnection" in warnings else "Apprise reported a failure"


@contextmanager
def _withholding_logs() -> Iterator[list[str]]:
    """Keep what this thread's libraries log from the program's handlers, and yield the warnings among it."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES_THAT_LOG_URLS:
            logging.getLogger(name).addFilter(_withhold)
    warnings: list[str] = []
    token = _withheld.set(warnings)
    try:
        yield warnings
    finally:
        _withheld.reset(token)


def _withhold(record: logging.LogRecord) -> bool:
    if (warnings := _withheld.get()) is not None and record.levelno >= logging.WARNING:
        warnings.append(record.getMessage())
    return warnings is None
