"""NetBird's DNS zones, with their records."""

from __future__ import annotations

import contextlib
import ipaddress
from collections import defaultdict
from operator import itemgetter
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from ..text import join_some
from .account import GROUPS, RECORDS, ZONES, NetBirdAccount, ids_of
from .addresses import ascii_domain, normalized_ip
from .reconciler import (
    NetBirdChange,
    PartStep,
    Reconciler,
    ResourceSpec,
    as_given,
    given_options,
    merged_over_stored,
    refuse_empty,
)

FLAGS = ("enabled", "enable_search_domain")
TYPES = ["A", "AAAA", "CNAME"]
DEFAULT_TTL = 300
_MAX_TTL = 2**31 - 1
_MAX_NAME_LENGTH = 255


def fields_of(zone: Object) -> Object:
    """Return the zone's settable fields, normalised for comparing. Its records are not among them."""
    return {
        "name": zone["name"],
        "domain": zone["domain"],
        **{name: bool(zone.get(name)) for name in FLAGS},
        "distribution_groups": ids_of(zone.get("distribution_groups")),
    }


def _record_fields(record: Object) -> Object:
    content = record["content"]
    with contextlib.suppress(InvalidArguments):
        content = content.lower() if record["type"] == "CNAME" else normalized_ip(content)
    return {"name": record["name"].lower(), "type": record["type"], "content": content, "ttl": record.get("ttl") or 0}


def _with_names(fields: Object, account: NetBirdAccount) -> Object:
    return {**fields, "distribution_groups": account.names(GROUPS, fields["distribution_groups"])}


ZONE = ResourceSpec(ZONES, itemgetter("name"), fields_of, merged_over_stored, as_given, _with_names)


def domain_from(text: str) -> str:
    """Return a zone's domain or a CNAME's target as the server requires it: in ASCII, and with no final dot."""
    domain = ascii_domain(text.strip().lower().removesuffix("."))
    if domain.startswith("*"):
        raise InvalidArguments(f"{text!r} cannot have a *. Only a record's name can.")
    return domain


def with_domain(account: NetBirdAccount, text: str) -> Object | None:
    """Return the zone for this domain, or None if there is none or the text is no domain."""
    with contextlib.suppress(InvalidArguments):
        domain = domain_from(text)
        return next((zone for zone in account.all(ZONES) if zone["domain"].lower() == domain), None)
    return None


def is_within(name: str, domain: str) -> bool:
    """Return whether a lower-case DNS name is the domain itself or lies below it."""
    return f".{name}".endswith(f".{domain.lower()}")


def type_of(content: str) -> str:
    """Return the record type for this content: A or AAAA for an IP address, and otherwise CNAME."""
    with contextlib.suppress(ValueError):
        return "A" if ipaddress.ip_address(content).version == 4 else "AAAA"
    return "CNAME"


def missing_zone_error(name: str) -> Failure:
    """Return the failure for a zone that does not exist, and that the task has too few options to create."""
    return InvalidArguments(f"NetBird has no DNS zone {name}, and a new one needs a domain and distribution_groups.")


def as_result(zone: Object, records: list[Object] | None = None) -> Object:
    """Return the zone for a task's result, with no list null and its records, or else the given ones, sorted."""
    records = (zone.get("records") or []) if records is None else records
    return {**zone, **fields_of(zone), "records": sorted(records, key=itemgetter("name", "type", "content"))}


class Zone:
    """A NetBird DNS zone with its records. `stored` is None while the zone does not exist."""

    def __init__(self, reconciler: Reconciler, stored: Object | None) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self.stored = stored

    @property
    def records(self) -> list[Object]:
        """The zone's records, normalised for comparing, or [] if it does not exist."""
        return [{**record, **_record_fields(record)} for record in self._stored_records]

    def records_named(self, name: str) -> list[Object]:
        """Return the normalised records with this full, lower-case name."""
        return [{**obj, **_record_fields(obj)} for obj in self._stored_records if obj["name"].lower() == name]

    @property
    def _stored_records(self) -> list[Object]:
        return self._account.all(RECORDS.within(self.stored)) if self.stored else []

    def ensure(self, options: dict[str, Any]) -> Object:
        """Create or update the zone and its records, and return it for a task's result.

        Everything is checked before the first write. Records are deleted before others are written, because a CNAME
        cannot share its name with another record.
        """
        fields = self._desired(options)
        plan = self._plan_records(options, fields["domain"].lower())
        zone = self.put(fields)
        for stored, desired in plan:
            if stored and not desired:
                self.remove_record(stored)
        for stored, desired in plan:
            if desired:
                self.put_record(stored, desired)
        return as_result(zone, self.records)

    def assume(self, options: dict[str, Any]) -> None:
        """Pretend, in check mode, that an earlier task has created the zone, with no records.

        Its domain is guessed from this task's options.
        """
        domain = options["domain"] or options["name"]
        if not options["domain"] and "." not in domain:
            full_names = [item["name"].rstrip(".") for item in options["records"] or [] if "." in item["name"]]
            domain = full_names[0].rpartition(".")[2] if full_names else "invalid"
        domain = domain_from(domain)
        self.stored = {**self._account.require(ZONES, options["name"]), "domain": domain, "enabled": True}
        self._account.assume_empty(RECORDS.within(self.stored))

    def check_removal(self, options: dict[str, Any]) -> None:
        """Fail if a task with `state: absent` may mean something other than deleting this zone with all its records."""
        if not self.stored:
            self._refuse_namesake(options["domain"])
            return
        self._check_domain(options["domain"])
        if options["records"] is not None and not options["exclusive"]:
            listed = {_full_name(item["name"].strip(), self.stored["domain"].lower()) for item in options["records"]}
            if others := sorted({record["name"] for record in self.records} - listed):
                raise InvalidArguments(
                    f"state: absent deletes the whole zone, also {join_some(others)}. "
                    "To remove only some records, give them state: absent. To delete the zone, leave records out."
                )

    def _refuse_namesake(self, domain: str | None) -> None:
        if domain and (other := with_domain(self._account, domain)):
            msg = f"NetBird has the zone {other['name']} for {other['domain']} already."
            raise Failure("Conflict", f"{msg} Give that name to change it.")

    def _check_domain(self, domain: str | None) -> None:
        if self.stored and domain and domain_from(domain) != self.stored["domain"].lower():
            msg = f"The DNS zone {self.stored['name']} is for {self.stored['domain']}, not {domain}."
            raise Failure("Conflict", f"{msg} NetBird cannot change a zone's domain.")

    def put(self, fields: Object) -> Object:
        """Create or update the zone itself, without its records, and return it."""
        is_new = self.stored is None
        if self.stored and fields != fields_of(self.stored):
            # A group that was deleted stays in the zone, and the server would refuse it.
            groups = [group for group in fields["distribution_groups"] if self._account.get(GROUPS, group)]
            fields = {**fields, "distribution_groups": groups}
        self.stored = self._reconciler.put(ZONE, self.stored, fields)
        if is_new:
            self._account.assume_empty(RECORDS.within(self.stored))
        return self.stored

    def remove(self) -> None:
        """Delete the zone if it exists, and report its records as deleted too."""
        if self.stored:
            lost = [NetBirdChange(self._record_spec, record, None) for record in self.records]
            self._reconciler.delete(ZONE, self.stored)
            self._reconciler.changes += lost
            self.stored = None

    def put_record(self, stored: Object | None, changes: Object) -> None:
        """Create a record, or update `stored`, with the fields in `changes`."""
        fields = {**(_record_fields(stored) if stored else {"ttl": DEFAULT_TTL}), **changes}
        self._reconciler.put(self._record_spec, stored, fields)

    def remove_record(self, record: Object) -> None:
        """Delete one of the zone's records."""
        self._reconciler.delete(self._record_spec, record)

    @property
    def _record_spec(self) -> ResourceSpec:
        zone = self.stored or {}

        def body(fields: Object, stored: Object) -> Object:
            # The server requires the name to end in the zone's domain, and compares them case-sensitively.
            return {**stored, **fields, "name": fields["name"][: -len(zone["domain"])] + zone["domain"]}

        def label(record: Object) -> str:
            return f"{record['name']} {record['type']}"

        collection = RECORDS.within(zone)
        return ResourceSpec(collection, label, _record_fields, body, as_given, as_given, distinguishing=("content",))

    def _desired(self, options: dict[str, Any]) -> Object:
        refuse_empty(options, "domain", "distribution_groups")
        name, stored = options["name"], self.stored
        if stored:
            self._check_domain(options["domain"])
        elif not (options["domain"] or "." in name) or not options["distribution_groups"]:
            raise missing_zone_error(name)
        elif len(name) > _MAX_NAME_LENGTH:
            raise InvalidArguments(f"A DNS zone's name has at most {_MAX_NAME_LENGTH} characters.")
        else:
            self._refuse_namesake(options["domain"])
        fields = fields_of(stored or {"name": name, "domain": domain_from(options["domain"] or name), "enabled": True})
        if options["distribution_groups"]:
            fields["distribution_groups"] = self._account.ids(GROUPS, options["distribution_groups"])
        return {**fields, **given_options(options, FLAGS)}

    def _plan_records(self, options: dict[str, Any], domain: str) -> list[PartStep]:
        """Return the planned change for each record. Listed records replace all others of their name and type."""
        if options["records"] is None:
            return []
        existing: dict[str, list[Object]] = defaultdict(list)
        for record in self.records:
            existing[record["name"]].append(record)
        wanted: dict[str, list[Object]] = defaultdict(list)
        unwanted: dict[str, list[Object]] = defaultdict(list)
        for item in options["records"]:
            record = _given_record(item, domain)
            (wanted if item["state"] == "present" else unwanted)[record["name"]].append(record)
        return [
            step
            for name in sorted({*existing, *wanted})
            for step in _plan_name(name, existing[name], wanted[name], unwanted[name], options["exclusive"])
        ]


def _plan_name(
    name: str, existing: list[Object], wanted: list[Object], unwanted: list[Object], exclusive: bool
) -> list[PartStep]:
    def is_unwanted(record: Object) -> bool:
        return any(all(item.get(key) in (None, record[key]) for key in ("type", "content")) for item in unwanted)

    contents = [record["content"] for record in wanted]
    if len(set(contents)) < len(contents) or any(map(is_unwanted, wanted)):
        raise InvalidArguments(f"records has the same record of {name} more than once. Keep one of them.")
    types = {record["type"] for record in wanted}
    staying = [record for record in existing if not (exclusive or record["type"] in types or is_unwanted(record))]
    if wanted and "CNAME" in types.union(record["type"] for record in staying) and len(wanted) + len(staying) > 1:
        msg = f"{name} would have a CNAME beside another record, which NetBird refuses."
        raise Failure("Conflict", f"{msg} Keep one, and list a stored one with its type and state: absent.")
    same = {record["content"]: record for record in existing if record["content"] in contents}
    spare = [record for record in existing if record not in staying and record not in same.values()]
    plan: list[PartStep] = []
    for record in wanted:
        stored = same.get(record["content"]) or next((old for old in spare if old["type"] == record["type"]), None)
        spare = [old for old in spare if old is not stored]
        plan.append((stored, record))
    return [*plan, *((record, None) for record in spare)]


def _given_record(item: dict[str, Any], domain: str) -> Object:
    refuse_empty(item, "name", "content")
    record = {**given_options(item, ("type", "ttl")), "name": _full_name(item["name"].strip(), domain)}
    if not 0 <= record.get("ttl", 0) <= _MAX_TTL:
        raise InvalidArguments(f"The ttl of {record['name']} must be from 0 to {_MAX_TTL} seconds.")
    if item["content"] is None:
        if item["state"] == "present":
            raise InvalidArguments(f"The record {record['name']} needs its content: an IP address or another name.")
        return record
    kind, content = _parse_content(item["content"].strip(), domain)
    if not content or record.setdefault("type", kind) != kind or content == record["name"]:
        expected = {"A": "an IPv4 address", "AAAA": "an IPv6 address", "CNAME": "another name"}
        wanted = expected.get(item["type"], "one IP address or another name")
        raise InvalidArguments(f"The content of {record['name']} must be {wanted}, not {item['content']!r}.")
    return {**record, "content": content}


def _parse_content(text: str, domain: str) -> tuple[str, str | None]:
    """Return a record's type and its normalised content, which is None if the text is invalid.

    An address may end in /32 or /128, as that of a network resource does.
    """
    address = text.removesuffix("/128" if ":" in text else "/32")
    kind = type_of(address)
    with contextlib.suppress(InvalidArguments):
        if kind != "CNAME":
            return kind, normalized_ip(address)
        # The server would take a mistyped address for a name.
        if not text.rpartition(".")[2].isdigit():
            return kind, domain_from(text if "." in text else _full_name(text, domain))
    return kind, None


def _full_name(text: str, domain: str) -> str:
    if text == "@":
        return domain
    name = ascii_domain(text.lower().removesuffix(".") if "." in text else f"{text.lower()}.{domain}")
    if not is_within(name, domain):
        raise InvalidArguments(
            f"{text} is not in the zone {domain}. Give one label, @, or a name that ends in {domain}."
        )
    return name
