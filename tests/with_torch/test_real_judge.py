"""The repetition guard's judge, with its real model, which is downloaded once."""

import decklog


def test_the_real_judge_tells_a_rewording_from_its_opposite(sqlite_url):
    judge, point = decklog.EntailmentJudge(), "Retries without jitter cause a thundering herd."
    reworded = "A thundering herd is what you get when retries have no jitter."

    assert judge(point, "Retries without jitter never cause a thundering herd.") < 0.5 < judge(point, reworded)
    for used, level in ((None, "similar"), (judge, "repeat")):
        with decklog.open(sqlite_url, judge=used) as store:
            said = store.agent(level).said
            said.record(point)
            assert said.check(reworded).level == level
