"""Which routes a task means, and the order in which to change them."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import Failure
from ..kube.objects import Object
from ..text import some
from . import routes
from .account import ROUTES, Account
from .reconciler import Reconciler
from .routes import ROUTE, destination, fields_of, router


def ensure(reconciler: Reconciler, identifier: str | None, desired: Object, exclusive: bool) -> Object:
    account = reconciler.account
    wanted = routes.with_ids(desired, account)
    if identifier is None:
        stored = only(matching(account, wanted), wanted, account)
    elif not (stored := account.get(ROUTES, identifier)):
        raise Failure("NotFound", f"NetBird has no route with the id {identifier}. Leave id out to create one.")
    others = []
    if exclusive:
        others = _named(account, {**(stored or {}), **wanted}["network_id"])
        # Moving a route keeps what the task leaves out, its access control above all, and leaves no gap.
        stored = stored or min(others, key=lambda other: not _leads_to(other, wanted), default=None)
    return put(reconciler, stored, wanted, [other for other in others if other is not stored])


def put(reconciler: Reconciler, stored: Object | None, wanted: Object, to_delete: Sequence[Object] = ()) -> Object:
    account = reconciler.account
    fields = {**(fields_of(stored) if stored else routes.NEW), **wanted}
    in_the_way = []
    if not stored or fields != fields_of(stored):
        routes.check_complete(fields, account)
        in_the_way = routes.clashes(fields, [other for other in account.all(ROUTES) if other != stored], account)
    if staying := [routes.summary(other, account) for other in in_the_way if other not in to_delete]:
        msg = f"Route {fields['network_id']} shares its destination and a routing peer with route {some(staying)}."
        raise Failure("Conflict", f"{msg} NetBird refuses that: remove one, or replace it with exclusive: true.")
    for other in in_the_way:
        reconciler.delete(ROUTE, other)
    route = reconciler.put(ROUTE, stored, fields)
    for other in to_delete:
        if other not in in_the_way:
            reconciler.delete(ROUTE, other)
    return route


def remove(reconciler: Reconciler, identifier: str | None, desired: Object, exclusive: bool) -> None:
    account = reconciler.account
    if identifier is not None:
        to_delete = [route for route in account.all(ROUTES) if route["id"] == identifier]
    elif (to_delete := _named(account, desired["network_id"])) and not exclusive:
        via: Object = {name: desired[name] for name in ("peer", "peer_groups") if name in desired}
        # A route outlives its peer, and then only the id is left to name it by.
        is_id = any(route["peer"] == via.get("peer") != "" for route in to_delete)
        wanted = {**desired, **(via if is_id else routes.with_ids(via, account))}
        # The destination must fit even a lone match, or a second run would take the next route.
        found = only([route for route in matching(account, wanted) if _leads_to(route, wanted)], wanted, account)
        to_delete = [found] if found else []
    for route in to_delete:
        reconciler.delete(ROUTE, route)


def matching(account: Account, wanted: Object) -> list[Object]:
    named = _named(account, wanted["network_id"])
    return [route for route in named if router(wanted) in ((), router(fields_of(route)))]


def only(candidates: list[Object], wanted: Object, account: Account) -> Object | None:
    if len(candidates) <= 1:
        return next(iter(candidates), None)
    narrowed = [route for route in candidates if _leads_to(route, wanted)]
    if len(narrowed) == 1:
        return narrowed[0]
    listed = some(
        [f"{routes.summary(route, account)} (id {route['id']})" for route in narrowed or candidates], 10, "; "
    )
    raise Failure("Ambiguous", f"Several routes match: {listed}. Give the peer, the destination or the id of one.")


def _named(account: Account, network_id: str) -> list[Object]:
    return [route for route in account.all(ROUTES) if route["network_id"] == network_id]


def _leads_to(route: Object, wanted: Object) -> bool:
    return destination(wanted) in ("", destination(fields_of(route)))
