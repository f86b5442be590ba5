"""Freeing a claim whose holder has vanished or hangs."""

from decklog._leases import leases
from decklog._server.console.actions.declaration import Action, Form, Notice, Question, Target
from decklog._server.console.display import link
from decklog._server.console.model import claims
from decklog._server.console.model.claims import HeldClaim
from decklog._storage import Transaction, values


class Release(Action[HeldClaim]):
    path, label, tone = "claim/release", "Release the claim", "danger"

    def look(self, tx: Transaction, form: Form) -> Target[HeldClaim]:
        scope, name = form.view.address, values.check_name(form.param("name"), "claim's name")
        lease = leases.lock(tx, scope, "claim", name)
        claim, facts = claims.to_claim(lease, tx.now), [("Held by", str(lease.holder or "Nobody"))]
        if lease.renewed_at is not None:
            facts.append(("Last renewed", values.format_time(lease.renewed_at)))
        url = link("claims", scope, name=name)
        return Target(claim, scope, f"Claim {name}", claim.fingerprint, url, facts, ("claim", name))

    def question(self, form: Form, thing: HeldClaim) -> Question:
        if thing.is_abandoned:
            return Question("Release this claim?", "Its holder has vanished. First check what that left half done.")
        consequence = "Its holder still has it. Releasing does not stop that process, and lets another act beside it."
        return Question("Release this claim?", consequence)

    def perform(self, form: Form, thing: HeldClaim) -> None:
        form.view.call("claims.release", name=thing.lease.name, reason=form.reason)

    def notice(self, tx: Transaction, form: Form, before: HeldClaim) -> Notice:
        return Notice(f"Released claim {before.lease.name}. Anyone can take it.")
