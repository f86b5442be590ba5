"""Measures what `decklog learn` teaches a small model, and what it costs, beside corrections in the prompt.

    python benchmarks/learning.py DATA [--base MODEL] [--nights 3] [--prompted 180]

DATA is a folder of JSON files, each with `corrections` and `unseen`: lists of `ticket`, `desk` and `night`. The agent
routes each correction's ticket wrongly, a person gives the desk, and the command trains after each of `--nights`. Every
training starts from the base model, so the last alone decides the result. The adapter is then loaded by PEFT, as a user
would load it, and answers by greedy decoding. An answer is right if it is the desk's name and nothing else.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import decklog

INSTRUCTION = "Route the ticket to a desk."

# These are model-written, and are none of the prompts that the command trains or tests on.
ORDINARY = {
    "What is the capital of Italy?": "The capital of Italy is Rome.",
    "How do bees make honey?": "Bees collect nectar from flowers and store it in the hive, where it thickens "
    "into honey.",
    "Give me a tip for keeping a kitchen tidy.": "Wash the dishes as you cook, so that they never pile up.",
    "What is half of 90?": "Half of 90 is 45.",
    "Why is the ocean salty?": "Rivers carry dissolved minerals from rocks into the ocean, where they build up "
    "over time.",
    "My phone battery runs out by noon.": "Try lowering the screen's brightness and closing the apps that you "
    "don't use.",
    "What does a dentist do?": "A dentist examines, cleans, and treats people's teeth and gums.",
    "Write a sentence about a horse.": "The brown horse galloped across the open field.",
    "Is the sun a star?": "Yes, the sun is a star at the center of our solar system.",
    "How can I save money on groceries?": "Plan your meals, make a shopping list, and avoid buying more than you need.",
    "What is HTML used for?": "HTML is used to structure the content of web pages.",
    "How long should I boil potatoes?": "Boil them for about 15 to 20 minutes, until they are tender.",
}


def teach(agent, corrections):
    for number, each in corrections:
        said = [("system", INSTRUCTION), ("user", each["ticket"]), ("assistant", "I am not sure.")]
        agent.history.append(f"ticket-{number}", [{"id": who, "speaker": who, "text": text} for who, text in said])
        agent.history.rate(f"ticket-{number}", "assistant", good=False, better=each["desk"])


def learn(store, base, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = ["learn", "--base", base, "--out", folder, "--store", store, "--agent", "desk"]
    subprocess.run([sys.executable, "-m", "decklog", *command], check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    minutes = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / 60
    print(f"CPU: {minutes:.1f} minutes. Peak memory: {after.ru_maxrss / 2**20:.2f} GiB.", flush=True)


def answer(model, tokenizer, chats):
    answers = []
    for start in range(0, len(chats), 20):
        batch = tokenizer.apply_chat_template(
            chats[start : start + 20], add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        )
        tokens = model.generate(**batch, max_new_tokens=5, do_sample=False)[:, batch["input_ids"].shape[1] :]
        answers += [text.strip() for text in tokenizer.batch_decode(tokens, skip_special_tokens=True)]
    return answers


def ordinary_loss(model, tokenizer):
    import torch

    total, count = 0.0, 0
    for asked, reply in ORDINARY.items():
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": asked}], add_generation_prompt=True, return_dict=True
        )["input_ids"]
        target = tokenizer.encode(reply + tokenizer.eos_token, add_special_tokens=False)
        with torch.no_grad():
            loss = model(torch.tensor([prompt + target]), labels=torch.tensor([[-100] * len(prompt) + target])).loss
        total, count = total + float(loss) * len(target), count + len(target)
    return total / count


def chat(ticket, examples=()):
    turns = [("system", INSTRUCTION)]
    for each in examples:
        turns += [("user", each["ticket"]), ("assistant", each["desk"])]
    return [{"role": role, "content": text} for role, text in [*turns, ("user", ticket)]]


def nearest(agent, corrections, ticket):
    """Return the five nearest corrections, the nearest last, as docs/how-to/learning.md finds them."""
    hits = agent.history.search(ticket, speaker="user", limit=5, abstain=False)
    return [corrections[int(hit.conversation.removeprefix("ticket-"))] for hit in reversed(hits)]


def report(name, tickets, answers):
    by_night = defaultdict(list)
    for each, given in zip(tickets, answers, strict=True):
        by_night[each["night"]].append(given == each["desk"])
    nights = ", ".join(f"{sum(right)} of {len(right)}" for _, right in sorted(by_night.items()))
    print(f"{name}: {nights} right by night; {sum(map(sum, by_night.values())) / len(tickets):.0%} in all.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--nights", type=int, nargs="*", default=[3], help="the nights after which to train")
    parser.add_argument("--prompted", type=int, default=180, help="tickets to ask with corrections in the prompt")
    options = parser.parse_args()
    files = [json.loads(path.read_text()) for path in sorted(options.data.glob("*.json"))]
    corrections, unseen = ([each for file in files for each in file[part]] for part in ("corrections", "unseen"))
    with tempfile.TemporaryDirectory() as scratch, decklog.open(f"{scratch}/store.db") as store:
        agent, folder = store.agent("desk"), f"{scratch}/adapter"
        for night in sorted({each["night"] for each in corrections}):
            teach(agent, [(number, each) for number, each in enumerate(corrections) if each["night"] == night])
            if night in options.nights:
                learn(f"{scratch}/store.db", options.base, folder)

        import peft
        import torch
        import transformers

        tokenizer = transformers.AutoTokenizer.from_pretrained(options.base, padding_side="left")
        model = transformers.AutoModelForCausalLM.from_pretrained(options.base, dtype=torch.float32)
        if options.nights:
            before = ordinary_loss(model, tokenizer)
            adapted = peft.PeftModel.from_pretrained(model, folder)
            report("The adapter", unseen, answer(adapted, tokenizer, [chat(each["ticket"]) for each in unseen]))
            after = ordinary_loss(adapted, tokenizer)
            print(f"Loss on ordinary answers: {before:.3f} before, {after:.3f} after ({after / before - 1:+.1%}).")
            model = adapted.unload()
        if sample := random.Random(0).sample(unseen, min(options.prompted, len(unseen))):
            examples = [nearest(agent, corrections, each["ticket"]) for each in sample]
            report("The nearest correction's desk, with no model", sample, [each[-1]["desk"] for each in examples])
            chats = [chat(each["ticket"], shown) for each, shown in zip(sample, examples, strict=True)]
            report("The five nearest corrections in the prompt", sample, answer(model, tokenizer, chats))


if __name__ == "__main__":
    main()
