"""Announce each commit of a git repository to a webhook, once, however often this is run or killed.

    python examples/announce_commits.py REPO --webhook URL [--receiver-deduplicates]

Killed in the middle of a request, it cannot know whether that one arrived. By default it does not send it again, and
`decklog status` lists it for a person. If the receiver drops requests whose Idempotency-Key it has seen in the last
day, say so with --receiver-deduplicates: the doubtful request is then sent again, and every commit arrives.
"""

import argparse
import hashlib
import json
import subprocess
import sys
from collections import Counter
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

import decklog

FIELDS = {"commit": "%H", "author": "%an", "date": "%aI", "subject": "%s"}


class NotDelivered(Exception):
    """The receiver certainly did not take the announcement, so it is safe to send again."""


def read_commits(repo: str) -> list[dict[str, str]]:
    """The history of HEAD, oldest first."""
    layout = "--format=" + "%x00".join(FIELDS.values())
    options = ["-z", "--reverse", "--encoding=UTF-8", "--no-show-signature", "--ignore-missing", layout]
    log = subprocess.run(["git", "-C", repo, "log", *options, "HEAD", "--"], capture_output=True)
    if log.returncode != 0:
        sys.exit(f"Cannot read the commits of {repo}: {log.stderr.decode(errors='replace').strip()}")
    cells = log.stdout.decode(errors="replace").split("\0")[:-1]
    return [dict(zip(FIELDS, cells[at : at + len(FIELDS)], strict=True)) for at in range(0, len(cells), len(FIELDS))]


def post(webhook: str, idempotency_key: str | None = None, **commit: str) -> int:
    url = urlsplit(webhook)
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    headers = {"Content-Type": "application/json", "Idempotency-Key": idempotency_key or commit["commit"]}
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    with closing(connect(url.netloc, timeout=30)) as receiver:
        # Connecting is a step of its own, since only a failure here proves that nothing was sent.
        try:
            receiver.connect()
        except OSError as error:
            raise NotDelivered(f"cannot connect: {error}") from error
        receiver.request("POST", target, json.dumps(commit).encode(), headers)
        status = receiver.getresponse().status
    if 400 <= status < 500:
        raise NotDelivered(f"refused with HTTP {status}")
    if status >= 300:
        raise HTTPException(f"HTTP {status}, which does not say whether it arrived")
    return status


def announce(store: decklog.Store, commits: list[dict[str, str]], webhook: str, deduplicates: bool) -> Counter[str]:
    # One subject for each webhook, named by a hash because such a URL is often a secret.
    scope = store.agent("announcer").subject(f"webhook-{hashlib.sha256(webhook.encode()).hexdigest()[:12]}")
    tally: Counter[str] = Counter()
    for commit in commits:
        try:
            scope.effect(
                f"announce:{commit['commit']}",
                partial(post, webhook),
                args=commit,
                may_vary=["author", "date", "subject"],  # Another version of git may spell them differently.
                recover=decklog.Token("idempotency_key", ttl=86400) if deduplicates else None,
                safe_errors=(NotDelivered,),
            )
            tally["announced"] += 1
        except decklog.NeedsReview:
            tally["in doubt"] += 1
        except (NotDelivered, HTTPException, OSError) as error:
            sys.exit(f"Stopped at commit {commit['commit'][:12]}: {error}. Run this again to go on.")
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repo", metavar="REPO")
    parser.add_argument("--webhook", required=True, metavar="URL")
    parser.add_argument("--receiver-deduplicates", action="store_true", help="the receiver honours Idempotency-Key")
    parser.add_argument("--store", metavar="URL", help="default: $DECKLOG_URL, else your own store")
    options = parser.parse_args()
    if not is_usable(options.webhook):
        parser.error("--webhook must be an http:// or https:// URL, in ASCII, with no user name")

    commits = read_commits(options.repo)
    try:
        with decklog.open(options.store) as store:
            tally = announce(store, commits, options.webhook, options.receiver_deduplicates)
    except decklog.DecklogError as error:
        sys.exit(str(error))
    print(f"{tally['announced']} of {len(commits)} commits are announced.")
    if tally["in doubt"]:
        print(f"{tally['in doubt']} may or may not have arrived. To settle them, see: decklog status")


def is_usable(webhook: str) -> bool:
    """Checked first, since a URL that fails inside the effect would leave a commit in doubt for nothing."""
    try:
        url = urlsplit(webhook)
        has_address = bool(url.hostname) and url.port != 0 and url.username is None
    except ValueError:
        return False
    return has_address and url.scheme in ("http", "https") and all("!" <= character <= "~" for character in webhook)


if __name__ == "__main__":
    main()
