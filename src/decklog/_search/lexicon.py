"""Lists the words that search treats specially. For other languages, term statistics do most of the same."""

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
"""These are neither indexed nor searched for."""

EVERYDAY = """
    can cannot will may us don never always often again still only now today please yes ok
    one more most much many new old good great best first last next same own
    get got give go going went come make made take put use want need know think say said tell see look let
    thing something anything way time day lot really well like long kind type
    ask talk discuss mention happen
    и в во на с со к по о об от до из за у для не но а что как это то он она они мы вы я
    el la los las un una y en de del que por para con es le les des du et est une dans pour sur
    der die das den dem ein eine und ist im mit von zu fur nicht
    我们 你们 他们 这个 那个 什么 一个 没有 可以 今天 です ます した して ない
"""
"""These are indexed, since "May" and "US" matter, but make a match only if the query has nothing else."""

RECAP = "remind summarize summarise summary recap review topic subject cover conversation chat speak"
"""With a day, these ask for all that was said on it."""

_IRREGULAR = """
    became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring built:build came:come
    caught:catch chose:choose chosen:choose drank:drink drew:draw drawn:draw drove:drive driven:drive ate:eat
    eaten:eat felt:feel flew:fly flown:fly forgot:forget forgotten:forget found:find froze:freeze frozen:freeze
    gave:give given:give got:get gotten:get went:go gone:go grew:grow grown:grow heard:hear held:hold kept:keep
    knew:know known:know lost:lose made:make meant:mean met:meet paid:pay ran:run rode:ride said:say sang:sing
    sung:sing saw:see seen:see sent:send slept:sleep sold:sell spent:spend spoke:speak spoken:speak stole:steal
    stolen:steal swam:swim taught:teach thought:think threw:throw thrown:throw told:tell took:take taken:take
    understood:understand won:win wore:wear worn:wear wrote:write written:write children:child men:man women:woman
"""

BASE_FORMS = dict(pair.split(":") for pair in _IRREGULAR.split())
"""A stemmer misses these forms: a question asks "did we pay", and its answer says "paid"."""

TIME_WORDS = frozenset(
    "yesterday today tonight tomorrow ago last next recently week weeks weekend month months year years "
    "monday tuesday wednesday thursday friday saturday sunday".split()
)
"""A text with one of these may answer a question that begins with "when"."""

ROLES = frozenset({"user", "assistant", "system", "tool", "agent", "human", "ai", "bot", "customer"})
"""These speakers' names are ordinary words, so a query that has one need not mean the speaker."""
