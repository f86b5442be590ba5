import random

import pytest
from hypothesis import given, strategies as st

import decklog

TOPICS = "budget deadline mortgage garden laptop holiday insurance recipe marathon piano visa tenant".split()
NAMES = [("user", "assistant"), ("User", "ASSISTANT"), ("Human", "AI"), ("Priya", "Jarvis")]
LINE = "Keep the garden budget apart from the holiday insurance."


def reply(seed, extra=""):
    """Like an assistant's reply, it goes over every topic at length."""
    chance = random.Random(seed)
    words = [f"filler{number}" for number in range(200)]
    sentences = [f"Your {topic} needs {' '.join(chance.sample(words, 14))}." for topic in TOPICS * 2]
    chance.shuffle(sentences)
    return " ".join([*sentences[:12], extra, *sentences[12:]])


def chat(user="user", assistant="assistant"):
    for number, topic in enumerate(TOPICS):
        yield {"id": topic, "speaker": user, "text": f"My {topic} is settled at {number + 40} now."}
        yield {"id": f"re {topic}", "speaker": assistant, "text": reply(number, LINE * (topic == "piano"))}


def ids(hits):
    return [hit.id for hit in hits]


@pytest.fixture
def history(sqlite_url, _opened_at_once):
    with decklog.open(sqlite_url) as store:
        yield store.agent("support").history


@pytest.mark.parametrize("names", NAMES)
def test_the_users_words_are_not_crowded_out_by_the_replies_that_go_over_them(scope, names):
    scope.history.append("chat", chat(*names))

    found = ids(scope.history.search("What about my mortgage, laptop, visa and marathon?", limit=6))

    assert {"mortgage", "laptop", "visa", "marathon"} <= set(found)


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("query", [LINE, f'You said "{LINE}" Why?', "holiday insurance and garden budget"])
def test_a_line_of_the_assistants_is_found_among_replies_that_all_have_its_words(history, names, query):
    history.append("chat", chat(*names))

    hit = history.search(query)[0]

    assert hit.id == "re piano"
    assert LINE in hit.passage


def test_asking_what_the_assistant_said_ends_the_lean_to_the_user(history):
    history.append("chat", chat())

    def replies(query):
        return sum(hit.speaker == "assistant" for hit in history.search(query, limit=5))

    topics = "the mortgage, laptop, visa and marathon"
    assert replies(f"What did you suggest for {topics}?") > replies(f"Can you suggest something for {topics}?")


def test_a_reply_that_barely_matches_comes_before_messages_that_do_not(history):
    history.append("chat", chat())

    assert {hit.speaker for hit in history.search("filler7", abstain=False, speaker="assistant")} == {"assistant"}
    assert all(hit.score > 0 for hit in history.search("filler7", limit=99))


def test_a_prompt_is_found_through_any_of_its_replies(history):
    history.append("chat", chat())
    talk = [("user", "What is that thing in the sky?"), ("assistant", reply(1)), ("assistant", reply(2, "A zeppelin."))]
    history.append("sky", [{"id": str(n), "speaker": who, "text": text} for n, (who, text) in enumerate(talk)])

    assert ids(history.search("zeppelin", abstain=False, limit=2)) == ["2", "0"]


@pytest.mark.parametrize("names", [("Ana", "Bo"), ("assistant", "user")])
def test_a_short_answer_is_found_through_its_question_beside_a_chat_with_an_assistant(history, names):
    history.append("chat", chat())
    talk = [
        (0, "Hello"),
        (1, "Good morning"),
        (0, "Which warehouse ships to Oslo?"),
        (0, "Sorry"),
        (1, "The one in Malmö."),
    ]
    history.append("call", [{"id": text, "speaker": names[who], "text": text} for who, text in talk])

    assert "The one in Malmö." in ids(history.search("Which warehouse ships to Oslo?", abstain=False, limit=2))


def test_a_short_answer_is_found_through_the_assistants_question(history):
    history.append("chat", chat())
    talk = [("user", "Help me"), ("assistant", f"{reply(1)} Which warehouse ships to Oslo?"), ("user", "Malmö.")]
    history.append("call", [{"speaker": who, "text": text} for who, text in talk])

    assert "Malmö." in [hit.text for hit in history.search("Which warehouse ships to Oslo?", limit=3)]


def test_a_long_message_does_not_win_by_its_many_chunks(sqlite_url):
    def embed(texts):
        """Every chunk is as close to the query as chance has it, and the short message is a little closer than most."""

        def vector(text):
            chance = random.Random(text)
            cosine = {"Query": 1, "Short": 0.4}.get(text, chance.uniform(0, 0.45) if "iller" in text else 0)
            rest = [chance.gauss(0, 1) for _ in range(200)]
            return [cosine, *(each * ((1 - cosine**2) / sum(x * x for x in rest)) ** 0.5 for each in rest)]

        return [vector(text) for text in texts]

    with decklog.open(sqlite_url, embedder=embed) as store:
        history = store.agent("support").history
        history.append("short", [{"speaker": "ana", "text": "Short"}])
        history.append("long", [{"speaker": "ana", "text": " ".join(map(reply, range(5)))}])

        assert [hit.conversation for hit in history.search("Query", abstain=False)] == ["short", "long"]


def test_a_store_that_followed_each_turn_ranks_as_a_new_one_does(sqlite_url):
    turns = st.tuples(st.sampled_from("abc"), st.sampled_from(["user", "assistant", "Bo"]), st.integers(0, 9))
    with decklog.open(sqlite_url) as store:
        names = map(str, range(10**6))

        @given(st.lists(st.tuples(st.booleans(), turns), min_size=1, max_size=8))
        def check(said):
            agent = store.agent(name := next(names))
            for shared, (conversation, speaker, kind) in said:
                text = reply(kind, LINE * (kind % 2)) if kind > 4 else " ".join(TOPICS[:kind])
                (agent if shared else agent.subject("s")).history.append(
                    conversation, [{"speaker": speaker, "text": text}]
                )
                hits = agent.subject("s").history.search(LINE, abstain=False)
            with decklog.open(sqlite_url) as new:
                assert new.agent(name).subject("s").history.search(LINE, abstain=False) == hits
            assert all(LINE in hit.passage for hit in hits if LINE in hit.text)

        check()
