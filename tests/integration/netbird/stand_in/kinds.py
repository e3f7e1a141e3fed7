"""What the server checks, stores and shows of each kind of object."""

import ipaddress
import json
import re
import uuid
from datetime import datetime, timedelta, timezone

from tests.integration.netbird.stand_in.validation import (
    Refusal,
    parsed,
    require,
    stored_domain,
    stored_network,
    with_zeros,
)

NAMED = {"name": str, "description": str}
REFERENCE = {"id": str, "type": str}
NEVER = "0001-01-01T00:00:00Z"


class Kind:
    methods = ("GET", "POST", "PUT", "DELETE")
    status_of_a_missing_deletion = 404

    def __init__(self, server, path, parent):
        self.server, self.store, self.path, self.parent = server, server.store, path, parent
        self.objects = self.store[path]

    def handle(self, method, identifier, body):
        if (method, identifier) == ("GET", ""):
            return self.listed()
        require(method in self.methods and (method == "POST") != bool(identifier), 405, "method not allowed")
        missing = self.status_of_a_missing_deletion if method == "DELETE" else 404
        require(method == "POST" or identifier in self.objects, missing, f"{self.path[:-1]}: {identifier} not found")
        if method == "DELETE":
            self.delete(self.objects[identifier])
            del self.objects[identifier]
            return {}
        if method == "GET":
            return self.shown(self.objects[identifier])
        return self.write(parsed(body, self.types), self.objects.get(identifier))

    def listed(self):
        return [self.shown(obj) for obj in reversed(self.objects.values())]

    def write(self, given, old):
        return self.shown(self.save(self.fields(given, old), old))

    def save(self, fields, old):
        return self.objects[self.server.add(self.path, **{**fields, **({"id": old["id"]} if old else {})})]

    def fields(self, given, _old):
        return with_zeros(given, self.types)

    def shown(self, obj):
        return obj

    def delete(self, obj):
        pass

    def others(self, old):
        return [obj for obj in self.objects.values() if obj is not old]

    def summaries(self, groups):
        return [{"id": group, "name": self.store["groups"][group]["name"]} for group in reversed(groups)] or None


class PostureChecks(Kind):
    methods = ("GET",)


class Routes(Kind):
    types = {
        **dict.fromkeys(("network_id", "description", "network", "peer"), str),
        **{name: [str] for name in ("domains", "peer_groups", "groups", "access_control_groups")},
        **dict.fromkeys(("enabled", "masquerade", "keep_route", "skip_auto_apply"), bool),
        "metric": int,
    }

    def fields(self, given, old):
        require(("network" in given) != ("domains" in given), 422, "one of network or domains should be provided")
        require(("peer" in given) != ("peer_groups" in given), 422, "one of peer or peer_groups should be provided")
        route = with_zeros(given, self.types)
        require(1 <= len(route["network_id"]) <= 40, 422, "identifier should be between 1 and 40 characters")
        require("network" in given or 1 <= len(route["domains"]) <= 32, 422, "invalid domains")
        route["domains"] = [stored_domain(name) for name in route["domains"]]
        route["network"] = stored_network(given.get("network", "192.0.2.0/32"))
        require(1 <= route["metric"] <= 9999, 422, "metric should be between 1 and 9999")
        used = route["peer_groups"] + route["access_control_groups"] + route["groups"]
        require(route["groups"] and set(used) <= set(self.store["groups"]), 422, "group id not found")
        require(route["peer"] in ("", *self.store["peers"]), 422, "peer not found")
        for other in self.others(old):
            if all(other[key] == route[key] for key in ("network", "domains")):
                shared = self._peers_of(other) & {route["peer"], *self._peers_of(route)}
                clash = shared or set(other["peer_groups"]) & set(route["peer_groups"])
                require(not clash, 409, "failed to add route: the peer already has this route")
        return route

    def _peers_of(self, route):
        return {peer for group in route["peer_groups"] for peer in self.store["groups"][group]["peers"]}

    def shown(self, obj):
        family = "Domain" if obj["domains"] else "IPv6" if ":" in obj["network"] else "IPv4"
        absent = [name for name in ("peer_groups", "access_control_groups") if not obj[name]]
        shown = {name: value for name, value in obj.items() if name not in (*absent, *self.server.unsupported)}
        return {**shown, "network_type": family, "domains": obj["domains"] or None}


class Groups(Kind):
    types = {"name": str, "peers": [str], "resources": [REFERENCE]}
    status_of_a_missing_deletion = 400

    def fields(self, given, old):
        require(not old or old["id"] != self.server.all, 422, "updating group all is not allowed")
        require(given.get("name"), 422, "group name shouldn't be empty")
        names = [group["name"] for group in self.objects.values()]
        require(old or given["name"] not in names, 409, "group with that name already exists")
        return {"resources": [], **given, "peers": list(dict.fromkeys(given.get("peers", [])))}

    def shown(self, obj):
        known = self.store["peers"]
        peers = [{"id": peer, "name": known[peer]["name"]} for peer in reversed(obj["peers"]) if peer in known]
        counts = {"peers_count": len(peers), "resources_count": len(obj["resources"])}
        return {**obj, **counts, "issued": "api", "peers": peers or None, "resources": obj["resources"] or None}

    def delete(self, obj):
        require(obj["name"] != "All", 400, "deleting group ALL is not allowed")
        links = [f"network resource: {resource['id']}" for resource in obj["resources"]]
        nouns = {"routes": "route", "dns/nameservers": "name server groups", "policies": "policy"}
        for path, noun in {**nouns, "setup-keys": "setup key", "networks/routers": "network router"}.items():
            holders = [found for found in self.store[path].values() if json.dumps(obj["id"]) in json.dumps(found)]
            links += [f"{noun}: {found.get('network_id') or found.get('name') or found['id']}" for found in holders]
        require(not links, 400, f"group has been linked to {links and links[0]}")


class Networks(Kind):
    types = NAMED

    def parts(self, obj, name):
        return [found["id"] for found in self.store[f"networks/{name}"].values() if found.get("network") == obj["id"]]

    def shown(self, obj):
        resources = self.parts(obj, "resources")
        policies = [
            policy["id"]
            for policy in self.store["policies"].values()
            if policy["enabled"] and policy["rules"][0]["destinationResource"].get("id") in resources
        ]
        return {**obj, "routers": self.parts(obj, "routers"), "resources": resources or None, "policies": policies}

    def delete(self, obj):
        for name in ("resources", "routers"):
            for identifier in self.parts(obj, name):
                Resources.leave_groups(self, self.store[f"networks/{name}"].pop(identifier))


class Part(Kind):
    def handle(self, method, identifier, body):
        require(self.parent or (method, identifier) == ("GET", ""), 405, "method not allowed")
        require(method == "GET" or self.parent in self.store["networks"], 404, f"network: {self.parent} not found")
        is_elsewhere = identifier in self.objects and self.objects[identifier]["network"] != self.parent
        is_moved = method == "PUT" and isinstance(self, Resources)
        require(is_moved or not is_elsewhere, 500, "internal server error")
        return super().handle(method, identifier, body)

    def listed(self):
        return [self.shown(obj) for obj in reversed(self.objects.values()) if self.parent in (None, obj.get("network"))]

    def shown(self, obj):
        return {name: value for name, value in obj.items() if name not in ("network", "proxied")}


class Resources(Part):
    types = {**NAMED, "address": str, "enabled": bool, "groups": [str]}

    def listed(self):
        return super().listed() or (None if self.parent else [])

    def write(self, given, old):
        fields = with_zeros(given, self.types)
        address, kind = self.address(fields["address"])
        is_taken = any(other["name"] == fields["name"] for other in self.others(old))
        require(not is_taken, 422, f"resource with name {fields['name']} already exists")
        groups = fields.pop("groups")
        require(set(groups) <= set(self.store["groups"]), 404, "group not found")
        saved = self.save({**fields, "address": address, "type": kind, "network": self.parent}, old)
        self.leave_groups(saved, keeping=groups)
        for group in groups:
            members = self.store["groups"][group]["resources"]
            if saved["id"] not in [member["id"] for member in members]:
                members.append({"id": saved["id"], "type": kind})
        return self.shown(saved)

    def address(self, text):
        try:
            if "%" in text or not re.fullmatch(r"[^/]*(/(0|[1-9]\d*))?", text):
                raise ValueError
            found = ipaddress.ip_interface(text)
            return str(found), "host" if found.network.prefixlen in (32, 128) else "subnet"
        except ValueError:
            try:
                stored_domain(text)
            except Refusal:
                raise Refusal(500, "internal server error") from None
            return text, "domain"

    def shown(self, obj):
        groups = [key for key, group in self.store["groups"].items() if obj["id"] in json.dumps(group["resources"])]
        return {**super().shown(obj), "groups": self.summaries(groups)}

    def delete(self, obj):
        require(not obj.get("proxied"), 412, f"network resource {obj['id']} is in use by proxy {obj.get('proxied')}")
        self.leave_groups(obj)

    def leave_groups(self, obj, keeping=()):
        for group in self.store["groups"].values():
            if group["id"] not in keeping:
                group["resources"] = [member for member in group["resources"] if member["id"] != obj["id"]]


class Routers(Part):
    types = {"peer": str, "peer_groups": [str], "metric": int, "masquerade": bool, "enabled": bool}

    def fields(self, given, old):
        fields = with_zeros(given, self.types)
        require(bool(fields["peer"]) != bool(fields["peer_groups"]), 400, "either peer or peer_groups must be provided")
        return {**fields, "enabled": fields["enabled"] or not old, "network": self.parent}

    def shown(self, obj):
        return {**super().shown(obj), "peer_groups": obj["peer_groups"] or None}


class Policies(Kind):
    rule_types = {
        **NAMED,
        **dict.fromkeys(("id", "action", "protocol"), str),
        **dict.fromkeys(("enabled", "bidirectional"), bool),
        **{name: [str] for name in ("ports", "sources", "destinations")},
        **dict.fromkeys(("sourceResource", "destinationResource"), REFERENCE),
        "port_ranges": [{"start": int, "end": int}],
        "authorized_groups": dict,
    }
    types = {**NAMED, "enabled": bool, "source_posture_checks": [str], "rules": [rule_types]}

    def write(self, given, old):
        fields = with_zeros(given, self.types)
        require(fields["name"] and fields["rules"], 422, "policy name and rules shouldn't be empty")
        rules = [self.rule(rule, old) for rule in fields["rules"]]
        checks = [check for check in fields["source_posture_checks"] if check in self.store["posture-checks"]]
        saved = self.save({**fields, "rules": rules[:1], "source_posture_checks": checks}, old)
        for rule in rules:
            rule["id"] = rule["id"] or saved["id"]
        return self.shown({**saved, "rules": rules})

    def rule(self, given, old):
        for side in ("source", "destination"):
            require((f"{side}s" in given) != (f"{side}Resource" in given), 422, f"specify either {side}s or a resource")
        rule = with_zeros(
            {key: value for key, value in given.items() if key not in self.server.unsupported}, self.rule_types
        )
        require(rule["action"] in ("accept", "drop"), 422, "unknown action type")
        require(rule["protocol"] in ("all", "tcp", "udp", "icmp", "netbird-ssh"), 422, "unknown protocol type")
        require(not (rule["ports"] and rule["port_ranges"]), 422, "specify either individual ports or port ranges")
        ports = [*rule["ports"], *(str(end) for found in rule["port_ranges"] for end in found.values())]
        require(all(port.isdigit() and 0 < int(port) < 2**16 for port in ports), 422, "valid port value is in 1..65535")
        require(not (ports and rule["protocol"] in ("all", "icmp")), 422, "for ALL or ICMP ports is not allowed")
        require(not old or rule["id"] in ("", *(found["id"] for found in old["rules"])), 422, "invalid rule id")
        logins = rule["authorized_groups"] if rule["protocol"] == "netbird-ssh" else {}
        require(not logins or set(rule["sources"]) <= set(logins), 422, "authorized group should be specified for each")
        known = {
            side: [group for group in rule[side] if group in self.store["groups"]]
            for side in ("sources", "destinations")
        }
        return {**rule, **known, "authorized_groups": logins, "id": rule["id"] if old else ""}

    def shown(self, obj):
        def shown_rule(rule):
            present = {key: value for key, value in rule.items() if value or not isinstance(value, (list, dict))}
            return {**present, **{side: self.summaries(rule[side]) for side in ("sources", "destinations")}}

        checks = obj["source_posture_checks"] or None
        return {**obj, "source_posture_checks": checks, "rules": [shown_rule(rule) for rule in obj["rules"]]}


class SetupKeys(Kind):
    types = {
        **dict.fromkeys(("name", "type"), str),
        **dict.fromkeys(("expires_in", "usage_limit"), int),
        **dict.fromkeys(("ephemeral", "allow_extra_dns_labels", "revoked"), bool),
        "auto_groups": [str],
    }

    def write(self, given, old):
        fields = with_zeros(given, self.types)
        require(not old or "auto_groups" in given, 422, "setup key AutoGroups field is invalid")
        require(set(fields["auto_groups"]) <= set(self.store["groups"]) - {self.server.all}, 422, "invalid auto groups")
        if old:
            require(fields["revoked"] or not old["revoked"], 422, "can't un-revoke a revoked setup key")
            old.update(auto_groups=fields["auto_groups"], revoked=fields["revoked"])
            return self.shown(old)
        require(fields["name"] and fields["type"] in ("one-off", "reusable"), 422, "invalid name or type")
        require(fields["type"] == "reusable" or fields["usage_limit"] <= 1, 422, "a one-off key has one use")
        seconds = fields.pop("expires_in")
        require(seconds >= 0, 422, "expiresIn can not be in the past")
        expires = f"{datetime.now(timezone.utc) + timedelta(seconds=seconds):%FT%TZ}" if seconds else NEVER
        own = {"key": str(uuid.uuid4()).upper(), "expires": expires, "used_times": 0, "revoked": False}
        saved = self.save(
            {**fields, **own, "usage_limit": 1 if fields["type"] == "one-off" else fields["usage_limit"]}, None
        )
        return {**self.shown(saved), "key": saved["key"]}

    def shown(self, obj):
        states = {
            "expired": NEVER < obj["expires"] < f"{datetime.now(timezone.utc):%FT%TZ}",
            "revoked": obj["revoked"],
            "overused": 0 < obj["usage_limit"] <= obj["used_times"],
        }
        state = next((name for name, holds in states.items() if holds), "valid")
        return {**obj, "key": obj["key"][:5] + "****", "state": state, "valid": state == "valid"}


class Peers(Kind):
    methods = ("GET", "PUT", "DELETE")
    expirations = ("login_expiration_enabled", "inactivity_expiration_enabled")
    types = {**dict.fromkeys(("name", "ip", "ipv6"), str), **dict.fromkeys(("ssh_enabled", *expirations), bool)}

    def fields(self, given, old):
        if "ip" in given:
            is_free = all(other["ip"] != given["ip"] for other in self.others(old))
            require(
                is_free and re.fullmatch(r"100\.64\.\d+\.\d+", given["ip"]), 422, "IP is not free in the network range"
            )
            old["ip"] = given["ip"]
        require("ipv6" not in given, 412, "IPv6 is not enabled for this account")
        fields = with_zeros(given, {name: kind for name, kind in self.types.items() if not name.startswith("ip")})
        require(fields["name"], 500, "internal server error")
        is_same = all(fields[name] == old[name] for name in self.expirations)
        require(is_same or old["user_id"], 412, "this peer hasn't been added with the SSO login")
        return {**old, **fields}

    def delete(self, obj):
        for router in self.store["networks/routers"].values():
            require(router["peer"] != obj["id"], 412, f"peer is linked to a network router: {router['id']}")
        for policy in list(self.store["policies"].values()):
            if obj["id"] in json.dumps(policy):
                del self.store["policies"][policy["id"]]
        for group in self.store["groups"].values():
            group["peers"] = [peer for peer in group["peers"] if peer != obj["id"]]


class Nameservers(Kind):
    types = {
        **NAMED,
        **dict.fromkeys(("primary", "search_domains_enabled", "enabled"), bool),
        **{name: [str] for name in ("groups", "domains")},
        "nameservers": [{"ip": str, "ns_type": str, "port": int}],
    }

    def fields(self, given, old):
        fields = with_zeros(given, self.types)
        for server in fields["nameservers"]:
            is_ip = re.fullmatch(r"(\d+\.){3}\d+|[0-9a-fA-F]*:[0-9a-fA-F:]*", server.get("ip", ""))
            is_valid = is_ip and server.get("ns_type", "").lower() == "udp" and server.setdefault("port", 0) >= 0
            require(is_valid, 422, "invalid NS servers format")
        require(fields["primary"] != bool(fields["domains"]), 422, "set either primary or domains")
        require(not (fields["primary"] and fields["search_domains_enabled"]), 422, "primary has no search domains")
        for name in fields["domains"]:
            require("*" not in stored_domain(name.removesuffix(".")), 422, f"invalid domain: {name}")
        require(1 <= len(fields["nameservers"]) <= 3, 422, "the list of nameservers should be 1 or 3")
        require(1 <= len(fields["name"]) <= 40, 422, "nameserver group name should be between 1 and 40")
        require(all(other["name"] != fields["name"] for other in self.others(old)), 422, "name already exist")
        require(fields["groups"] and set(fields["groups"]) <= set(self.store["groups"]), 422, "group id not found")
        return fields

    def shown(self, obj):
        return {**obj, "domains": obj["domains"] or None}


def is_ascii_domain(name, may_have_wildcard=False):
    try:
        stored_domain(name)
    except Refusal:
        return False
    return name.isascii() and (may_have_wildcard or "*" not in name)


class Zones(Kind):
    types = {"name": str, "domain": str, "enabled": bool, "enable_search_domain": bool, "distribution_groups": [str]}

    def fields(self, given, old):
        fields = with_zeros({"enabled": True, **given}, self.types)
        require(1 <= len(fields["name"]) <= 255, 422, "zone name is required")
        require(is_ascii_domain(fields["domain"]), 422, "invalid zone domain format")
        require(fields["distribution_groups"], 422, "at least one distribution group is required")
        require(fields["domain"] != "netbird.cloud", 422, "zone domain netbird.cloud conflicts with peer dns domain")
        require(not old or old["domain"] == fields["domain"], 422, "zone domain cannot be updated")
        require(all(other["domain"] != fields["domain"] for other in self.others(old)), 409, "zone already exists")
        require(set(fields["distribution_groups"]) <= set(self.store["groups"]), 422, "group not found")
        return fields

    def shown(self, obj):
        return {**obj, "records": Records(self.server, "dns/zones/records", obj["id"]).listed()}

    def delete(self, obj):
        for record in self.shown(obj)["records"]:
            del self.store["dns/zones/records"][record["id"]]


class Records(Kind):
    types = {"name": str, "type": str, "content": str, "ttl": int}

    def handle(self, method, identifier, body):
        require(self.parent, 404, "zone: records not found")
        require(method == "GET" or self.parent in self.store["dns/zones"], 404, f"zone: {self.parent} not found")
        require(self.objects.get(identifier, {}).get("zone") in (None, self.parent), 404, "dns record not found")
        return super().handle(method, identifier, body)

    def listed(self):
        return [self.shown(obj) for obj in reversed(self.objects.values()) if obj["zone"] == self.parent]

    def fields(self, given, old):
        record, domain = with_zeros(given, self.types), self.store["dns/zones"][self.parent]["domain"]
        require(is_ascii_domain(record["name"], may_have_wildcard=True), 422, "invalid record name format")
        require(self.is_valid(record["type"], record["content"]) and record["ttl"] >= 0, 422, "invalid record")
        require(f".{record['name']}".endswith(f".{domain}"), 422, "record name does not belong to zone")
        for other in self.others(old):
            if (other["zone"], other["name"]) == (self.parent, record["name"]):
                is_same = all(other[key] == record[key] for key in ("type", "content"))
                require(not is_same, 409, "identical record already exists")
                require("CNAME" not in (other["type"], record["type"]), 422, "a record with that name already exists")
        return {**record, "zone": self.parent}

    def is_valid(self, kind, content):
        try:
            version = ipaddress.ip_address(content).version
        except ValueError:
            version = None
        return {"A": version == 4, "AAAA": version == 6, "CNAME": is_ascii_domain(content)}.get(kind)

    def shown(self, obj):
        return {name: value for name, value in obj.items() if name != "zone"}


KINDS = {
    "routes": Routes,
    "groups": Groups,
    "peers": Peers,
    "networks": Networks,
    "networks/resources": Resources,
    "networks/routers": Routers,
    "policies": Policies,
    "posture-checks": PostureChecks,
    "setup-keys": SetupKeys,
    "dns/nameservers": Nameservers,
    "dns/zones": Zones,
    "dns/zones/records": Records,
}
