"""`Store`, and `open`, which makes one."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Self

from decklog._core import Core
from decklog._effects import records as effect_records
from decklog._leases import leases
from decklog._runtime import flows
from decklog._runtime.holders import Holder
from decklog._search import model
from decklog._storage import Address, Listing, Transaction, opening, scopes, values, zones
from decklog._store.scope import Scope
from decklog._trail.alerts import Alert
from decklog._trail.notifier import Notifier
from decklog.errors import InvalidInput

if TYPE_CHECKING:
    from decklog._search.index import Corpus

_MAX_SIBLINGS = 50


class Store:
    """An open store. Threads may share it, and a forked child may go on using it.

    A run or claim that is open does not carry across a fork. A fork waits up to 30 seconds for other threads'
    transactions. A child that is forked in the middle of one all the same gets `StoreUnavailable` from that SQLite
    file.

    An exception at any moment, such as `KeyboardInterrupt`, rolls back the transaction that it interrupts unless that
    has committed. A signal handler may read, call `run.pause()` and close the store. If it has interrupted a write, the
    pause is stored once that write has ended, and any other write raises `Refused`.

    Stored values are JSON, so a tuple comes back as a list, on the first call as on a replay. Durations are seconds or
    a `timedelta`. Times come back in UTC. A `get` returns `None` for what is not there, and a listing has 1,000 items
    unless its `limit` says otherwise.
    """

    def __init__(self, core: Core) -> None:
        self._core = core

    def __repr__(self) -> str:
        return f"<Store {self._core.database.location}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def agent(self, name: str, *, reads: Iterable[str] = ()) -> Scope:
        """The agent-wide scope. Its `subject(name)` gives the scope of one customer.

        `reads` names up to 50 sibling agents whose memory and history it may also read, for the same subject or
        agent-wide. It cannot change them.
        """
        siblings = tuple(dict.fromkeys(other for other in values.check_names(reads, "reads") if other != name))
        if len(siblings) > _MAX_SIBLINGS:
            raise InvalidInput(f"`reads` names {len(siblings)} agents. Name at most {_MAX_SIBLINGS}.")
        return Scope(self._core, Address(values.check_name(name, "agent's name"), reads=siblings))

    def scopes(self) -> Listing[Scope]:
        """Every scope that holds anything, by agent and subject."""
        return Listing(Scope(self._core, address) for address in self._core.database.read(scopes.list_scopes))

    def reindex(self) -> None:
        """Build every index again for this release and this embedder. The store stays in use meanwhile.

        Use it after a change of embedder, or to repair a damaged index. Raises `Refused` if the model fails.

        An index from the first release answers at once, by the words that release knew, and each search upgrades up to
        1,024 of its entries. Until this has run, damage to such entries may go unseen, since they have no checksum.
        """
        for _ in self._core.search.reindex(self._core.database.read(scopes.list_scopes)):
            pass

    def close(self) -> None:
        """Close the connections. Closing again changes nothing."""
        self._core.close()


def open(
    url: str | os.PathLike[str] | None = None,
    *,
    actor: str | None = None,
    create: bool = True,
    embedder: model.EmbedderChoice = model.DEFAULT,
    judge: Callable[[str, str], float] | None = None,
    clock: Callable[[], float] | None = None,
    on_alert: Callable[[Alert], object] | None = None,
    zone: str | None = None,
) -> Store:
    """Open the store at a file path or a `postgresql://` URL; else at `$DECKLOG_URL`; else in the user's data folder.

    `actor` is the name in the trail, by default the user's. `embedder` is a function from a list of texts to their
    vectors, `"multilingual"`, a model's folder, or `None` for no model; by default, `$DECKLOG_MODEL` decides.
    `judge(a, b)` gives the probability that two texts make the same point. `clock` returns epoch seconds, and replaces
    the database's clock in tests. `on_alert` gets each alert at least once, starting with those that no callback has
    taken yet. `zone` names the time zone whose days a query and a bare date mean; by default `$DECKLOG_ZONE`, else UTC.

    A missing store is created, unless `create` is false. A SQLite file is readable by its owner only, and its folder
    must exist, since a missing one may be a volume that is not mounted. It needs SQLite 3.35 or later.

    If the model cannot be fetched or fails, the store still opens, and text is stored and found by its words. Messages,
    facts, beliefs and mentions are embedded as they are written. Rules and notes never wait for the model: each search
    embeds up to 256 items of a scope that lack a vector.

    A PostgreSQL URL may name any driver, as in `postgresql+psycopg://`, and have any of libpq's parameters. Those that
    tune another client's pool, such as `pgbouncer`, are ignored, `ssl` and `sslaccept` are read as `sslmode`, and
    unknown ones are refused. `schema=NAME` or `currentSchema=NAME` names a schema that exists. Without it the store is
    in the first schema of the `search_path`, and opening is refused if only a later one has a store.

    A store of a newer release is refused, and one of an older release is migrated. If that store is read-only, or an
    export or `pg_dump` keeps the migration out for 30 seconds, opening raises `StoreUnavailable` and changes nothing.
    Writers wait for a migration, and on PostgreSQL so do readers. Exports of older releases can be imported, but the
    first release refuses newer ones.

    Each process keeps a small lock file, by which others on its host can tell that it has died. These are in the folder
    `FILE-locks` for SQLite, and for PostgreSQL in `$DECKLOG_LOCK_DIR` or the user's state folder. That folder must be
    on a local disk. Old files are removed automatically.
    """
    if on_alert is not None:
        flows.check_callable(on_alert, "`on_alert`")
    if judge is not None:
        flows.check_callable(judge, "`judge`")
    chosen = model.resolve_embedder(embedder)
    if not (clock is None or callable(clock)):
        raise InvalidInput("`clock` must be a function that returns seconds since 1970, such as time.time.")
    name = _user_name() if actor is None else values.check_name(actor, "actor")
    days_in = zones.store_zone(zone)
    opened = opening.connect(url, actor=name, create=create, clock=clock)
    core = Core(opened, Notifier(opened, on_alert), chosen, judge, _holders_in_use, _corpora, days_in)
    core.notifier.deliver_pending()
    return Store(core)


def _corpora() -> "list[Corpus]":
    """Every kind of document that is indexed."""
    from decklog._history import messages
    from decklog._memory import recall
    from decklog._repetition import said

    return [recall.CORPUS, messages.CORPUS, said.CORPUS]


def _holders_in_use(tx: Transaction) -> list[Holder | None]:
    return [*leases.all_holders(tx), *effect_records.all_holders(tx)]


def _user_name() -> str:
    import getpass

    try:
        return values.excerpt(getpass.getuser())
    except (KeyError, OSError):  # Containers often run as a user who has no name.
        return "unknown"
