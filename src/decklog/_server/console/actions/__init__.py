"""Everything that the console can change. Each POST route is an `Action`, so that four rules hold for all of them.

1. An action applies to the thing as the person saw it, and a second click does nothing more.
2. What can cause a payment or destroy something asks first. What can be undone offers that.
3. What a person typed is kept as it is. Afterwards they are where they were, and a notice names what was done.
4. Each notice and error leads to the place that settles it.

`declaration.py` has what an action says about itself. `guard.py` holds rule 1, and `../forms.py` the way of a request.
"""

from decklog._server.console.actions import (
    claims,
    corrections,
    effects,
    erasures,
    limits,
    memories,
    ratings,
    runs,
    schedules,
)

# Importing a module declares its actions.
__all__ = ["claims", "corrections", "effects", "erasures", "limits", "memories", "ratings", "runs", "schedules"]
