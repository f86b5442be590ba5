"""Lets a `Repeated` that the first release pickled be loaded. Its verdict names the module that it had then."""

import sys

from decklog._repetition import verdicts

sys.modules[f"{__name__}.verdicts"] = verdicts
