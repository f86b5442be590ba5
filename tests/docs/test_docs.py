"""Every example in the README and the docs runs as written."""

import re
import sys
from pathlib import Path

import pytest

from support import pages

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The tutorials are followed with a new installation, in tests/release/test_wheel.py.
PAGES_WITH_EXAMPLES = [
    page for page in PAGES if page.parent.name != "tutorials" and any(block.runs_here for block in pages.blocks(page))
]
NOT_CODE = {"text", "json", "toml", "yaml", "ini", "dockerfile", "mermaid"}


@pytest.fixture
def run_page(children, sqlite_url, tmp_path):
    def run(page):
        return children.start(
            sys.executable, "-m", "support.pages", page, cwd=tmp_path, env={"DECKLOG_URL": sqlite_url}
        )

    return run


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run_as_written(page, run_page):
    ended = run_page(page).wait(timeout=180)

    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_goes_unrun(page):
    for block in pages.blocks(page):
        place = f"{page.name}:{block.line}"
        assert block.language in pages.RUNNABLE | NOT_CODE, f"{place}: mark code as python or sh, and output as text"
        assert block.run_by is None or (ROOT / block.run_by).is_file(), f"{place}: there is no file {block.run_by}"


@pytest.mark.parametrize(("language", "broken"), [("python", "1 / 0"), ("sh", "false\ntrue")])
def test_a_page_runs_in_order_up_to_a_broken_example(language, broken, run_page, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nname = 'greeting'\n```\n"
        "<!-- run by: Makefile -->\n\n```sh\necho elsewhere\n```\n"
        "1. In a list:\n   ```sh\n   echo hello > greeting\n   ```\n"
        "```text\noutput\n```\n"
        "```python\nprint(open(name).read())\n```\n"
        f"```{language}\n{broken}\n```\n"
        "```sh\necho too far\n```\n"
    )

    ended = run_page(page).wait()

    assert (ended.returncode, ended.stdout.strip()) == (1, "hello")
    assert page.name in ended.stderr


@pytest.mark.parametrize(
    ("shown", "is_true"),
    [
        ("store: none\nfirst\nsecond line", True),
        ("store:   none\n\n...\nsec... line\n...", True),
        ("store: none\nfirst", False),
        ("store: ... line", False),
        ("...\nsecond\n...", False),
    ],
)
def test_a_tutorial_is_followed_in_an_empty_folder_and_its_output_is_checked(shown, is_true, run_page, tmp_path):
    page = tmp_path / "tutorials" / "page.md"
    page.parent.mkdir()
    page.write_text(
        "```sh\nls -A\nmkdir desk\ncd desk\nexport WORD=first\n```\n"
        "<!-- output -->\n```text\n```\n"
        "<!-- save as: desk.py -->\n```python\nimport os\nprint(os.environ['WORD'])\n```\n"
        "<!-- append to: desk.py -->\n```python\nprint('second line')\n```\n"
        "```sh\necho store: ${DECKLOG_URL:-none} >&2\npython ../desk/desk.py\n```\n"
        f"<!-- output -->\n```text\n{shown}\n```\n"
    )

    ended = run_page(page).wait()

    assert (ended.returncode == 0, "the page shows" in ended.stderr) == (is_true, not is_true), ended.stderr


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *PAGES[1:]], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
