"""The DNS names of the exposed Services.

A DNS record has no field that could mark its owner. So a network resource *claims* a record, by having the record's
name in its description.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property

from ...errors import Failure, InvalidArguments
from ...kube.objects import Object
from ...text import join_some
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
    """Return the description for a network resource, which claims `dns_name` if there is one."""
    return f"{DESCRIPTION} DNS name: {dns_name}" if dns_name else DESCRIPTION


def claimed_by(resource: Object | None) -> str | None:
    """Return the DNS name that the resource's description claims, or None."""
    found = _CLAIM.search((resource or {}).get("description") or "")
    return found[1] if found else None


def address_of(resource: Object) -> str:
    """Return the resource's address without its prefix length."""
    return str(resource["address"]).partition("/")[0]


class ServiceNames:
    """The DNS records of the exposed Services, and the zones that the role made for them.

    `option` is netbird_expose_zone. All runs of the role share such a zone, whatever their netbird_expose_name.
    """

    def __init__(
        self, reconciler: Reconciler, option: str, is_own: Callable[[Object], bool], warn: Callable[[str], None]
    ) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._option = option
        self._is_own = is_own
        self._warn = warn
        self._touched: set[str] = set()

    @cached_property
    def _domain(self) -> str | None:
        if not self._option:
            return None
        if zone := dns_zones.with_domain(self._account, self._option) or self._account.find(ZONES, self._option):
            return str(zone["domain"].lower())
        try:
            return dns_zones.domain_from(self._option)
        except InvalidArguments:
            raise InvalidArguments(f"netbird_expose_zone must be like k8s.example.com, not {self._option!r}.") from None

    def dns_name(self, listed: ListedService) -> str | None:
        """Return the Service's DNS name, SERVICE.NAMESPACE.ZONE, or None if no zone is set."""
        return self._domain and f"{listed.name}.{self._domain}"

    def to_claim(self, listed: ListedService, resource: Object | None) -> str | None:
        """Return the DNS name that the Service's resource is to claim, or None if no zone is set.

        Also return None if someone made the record by other means. The role then leaves that record alone.
        """
        name = self.dns_name(listed)
        is_free = name and (
            claimed_by(resource) == name or self._claimants(name) or not self._zone().records_named(name)
        )
        return name if is_free else None

    def check(self, listed: ListedService, resource: Object | None, address: str | None) -> None:
        """Fail with Conflict if someone else has the Service's DNS name for another address."""
        if not (name := self.dns_name(listed)):
            return
        records = self._zone().records_named(name)
        others = [record["content"] for record in records if record["content"] != address]
        if others and (claimants := [obj["name"] for obj in self._claimants(name)]):
            msg = f"{name} is taken by the network resource {join_some(claimants)}."
            raise Failure("Conflict", f"{msg} Give each cluster and netbird_expose_name its own netbird_expose_zone.")
        if others and not (claimed_by(resource) == name and len(records) == 1):
            msg = f"{name} is taken: it points to {join_some(others)}."
            raise Failure("Conflict", f"{msg} Remove that record, or choose another netbird_expose_zone.")

    def put(self, listed: ListedService, address: str) -> None:
        """Point the Service's DNS name at the address, and create the zone if it is missing.

        Do nothing if netbird_expose_zone is not set.
        """
        if not (name := self.dns_name(listed)):
            return
        zone = self._zone()
        if not zone.stored:
            wanted = {"name": f"{self._domain}{_MADE_BY_THE_ROLE}", "domain": self._domain, "enabled": True}
            zone.put(dns_zones.fields_of({**wanted, "distribution_groups": self._account.ids(GROUPS, listed.groups)}))
        kind = "A" if address == PENDING_ID else dns_zones.type_of(address)
        zone.put_record(next(iter(zone.records_named(name)), None), {"name": name, "type": kind, "content": address})
        self._warn_if_unresolvable(zone, name, listed)

    def remove(self, resource: Object) -> None:
        """Delete the record that only this resource claims.

        If that empties a zone that the role made, and netbird_expose_zone does not name it, delete the zone too.
        """
        if not (name := claimed_by(resource)):
            return
        zone = self._zone(_domain_of(name))
        self._touched.add(_domain_of(name))
        for record in [] if self._claimants(name) else zone.records_named(name):
            if record["content"] == address_of(resource):
                zone.remove_record(record)
        # Delete the zone at once, because no later run would know of it.
        if _is_made_by_the_role(zone) and not zone.records and _domain_of(name) != self._domain:
            zone.remove()

    def distribute(self, own_resources: list[Object], is_final: bool) -> None:
        """Distribute each zone that the role made to the groups that may reach its Services.

        With `is_final`, delete such a zone if it has no records.
        """
        zones = [self._zone(domain) for domain in sorted({*self._touched, *filter(None, [self._domain])})]
        for zone in filter(_is_made_by_the_role, zones):
            stored, records = zone.stored or {}, {record["name"] for record in zone.records}
            claims = {obj["id"]: claimed_by(obj) for obj in (*own_resources, *self._other_resources)}
            groups = [
                group
                for policy in self._account.all(POLICIES)
                for rule in policy.get("rules") or []
                if policy["enabled"] and claims.get((rule.get("destinationResource") or {}).get("id")) in records
                for group in ids_of(rule.get("sources"))
            ]
            if not records <= set(claims.values()):
                # Someone has added records, and we cannot know who needs them. So no group is taken away.
                groups += stored["distribution_groups"]
            if is_final and not records:
                zone.remove()
            elif groups:
                zone.put(dns_zones.fields_of({**stored, "distribution_groups": groups}))

    @cached_property
    def _other_resources(self) -> list[Object]:
        return [obj for obj in self._account.all(RESOURCES) if claimed_by(obj) and not self._is_own(obj)]

    def _claimants(self, name: str) -> list[Object]:
        return [obj for obj in self._other_resources if claimed_by(obj) == name]

    def _zone(self, domain: str | None = None) -> Zone:
        return Zone(self._reconciler, dns_zones.with_domain(self._account, domain or str(self._domain)))

    def _warn_if_unresolvable(self, known: Zone, name: str, listed: ListedService) -> None:
        zone = known.stored or {}
        served = ids_of(zone.get("distribution_groups"))
        missing = [group for group in self._account.ids(GROUPS, listed.groups) if group not in served]
        if not zone["enabled"]:
            self._warn(f"Nobody can resolve the names in the DNS zone {zone['name']}, as it is disabled.")
        elif missing and not _is_made_by_the_role(known) and ALL not in self._account.names(GROUPS, served):
            groups = join_some(self._account.names(GROUPS, missing))
            self._warn(
                f"For {groups} to resolve {name}, add them to the distribution_groups of the zone {zone['name']}."
            )


def _domain_of(dns_name: str) -> str:
    return dns_name.split(".", 2)[-1]


def _is_made_by_the_role(zone: Zone) -> bool:
    return bool(zone.stored and zone.stored["name"] == zone.stored["domain"] + _MADE_BY_THE_ROLE)
