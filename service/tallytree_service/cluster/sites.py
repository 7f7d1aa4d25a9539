"""Making datasets of the sites that report, and keeping them up to date.

The store holds an outline of each of a site's parts: every shared column's values and their counts, and no rows. So
the catalogue remembers the sites as it does any dataset, and one that is away is missed rather than left out.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from tallytree_core.table.manifest import Manifest
from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.table import Part, Site, Table
from tallytree_schemas.errors import Conflict, TallytreeError, UnknownDataset
from tallytree_service.cluster.asking import ask
from tallytree_service.datasets import Datasets
from tallytree_workers.cluster.dispatcher import Dispatcher
from tallytree_workers.cluster.messages import Heartbeat
from tallytree_workers.sites.reconcile import reconcile

_LOOK_SECONDS = 0.1
_RETRY_SECONDS = 2

log = logging.getLogger(__name__)


class Sites:
    def __init__(self, dispatcher: Dispatcher, datasets: Datasets) -> None:
        self._dispatcher = dispatcher
        self._datasets = datasets
        self._refusals: dict[str, str] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="tallytree-sites", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def refusals(self, worker: Heartbeat) -> list[str] | None:
        """Why some of this worker's sources are not in their datasets; None while that is still open."""
        outside = [site.dataset for site in worker.sites if site not in self._stored(site.dataset).sites]
        refusals = self._refusals.copy()
        return [refusals[name] for name in outside] if all(name in refusals for name in outside) else None

    def check_whole(self, name: str) -> None:
        """Refuse to answer for a dataset that has had to leave out a running site."""
        if refusal := self._refusals.get(name):
            raise Conflict(refusal, dataset=name)

    def _follow(self) -> None:
        considered, when = None, 0.0
        while not self._closing.wait(_LOOK_SECONDS):
            offers: defaultdict[str, set[Site]] = defaultdict(set)
            for worker in self._dispatcher.workers.values():
                for site in worker.sites:
                    offers[site.dataset].add(site)
            if self._refusals and offers == considered and time.monotonic() - when < _RETRY_SECONDS:
                continue
            considered, when = offers, time.monotonic()
            refusals = {name: self._consider(name, live) for name, live in offers.items()}
            self._refusals = {name: refusal for name, refusal in refusals.items() if refusal}

    def _consider(self, name: str, live: set[Site]) -> str | None:
        """Make the dataset anew if a site is new to it or has changed. Gives the reason if that cannot be done."""
        try:
            if not live.issubset(self._stored(name).sites):
                self._adopt(name, live)
        except BaseException as error:  # A panic in Polars is no Exception.
            ours = error if isinstance(error, TallytreeError) else None
            refusal = f"Dataset {name!r} cannot take in its sites. {ours.detail if ours else repr(error)}"
            if refusal != self._refusals.get(name):
                log.warning(refusal, exc_info=not ours)
            return refusal
        return None

    def _adopt(self, name: str, live: set[Site]) -> None:
        sites = sorted(live, key=lambda site: site.name)
        names = [site.name for site in sites]
        self._datasets.check_adoptable(name)
        if twice := [each for each in names if names.count(each) > 1]:
            raise Conflict(f"Two workers with different files are both named {twice[0]!r}. Rename one with --site.")
        if away := {site.name for site in self._stored(name).sites} - set(names):
            raise Conflict(f"Site {min(away)!r} is not running. Start it, or delete the dataset to forget the site.")
        manifests = map(Manifest.model_validate_json, ask(self._dispatcher, "manifest", sites))
        tables = {site.name: self._table(site, manifest) for site, manifest in zip(sites, manifests, strict=True)}
        specs, notes = reconcile(tables)
        if not specs:
            raise Conflict("They share no column in common.")
        self._datasets.adopt(name, Table(specs, [part for table in tables.values() for part in table.parts]), notes)

    def _table(self, site: Site, manifest: Manifest) -> Table:
        """The site's outlines: those that the store has, else fresh ones."""
        parts = [part for part in self._stored(site.dataset).parts if part.site and part.site.whole == site]
        if not parts:
            places = [site.model_copy(update={"part": number}) for number in range(len(manifest.parts))]
            outlines = ask(self._dispatcher, "outline", places)
            parts = [
                Part(Shard(ref.rows, _columns(outline)), ref.spellings, place)
                for place, ref, outline in zip(places, manifest.parts, outlines, strict=True)
            ]
        return Table(manifest.specs, parts)

    def _stored(self, name: str) -> Table:
        with suppress(UnknownDataset):
            return self._datasets.get(name).table
        return Table([], [])


def _columns(outline: bytes) -> Mapping[str, Coded]:
    tallies = {column.name: column[0].struct.unnest() for column in pl.read_ipc(outline)}
    return {
        name: Coded(tally["written"], tally["count"].to_numpy(), np.empty(0, np.uint8))
        for name, tally in tallies.items()
    }
