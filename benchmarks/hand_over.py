"""The hand-over among 50,000 files, beside a bare interpreter and `git status`, and what prompts bring from memory.

Run: python -m benchmarks.hand_over
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.adapters import measure
from benchmarks.startup import Cost

import decklog

FILES, CHANGED, ROUNDS = 50_000, 1000, 5

# These are model-labelled, and were written after the hook's constants were chosen. Each memory has a prompt that it
# bears on.
MEMORIES = {
    "Invoices are rendered to PDF by the Typst worker": "Why does rendering an invoice take ten seconds?",
    "The staging database is restored from production every Sunday": "My rows vanished from the staging database",
    "Feature flags live in flags.yaml and need a restart": "Add a feature flag for the new checkout page",
    "The Stripe webhook must answer within five seconds": "Handle disputes in the Stripe webhook handler",
    "Prices are stored as integer cents, never as floats": "Add a discount column next to the price in orders",
    "CI caches node_modules by the hash of the lock file": "CI keeps reinstalling node_modules, find out why",
    "The search index is rebuilt by a nightly cron job": "New products are missing from search until tomorrow",
    "Mira owns the authentication service": "Who should review my change to authentication?",
    "The flaky test in test_cart is caused by the clock at midnight": "test_cart failed again, is it flaky?",
    "Translations are pulled from Crowdin before each release": "Update the German translations",
    "Thumbnails are resized by a Lambda function": "Product pictures look blurry on phones",
    "Redis evicts sessions after thirty minutes": "Users complain that they get logged out",
    "Migrations must be backwards compatible for one release": "Write a migration that drops the legacy column",
    "The mobile app still calls version 1 of the API": "Can we delete the version 1 API routes?",
    "Logs older than two weeks are only in the S3 archive": "Find last month's logs of the importer",
    "Emails are sent through Postmark, in a background queue": "Send an email when an order ships",
}
UNRELATED = (
    "Thanks, that works|Commit this and push|Fix the failing test|Rename the variable to total|Yes, go ahead|"
    "Explain what this function does|Make the button blue|Write a README section on installing|Undo the last change|"
    "Refactor the cart into smaller functions|Add type hints to utils.py|Why is the linter unhappy about line five?|"
    "Sort the imports in every file|Store the result in a local variable before returning it|Bump the version|"
    "The header overlaps the menu on narrow screens|Use a hash map instead of the nested loop|What time is it?|"
    "Split this into two commits and write a proper message for each|Add a timeout of five seconds to the fetch call"
).split("|")


def git(folder: Path, *words: str, given: bytes = b"") -> None:
    subprocess.run(["git", "-C", str(folder), *words], input=given, check=True, capture_output=True)


def commit(branch: str, numbers: range, parent: str = "") -> str:
    """Write a commit for `git fast-import`, which is far quicker than adding files."""
    files = (f"M 644 inline src/{n % 500}/{n}.py\ndata <<END\n# {branch} {n}\nEND\n" for n in numbers)
    return (
        f"commit refs/heads/{branch}\ncommitter Ana <ana@example.com> 0 +0000\ndata 4\nWork\n{parent}{''.join(files)}"
    )


def report_time(folder: Path) -> None:
    (root := folder / "large").mkdir()
    git(root, "init")
    history = commit("old", range(FILES)) + commit("new", range(CHANGED), "from refs/heads/old\n")
    git(root, "fast-import", given=history.encode())
    hook = [sys.executable, "-P", "-m", "decklog", "hook", "--store", str(folder / "large.db")]
    with decklog.open(hook[-1], embedder=None) as store:
        for text in MEMORIES:
            store.agent("default").memory.remember(text)
    costs: dict[str, list[Cost]] = {}
    for number in range(ROUNDS + 1):
        git(root, "checkout", "--force", "new" if number % 2 else "old")
        event = {"session_id": str(number), "cwd": str(root), "prompt": "Go on"}
        for name, command, given in (
            ("python -c pass", [sys.executable, "-c", "pass"], None),
            ("SessionStart", hook, {**event, "hook_event_name": "SessionStart"}),
            ("UserPromptSubmit", hook, {**event, "hook_event_name": "UserPromptSubmit"}),
            (
                "git status",
                [str(shutil.which("git")), "-C", str(root), "--no-optional-locks", "status", "--porcelain"],
                None,
            ),
        ):
            costs.setdefault(name, []).append(measure(command, given, folder))
    for name, rounds in costs.items():
        bare, status = (
            median(ours.cpu_ms / theirs.cpu_ms for ours, theirs in zip(rounds[1:], costs[peer][1:], strict=True))
            for peer in ("python -c pass", "git status")
        )
        cpu, wall = median(each.cpu_ms for each in rounds[1:]), median(each.ms for each in rounds[1:])
        print(
            f"{name:18}{cpu:5.0f} ms of CPU,{wall:5.0f} ms in all   over bare {bare:.1f}, over git status {status:.1f}"
        )


def report_matches(folder: Path) -> None:
    """The baseline is `recall` by words alone, cut to the same three."""
    hook = [sys.executable, "-P", "-m", "decklog", "hook", "--store", str(folder / "prompts.db")]
    with decklog.open(hook[-1], embedder=None) as store:
        memory = store.agent("default").memory
        for text in MEMORIES:
            memory.remember(text)

        def by_hook(prompt: str) -> list[str]:
            event = {"hook_event_name": "UserPromptSubmit", "session_id": prompt, "prompt": prompt, "cwd": str(folder)}
            output = subprocess.check_output(hook, input=json.dumps(event), text=True)
            return [text for text in MEMORIES if text in output]

        for name, bring in (("hook", by_hook), ("recall", lambda text: [m.text for m in memory.recall(text, limit=3)])):
            brought = {text: bring(prompt) for text, prompt in MEMORIES.items()}
            found = sum(text in texts for text, texts in brought.items())
            others, noisy = sum(map(len, brought.values())) - found, sum(bool(bring(each)) for each in UNRELATED)
            print(f"{name:8}{found} of {len(MEMORIES)} found, with {others} others; ", end="")
            print(f"{noisy} of {len(UNRELATED)} unrelated prompts brought something")


if __name__ == "__main__":
    for report in (report_matches, report_time):
        with tempfile.TemporaryDirectory() as temporary:
            report(Path(temporary))
