"""The Services' DNS names. A record has no field for a mark, so the description of its network resource claims it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from ...errors import Failure
from ...kube.objects import Object
from ...text import some
from .. import dns_zones
from ..account import GROUPS, POLICIES, RESOURCES, ZONES, ids_of
from ..dns_zones import Zone
from ..groups import ALL
from ..reconciler import PENDING_ID, Reconciler
from .identity import DESCRIPTION
from .services import ListedService

_CLAIM = re.compile(r"DNS name: (\S+)")
_MADE_BY_THE_ROLE = " (netbird_expose)"


def description(dns_name: str | None) -> str:
    return f"{DESCRIPTION} DNS name: {dns_name}" if dns_name else DESCRIPTION


def claimed_by(resource: Object | None) -> str | None:
    found = _CLAIM.search((resource or {}).get("description") or "")
    return found[1] if found else None


def address_of(resource: Object) -> str:
    return str(resource["address"]).partition("/")[0]


class ServiceNames:
    """`option` is netbird_expose_zone. A zone that the role made is shared by all its runs, under any name."""

    def __init__(self, reconciler: Reconciler, option: str, warn: Callable[[str], None]) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._option = option
        self._warn = warn
        self._domain: str | None = None
        self._touched: set[str] = set()

    def of(self, listed: ListedService) -> str | None:
        if self._option and not self._domain:
            zone = dns_zones.with_domain(self._account, self._option) or self._account.find(ZONES, self._option)
            self._domain = zone["domain"].lower() if zone else dns_zones.domain_from(self._option)
        return self._domain and f"{listed.name}.{self._domain}"

    def check(self, listed: ListedService, resource: Object | None, addresses: Collection[str | None]) -> None:
        """Fail if someone else has the name for another address."""
        name = self.of(listed)
        records = self._records(self._zone(), name) if name else []
        others = [record["content"] for record in records if record["content"] not in addresses]
        if others and not (claimed_by(resource) == name and len(records) == 1):
            msg = f"{name} is taken: it points to {some(others)}."
            raise Failure("Conflict", f"{msg} Remove that record, or give each cluster its own netbird_expose_zone.")

    def put(self, listed: ListedService, address: str) -> None:
        if not (name := self.of(listed)):
            return
        zone = self._zone()
        if not zone.stored:
            wanted = {"name": f"{self._domain}{_MADE_BY_THE_ROLE}", "domain": self._domain, "enabled": True}
            zone.put(dns_zones.fields_of({**wanted, "distribution_groups": self._account.ids(GROUPS, listed.groups)}))
        kind = "A" if address == PENDING_ID else dns_zones.type_of(address)
        zone.put_record(next(iter(self._records(zone, name)), None), {"name": name, "type": kind, "content": address})
        self._touched.add(str(self._domain))
        self._warn_if_unresolvable(zone.stored or {}, name, listed)

    def remove(self, resource: Object) -> None:
        """Remove the record that the resource claims, and with its last record a zone that the role made."""
        if not (name := claimed_by(resource)):
            return
        zone = Zone(self._reconciler, dns_zones.with_domain(self._account, name.split(".", 2)[-1]))
        for record in self._records(zone, name):
            if record["content"] == address_of(resource):
                zone.remove_record(record)
        if zone.stored and _is_made_by_the_role(zone.stored):
            self._touched.add(zone.stored["domain"])
            if not zone.records:
                zone.remove()

    def distribute(self, own_resources: list[Object], is_own: Callable[[Object], bool]) -> None:
        """Give each zone that the role made to the groups that may reach one of its Services."""
        zones = [dns_zones.with_domain(self._account, domain) for domain in sorted(self._touched)]
        for zone in filter(_is_made_by_the_role, filter(None, zones)):
            resources = [*own_resources, *(obj for obj in self._account.all(RESOURCES) if not is_own(obj))]
            named = {obj["id"] for obj in resources if (claimed_by(obj) or "").split(".", 2)[-1] == zone["domain"]}
            groups = [
                group
                for policy in self._account.all(POLICIES)
                for rule in policy.get("rules") or []
                if policy["enabled"] and (rule.get("destinationResource") or {}).get("id") in named
                for group in ids_of(rule.get("sources"))
            ]
            if groups:
                Zone(self._reconciler, zone).put(dns_zones.fields_of({**zone, "distribution_groups": groups}))

    def _zone(self) -> Zone:
        return Zone(self._reconciler, dns_zones.with_domain(self._account, str(self._domain)))

    def _records(self, zone: Zone, name: str) -> list[Object]:
        return [record for record in zone.records if record["name"] == name]

    def _warn_if_unresolvable(self, zone: Object, name: str, listed: ListedService) -> None:
        served = ids_of(zone.get("distribution_groups"))
        missing = [group for group in self._account.ids(GROUPS, listed.groups) if group not in served]
        if not zone["enabled"]:
            self._warn(f"Nobody can resolve the names in the DNS zone {zone['name']}, as it is disabled.")
        elif missing and not _is_made_by_the_role(zone) and ALL not in self._account.names(GROUPS, served):
            groups = some(self._account.names(GROUPS, missing))
            self._warn(
                f"For {groups} to resolve {name}, add them to the distribution_groups of the zone {zone['name']}."
            )


def _is_made_by_the_role(zone: Object) -> bool:
    return bool(zone["name"] == zone["domain"] + _MADE_BY_THE_ROLE)
