"""Words that say little about what a text is about."""

_GRAMMAR = """
    a an the this that these those some any each every all both either neither such other another
    i me my mine myself we our ours ourselves you your yours yourself he him his himself she her hers herself
    it its itself they them their theirs themselves
    what which who whom whose when where why how
    am is are was were be been being do does did doing have has had having would should could shall might must
    isn aren wasn weren doesn didn hasn haven hadn wouldn shouldn couldn
    and or but nor if then than so as because while until though although whether
    of to in on at by for with from into onto about over under between through during before after up down out off
    not no there here also too very just
"""

STOP_WORDS = frozenset(_GRAMMAR.split())
"""Neither indexed nor searched for."""

EVERYDAY = """
    can cannot will may us don won never always often again still only now today please yes ok
    one more most much many new old good great best first last next same own
    get got give go going went come make made take put use want need know think say said tell see look let
    thing something anything way time day lot really well
    и в во на с со к по о об от до из за у для не но а что как это то он она они мы вы я
    el la los las un una y en de del que por para con es le les des du et est une dans pour sur
    der die das den dem ein eine und ist im mit von zu fur nicht
    我们 你们 他们 这个 那个 什么 一个 没有 可以 今天 です ます した して ない
"""
"""Indexed, since "May" and "US" matter, but never reason enough for a match unless the query has nothing else."""
