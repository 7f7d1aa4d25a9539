"""The workers that can serve a table: the service's own for stored shards, and each site for the rows that it holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from tallytree_core.table.table import Site
from tallytree_schemas.errors import SiteMissing
from tallytree_workers.cluster.dispatcher import Dispatcher
from tallytree_workers.cluster.messages import RELEASE, Heartbeat


class Crew:
    def __init__(self, dispatcher: Dispatcher, sites: Iterable[Site]) -> None:
        self._dispatcher = dispatcher
        self._sites = {site.name: site for site in sites}

    def members(self) -> list[Heartbeat]:
        return list(filter(self._belongs, self._dispatcher.workers.values()))

    def suited(self, site: Site | None) -> Callable[[Heartbeat], bool]:
        """The test of whether a worker may run a task on this site's rows, or on none."""
        return (lambda worker: worker.serves(site)) if site else self._belongs

    def hindrance(self) -> str | None:
        """Why tasks cannot run at present. A site that is truly gone is not waited for: that raises SiteMissing."""
        dispatcher = self._dispatcher
        steady = dispatcher.steady
        if dispatcher.trouble:
            return dispatcher.trouble
        workers = dispatcher.workers.values()
        namesakes: defaultdict[str | None, list[Heartbeat]] = defaultdict(list)
        for worker in workers if self._sites else ():
            namesakes[worker.site].append(worker)
        datasets = {site.dataset for site in self._sites.values()}
        for release, site in ((other.release, site) for other in dispatcher.strangers for site in other.sites):
            if site.dataset in datasets and not any(site.dataset in w.sources for w in namesakes[site.name]):
                raise _missing(site, f"runs release {release}, and the service {RELEASE}. Give both the same one.")
        for site in self._sites.values():
            offered = {w.sources[site.dataset] for w in namesakes[site.name] if site.dataset in w.sources}
            if offered - {site.fingerprint}:
                raise _missing(site, "has changed its files, or two workers use its name. See the list of workers.")
            if not offered and steady:
                raise _missing(site, "is not running. Start it, or delete the dataset to forget the site.")
            if not offered:
                return f"Site {site.name!r} has yet to report."
        if any(map(self._belongs, workers)):
            return None
        reason = "No worker is alive. Start one with `tallytree worker`."
        if dispatcher.strangers:
            reason += f" Those on this Redis do not read this service's store, or do not run release {RELEASE}."
        return reason

    def _belongs(self, worker: Heartbeat) -> bool:
        site = self._sites.get(worker.site or "")
        return worker.serves(site) if site else worker.service == self._dispatcher.id


def _missing(site: Site, what: str) -> SiteMissing:
    return SiteMissing(f"Site {site.name!r} of dataset {site.dataset!r} {what}", site=site.name)
