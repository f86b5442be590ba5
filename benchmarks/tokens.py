"""The brief's estimate of tokens against real tokenizers, on prose, code, JSON and other languages.

The texts are this Python's own library and help pages, the system's message catalogues, and seeded random data.
Run: python -m benchmarks.tokens
"""

import base64
import gettext
import json
import random
import re
import string
import sysconfig
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from pydoc_data.topics import topics

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from decklog._brief.token_count import estimate

MODELS = ["openai-community/gpt2", "google-bert/bert-base-uncased", "google-bert/bert-base-cased"]
PASSAGE = 1000  # In characters: about the smallest brief that is of use.
PASSAGES = 40
CATALOGUES = ["coreutils", "glib20", "gtk30", "apt", "bash"]
NAMED_LANGUAGES = ["zh_CN", "ja", "ko", "ru", "de", "fi"]
RULES = """Never refund an order before the warehouse has confirmed that the parcel came back.
Billing tickets go to the priority queue, unless the customer has already been called.
Keep replies short, and sign them with the name of the team rather than your own.
If a deployment fails twice in a row, stop and page whoever is on call.
The customer prefers to be contacted by email, and only on weekday mornings.
Invoices are due in 30 days, and the first reminder goes out a week after that.
Do not post about the same release more than once in any channel.
Ask for approval before you delete a branch that somebody else has pushed to."""
JARGON = """The patient takes apixaban and metoprolol, with furosemide for the oedema from her cardiomyopathy.
Stop the ceftriaxone if the eosinophilia or the thrombocytopenia worsens, and start meropenem.
The kubelet on that node cannot reach etcd, and containerd has leaked its cgroups since the systemd upgrade.
They found gneiss and schist with porphyroblasts of staurolite under the phyllite.
Nkechi Oyelaran and Przemyslaw Wojciechowski are meeting Thanh Nguyen in Ouagadougou."""


def passages(lines: Iterable[str]) -> list[str]:
    found = [""]
    for line in lines:
        if len(found[-1]) >= PASSAGE:
            found.append("")
        found[-1] += f"{line}\n"
    whole = found[:-1] or found
    return random.Random(0).sample(whole, min(PASSAGES, len(whole)))


def paragraphs(text: str) -> Iterator[str]:
    for paragraph in re.split(r"\n\s*\n", text):
        if len(re.findall(r"[a-z]", paragraph)) > 0.7 * len(paragraph) > 100:
            yield " ".join(paragraph.split())


def messages(language: Path) -> Iterator[str]:
    for name in CATALOGUES:
        with suppress(OSError, ValueError, IndexError), (language / "LC_MESSAGES" / f"{name}.mo").open("rb") as file:
            for key, text in gettext.GNUTranslations(file)._catalog.items():
                if key and len(text) > 30 and not re.search(r"%|--|  ", text):
                    yield " ".join(text.split())


def samples() -> dict[str, list[str]]:
    dice = random.Random(0)
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[::5]
    rows = [
        {"id": str(uuid.UUID(int=dice.getrandbits(128))), "amount": dice.randrange(10**6) / 100, "status": "open"}
        for _ in range(600)
    ]
    languages = {folder.name: list(messages(folder)) for folder in sorted(Path("/usr/share/locale").glob("*"))}
    others = [lines for name, lines in languages.items() if name not in NAMED_LANGUAGES and not name.startswith("en")]
    others = [lines for lines in others if sum(map(len, lines)) > 2 * PASSAGE]
    return {
        "English prose": passages(paragraphs("\n\n".join(topics.values()))),
        "English rules": [RULES],
        "English jargon": [JARGON],
        "Python": passages(line for path in library for line in path.read_text().splitlines()),
        "JSON": passages(map(json.dumps, rows)),
        "base64": passages(base64.b64encode(dice.randbytes(60)).decode() for _ in range(500)),
        "random words": passages(
            " ".join("".join(dice.choices(string.ascii_lowercase, k=dice.randint(2, 12))) for _ in range(12))
            for _ in range(500)
        ),
        "emoji": passages("".join(chr(dice.randint(0x1F300, 0x1F5FF)) for _ in range(50)) for _ in range(200)),
        **{name: passages(languages[name]) for name in NAMED_LANGUAGES if languages.get(name)},
        f"{len(others)} other languages": [passage for lines in others for passage in passages(lines)[:5]],
    }


def main() -> None:
    tokenizers = [Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")) for model in MODELS]
    print(f"Estimate / tokens. Overall for {', '.join(MODELS)}; then the lowest for any passage and tokenizer.")
    for name, texts in samples().items():
        ours = [estimate(text) for text in texts]
        real = [[len(each.encode(text, add_special_tokens=False)) for text in texts] for each in tokenizers]
        overall = "".join(f"{sum(ours) / sum(counts):7.2f}" for counts in real if counts)
        lowest = min((our / count for counts in real for our, count in zip(ours, counts, strict=True)), default=0)
        print(f"{name:22}{len(texts):4} passages{overall}   lowest {lowest:.2f}")


if __name__ == "__main__":
    main()
