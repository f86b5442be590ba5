"""A question about a whole day gives that day's messages, however it is put."""

from datetime import UTC, datetime, timedelta

import pytest

import decklog


@pytest.fixture
def history(sqlite_url, clock, _opened_at_once):
    with decklog.open(sqlite_url, clock=clock) as store:
        history, today = store.agent("assistant").history, datetime.fromtimestamp(clock.now, UTC)
        for days_ago, text in enumerate(["Book the dentist", "The parcel is late", "Plant the tulips"]):
            history.append("chat", [{"speaker": "user", "text": text, "at": today - timedelta(days_ago)}])
        yield history


@pytest.mark.parametrize(
    "query",
    [
        "Remind me what we talked about yesterday",
        "Summarize yesterday's conversation",
        "Recap yesterday",
        "What topics did we cover yesterday?",
    ],
)
def test_a_recap_of_a_day_gives_its_messages(history, query):
    assert [hit.text for hit in history.search(query)] == ["The parcel is late"]


def test_the_day_may_be_given_as_a_filter(history, clock):
    day = str(datetime.fromtimestamp(clock.now, UTC).date() - timedelta(1))
    assert [hit.text for hit in history.search("What did we talk about?", since=day, until=day)] == [
        "The parcel is late"
    ]
    assert history.search("What did we say about volcanoes?", since=day, until=day) == []
