"""What a client would get from the account: routes, logins and names."""

import itertools


def groups_of(store, peer):
    return {identifier for identifier, group in store["groups"].items() if peer in group["peers"]}


def accepting_rules(store):
    rules = [policy["rules"][0] for policy in store["policies"].values() if policy["enabled"]]
    return [rule for rule in rules if rule["enabled"] and rule["action"] == "accept"]


def is_on_side(store, rule, side, peer):
    """A network resource is never a source."""
    is_named = rule[f"{side}Resource"] == {"id": peer, "type": "peer"}
    return is_named or bool(groups_of(store, peer) & set(rule[f"{side}s"]))


def routers_of(store, network):
    return [
        peer
        for router in store["networks/routers"].values()
        if router["network"] == network and router["enabled"] and router["masquerade"]
        for peer in (
            router["peer"],
            *(member for group in router["peer_groups"] for member in store["groups"][group]["peers"]),
        )
        if store["peers"].get(peer, {}).get("connected")
    ]


def granted(store, peer):
    """The address, protocol and ports of each resource that the peer could reach through a connected router."""
    found, network_by_address = [], {}
    for resource, rule in itertools.product(store["networks/resources"].values(), accepting_rules(store)):
        targets = [member["id"] for group in rule["destinations"] for member in store["groups"][group]["resources"]]
        is_target = resource["enabled"] and resource["id"] in (*targets, rule["destinationResource"].get("id"))
        if is_target and is_on_side(store, rule, "source", peer):
            # Of two networks that offer an address, a client uses only one.
            network = network_by_address.setdefault(resource["address"], resource["network"])
            if network == resource["network"] and routers_of(store, network):
                ports = rule["ports"] or [f"{ports['start']}-{ports['end']}" for ports in rule["port_ranges"]]
                found.append((resource["address"], rule["protocol"], ports))
    return sorted(found)


def logins(store, peer, target):
    """The local users as whom the peer's owner may log in to the target, over any path.

    The sources and the action play no part. The owner is taken to be in the groups that the peer is in.
    """
    users = set()
    for rule in (policy["rules"][0] for policy in store["policies"].values() if policy["enabled"]):
        if rule["enabled"] and rule["protocol"] == "netbird-ssh" and is_on_side(store, rule, "destination", target):
            authorized = rule["authorized_groups"]
            lists = [authorized[group] for group in groups_of(store, peer) & set(authorized)] if authorized else [[]]
            users.update(*(names or ["*"] for names in lists))
    return sorted(users)


def resolve(store, peer, name):
    own = groups_of(store, peer)
    zones = [
        key for key, zone in store["dns/zones"].items() if zone["enabled"] and own & {*zone["distribution_groups"]}
    ]
    records = store["dns/zones/records"].values()
    return sorted(record["content"] for record in records if record["zone"] in zones and record["name"].lower() == name)
