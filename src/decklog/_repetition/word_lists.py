"""Lists the words that the repetition guard treats specially. Other languages rely on vectors and overlap."""

COURTESY = """
    hi hello hey dear greetings morning afternoon evening welcome everyone everybody folks guys team friend friends
    thanks thank thx grateful appreciate appreciated cheers regards sincerely wishes warm warmly luck congrats
    congratulations sorry apologies kudos bye goodbye care
    great nice awesome amazing excellent fantastic wonderful lovely brilliant cool interesting insightful thoughtful
    fascinating helpful useful glad happy love enjoy enjoyed pleasure excited curious impressive
    hope hopefully help helps anyway anyhow honestly frankly personally btw fwiw imo imho fyi ps
    cents opinion thoughts chime chiming lurker hesitate
"""
"""These words greet, thank, praise or say goodbye."""

DISCOURSE = """
    post thread discussion conversation comment question answer reply response topic point article writeup write read
    share raise bring start open submit contribution contribute pull request pr patch change review feedback note
    message email reach contact touch follow hear listen chat discuss elaborate clarify explain detail
    work effort job idea perspective view experience observation suggestion reminder heads nit input
    feel free forward further else anyone someone people others overall otherwise rest sense worth quick small little
    bit few couple two add jump weigh wonder believe agree find keep try sure course actually definitely totally
    week weekend late lately recently soon finally back around along ahead away far ever even yet however
    community forum project reader fan consider consideration patience attention support assistance
"""
"""These describe the exchange itself. They are filler beside a courtesy, but alone they may be a point."""

NEGATIONS = frozenset(
    "not no never none nobody nothing neither nor nowhere cannot without hardly "
    "dont doesnt didnt isnt arent wasnt werent cant wont shouldnt wouldnt couldnt hasnt havent "
    "nicht kein keine keinen nie niemals pas jamais nunca nao non niet inte ikke degil khong tidak "
    "не нет никогда ни нельзя δεν μην לא אין لا ليس لم لن نیست نہیں नहीं मत".split()
)
UNSPACED_NEGATIONS = ("不", "没", "沒", "未", "无", "無", "ない", "ません", "않", "없", "ไม่")
IMPLIED_NEGATIONS = r"(?:avoid|lack|prevent)(?:s|ed|ing)?|missing|absent|myth|(?:fail(?:s|ed|ing)?|unable|yet) to"
"""These words deny what follows them, though less surely than "not"."""

PLAIN_DENIALS = frozenset("not no avoid avoids avoiding lack lacks lacking".split())
"""One of these may stand for another, as in "lacks tests" and "has no tests"."""

PARTICLES = frozenset("啊呀吧呢ねよ")
"""These only set the tone of a sentence."""

LIGHT = PARTICLES | frozenset(
    """
    a an the this that these those it its there which who of and am is are was were be been being has have had having
    do does did will would so very just really quite actually simply basically also too please s
    """.split()
)
"""These words can be added, dropped or exchanged with no change of the point."""

PLACES = frozenset(("at", "in", "on"))
"""One of these may stand for another."""

LINKS = PLACES | frozenset(
    "to by for with as while because then he she they we i you his her their our my your".split()
)
"""One of these may be added or dropped, but not exchanged: "paid to" is not "paid by"."""

FOREIGN_ARTICLES = frozenset(
    "der die das den dem ein eine einen el la los las un una le les une il gli uma os het een ett bir yang".split()
)
"""These show that a text without accents is not English."""

OPPOSITES = """
    increase raise rise grow gain more higher up above boost expand / decrease reduce lower fall drop shrink cut less
        fewer down below decline
    good better best great excellent improve help benefit / bad worse worst terrible awful poor worsen harm hurt damage
        harmful
    many most / few least
    full / empty
    allow permit legalize legalise approve accept grant / ban forbid prohibit block deny reject refuse outlaw
    support favor favour agree / oppose against disagree
    keep retain add include / remove delete abolish abandon exclude drop
    enable on / disable off
    start begin open / stop end close finish
    succeed success successful pass win / fail failure lose loss
    fast faster quick quicker speed / slow slower
    cheap cheaper affordable / expensive costly
    safe safer secure / dangerous risky vulnerable
    easy easier simple simpler / hard harder difficult complex
    high large big bigger larger long longer / low small smaller short shorter
    strong stronger strengthen / weak weaker weaken
    before early earlier / after late later
    true right correct / false wrong
    buy / sell
    over / under
    love like / hate dislike
    always / rarely seldom
    mandatory compulsory required / optional voluntary
    public / private
    hot warm / cold
    north northern / south southern
    east eastern / west western
    import / export
    upgrade / downgrade
    maximum / minimum
    positive / negative
    profit / loss
    online / offline
    guilty / innocent
"""
"""Each line has words of one sense, and then of its opposite. Embeddings put the two side by side."""

RELATIONS = frozenset(
    "all some any each every both either to from into for with over under before after until if because but or "
    "must might could he she his her we they you i".split()
)

OPPOSING_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non", "anti", "de", "mis")
OPPOSING_STARTS = (("en", "de"), ("over", "under"), ("in", "ex"), ("in", "out"), ("up", "down"))

MEASURES = """
    ms millisecond / second sec / minute min / hour hr / day / week / month / year
    hundred / thousand / million / billion / trillion
    first 1st / second 2nd / third 3rd / fourth 4th / fifth 5th
    kb kib / mb mib / gb gib / tb tib
    dollar usd / euro eur / pound gbp / yen jpy
    yesterday / today tonight / tomorrow
    hourly / daily nightly / weekly / monthly / yearly annually
"""
"""Each line has words that give a number its size. To put one for another is to change the number."""

_UNITS = """
    two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen
    nineteen
"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"

NUMBERS = {
    **{word: str(number) for number, word in enumerate(_UNITS.split(), 2)},
    **{word: f"{tens}0" for tens, word in enumerate(_TENS.split(), 2)},
}
"""The word "one" is left out, since it is more often a pronoun."""

MONTHS = "january february march april june july august september october november december".split()
"""May is left out, since it is more often a verb."""

CALENDAR = frozenset("monday tuesday wednesday thursday friday saturday sunday".split() + MONTHS)
