"""Masks secrets by their shape. Every pattern takes linear time, since a prompt can be a megabyte of anything.

It misses a password in a sentence or in XML, `mysql -p…`, and a value of letters alone.
"""

import re

MASK = "[masked]"

_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"  # In pasted JSON, a line begins after a backslash and a letter.
_HAS_DIGIT = r"(?=[\w-]{0,200}\d)"  # This spares names such as sk-learn-compatible-estimators.
_ISSUED = (
    rf"(?:sk|xai|gsk|pplx)[-_]{_HAS_DIGIT}[\w-]{{20,}}",  # Anthropic, OpenAI and other hosts of models
    r"sk-(?:ant|proj)-[\w-]{16,}",
    r"[sr]k_(?:live|test)_\w{10,}|whsec_[\w+/=]{16,}",  # Stripe
    r"gh[pousr]_\w{20,}|github_pat_\w{20,}|gl(?:pat|rt|dt|ptt)-[\w-]{16,}(?:\.[\w-]+)*",
    r"(?:xox[a-z]|xapp)-[\w-]{10,}",  # Slack
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:npm|hf|shpat|dop_v1|dckr_pat|lin_api)_[A-Za-z0-9]{25,}|pypi-Ag[\w-]{30,}|hvs\.[\w-]{20,}",
    r"decklog_[0-9a-f]{64}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",  # A JSON web token
)
_SHORTEST_ISSUED = 15
_SECRET_NAME = r"(?:password|passwd|passphrase|secret|token|(?:api|access|secret|private|account)[_-]?key)"
# In capitals, as in an environment, more names are secret: DB_PASS, STRIPE_KEY, SECRET_KEY_BASE.
_SECRET_VARIABLE = (
    r"\b(?:[A-Z0-9]{1,30}_){0,5}(?:PASSWORD|PASSWD|SECRET|TOKEN|(?<=_)(?:PASS|PWD|KEY))(?:_KEY)?(?:_BASE)?"
    r"(?<!PUBLIC_KEY)(?<!PRIMARY_KEY)"
)
_NO_PLACEHOLDER = r"(?!\$[({]|(?-i:\$[A-Z][A-Z0-9_]{0,60})\b|<|\{[\w{ .]{1,60}\}|\*{3}|\[masked\])"
_PRIVATE = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"

# Each pattern is tried only on a text with one of its signs, since compiling them all would slow every event. What its
# first group matches is kept.
_PATTERNS = (
    # A key whose end is missing goes on for as long as its lines look like one.
    (
        ("private key",),
        rf"()-----BEGIN {_PRIVATE}(?:(?>(?:[^-]++|(?!-----)-)*)-----END {_PRIVATE}"
        r"|(?>(?:(?>(?:\s|\\[nr])*)[\w+/=]{16,}+)*))",
    ),
    # A password that was not escaped may have a slash or an @ in it. A long user's name with no password is a token.
    (("://",), rf"(://[^\s:/@]*+:)(?!\d++[/?]){_NO_PLACEHOLDER}(?:(?!://|/@)[^\s\"`<>])+(?=@)"),
    (("://",), r"(://)[\w-]{20,}+(?=@)"),
    (("hooks.slack.com", "/api/webhooks/"), r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]{20,}"),
    (("authorization",), r"(?i)(authorization[\"']?\s{0,9}[:=]\s{0,9}[\"']?(?:bearer|basic|token) +)[\w.~+/=-]{8,}"),
    (("bearer ",), r"(?i)(\bbearer +)(?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{16,}"),
    (("?",), rf"(?i)([?&](?:[\w-]{{0,30}}(?:{_SECRET_NAME}|signature)|sig|pwd)=){_NO_PLACEHOLDER}[^\s&#\"'`)]+"),
    (("cookie:",), r"(?im)(\b(?:set-)?cookie: +)[\w.-]{1,100}=[^\n\"'`]{8,}"),
    (("--",), rf"(?i)(--(?:[a-z]{{1,20}}-)?{_SECRET_NAME}[ =][\"']?){_NO_PLACEHOLDER}(?=\S{{0,200}}\d)[^\s\"'`]{{6,}}"),
    (("curl",), rf"((?<!\S)(?:-u|--user) +[\"']?[^\s:]{{1,100}}:){_NO_PLACEHOLDER}(?!\d+\s)[^\s\"'`]+"),
    (
        ("password", "passphrase"),
        rf"(?i)(pass(?:word|phrase)[\"']?\]? ?[:=] ?[\"']){_NO_PLACEHOLDER}[^\n\"']{{8,200}}+(?=[\"'])",
    ),
    (
        ("pass", "secret", "token", "key", "pwd"),
        rf"({_SECRET_VARIABLE}=[\"']?){_NO_PLACEHOLDER}(?![/~.])(?=[^\s\"']{{0,200}}\d)[^\s\"'`]{{8,}}+",
    ),
    # In `NAME=value` and `name: "value"`, a digit or quotes tell a secret from code such as `token = next_token`.
    (
        ("pass", "secret", "token", "key"),
        rf"(?i)({_SECRET_NAME}[\"']?\]?(?:: str)?[ \t]{{0,9}}[:=](?:\*\*)?[ \t]{{0,9}}[\"']?){_NO_PLACEHOLDER}"
        r"(?:(?<=[\"'])[^\s\"']{8,200}+(?=[\"'])|(?=[^\s\"']{0,200}\d)[^\s\"'`,;&()\[\]]{8,}+(?![(\[]))",
    ),
)


def mask(text: str) -> str:
    folded = text.lower()
    for signs, pattern in _PATTERNS:
        if any(sign in folded for sign in signs):
            text = re.sub(pattern, rf"\g<1>{MASK}", text)
    if any(len(word) >= _SHORTEST_ISSUED for word in text.split()):
        text = re.sub(rf"{_START}(?:{'|'.join(_ISSUED)})", MASK, text)
    return text
