"""Deploy or remove one app of the `workload` module: its objects, as an ApplySet, and its cloud identity."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from ..apply.context import ApplyContext
from ..apply.delete import Deleter
from ..apply.options import declarative_options
from ..apply.pipeline import ExtraSteps, Pipeline
from ..clouds.change_log import ChangeLog
from ..clouds.platform import CloudIdentity, LoadBalancer, Platform, ServiceAccount
from ..cluster.session import Session
from ..errors import ApiError, Failure, InvalidArguments, Unavailable
from ..http.retry import Deadline
from ..kube.objects import APIResource, Object, Ref, dig
from ..manifests.load import Manifest
from ..parallel import in_parallel
from ..wait.options import WaitOptions
from ..write.report import Change, Report
from ..write.writer import Attempt
from .identity_record import IdentityRecord
from .manifests import IDENTITY, WorkloadManifests, kind_of, pod_template_in
from .pod_credentials import PodCredentials

_KINDS = {
    name: APIResource(api_version, name, f"{name.lower()}s", namespaced=True)
    for api_version, names in (("v1", "ServiceAccount Service"), ("apps/v1", "Deployment"), ("batch/v1", "Job CronJob"))
    for name in names.split()
}


class App:
    """One app in a cluster: an ApplySet of its ServiceAccount, workload and Service, and its cloud identity."""

    def __init__(
        self, session: Session, platform: Platform, change_log: ChangeLog, params: dict[str, Any], report: Report
    ) -> None:
        self._client = session.client
        self._progress = session.progress
        self._platform = platform
        self._change_log = change_log
        self._params = params
        self._account = ServiceAccount(str(self._ref("ServiceAccount").namespace), params["name"])
        choices = replace(
            declarative_options(WaitOptions.from_options(params), params["wait"]),
            namespace=self._account.namespace,
            set_name=f"workload-{params['name']}",
            prune=True,
            recreate_immutable=params["state"] == "present" and kind_of(params) == "Job",
            foreground_deletion=params["wait"],
        )
        self._context = ApplyContext(session, choices, report)
        self._record = IdentityRecord(session, self._account)

    def deploy(self) -> dict[str, Any]:
        """Apply the app's objects, grant or revoke its cloud identity, and return its principal and addresses."""
        params, kind = self._params, kind_of(self._params)
        kinds = ["ServiceAccount", kind, *(["Service"] if params["port"] else [])]
        live = dict(zip(kinds, in_parallel(self._get_owned, kinds)))
        desired = params["identity"]
        identity = None if desired is None else self._platform.identity(self._account, desired, self._change_log)
        manifests = WorkloadManifests(params, self._account.namespace, identity)
        objects = [manifests.service_account(), self._workload(manifests, live[kind])]
        if params["port"]:
            objects.append(manifests.service(self._load_balancer(live["Service"])))
        check = identity and identity.has_credentials
        credentials = PodCredentials(self._context, self._ref(kind), check) if check else None
        steps = (
            self._grant_steps(identity, kind, credentials) if identity else self._revoke_steps(live["ServiceAccount"])
        )
        try:
            Pipeline(self._context, steps).apply([Manifest("options", obj, inline=True) for obj in objects])
        finally:
            # Added after the apply, because the pipeline treats everything in the report as part of the ApplySet.
            for change in credentials.deleted if credentials else []:
                self._context.report.add(change)
        service = self._client.get(self._ref("Service")) if params["port"] else None
        return {"principal": identity and identity.principal, **self._addresses(service)}

    def remove(self) -> None:
        """Delete the app's objects, and then revoke its cloud identity."""
        had_identity = self._had_identity(self._client.get(self._ref("ServiceAccount")))
        if had_identity:
            self._record.open(is_required=False)
        is_expected = had_identity or self._params["identity"] is not None
        try:
            Deleter(self._context).delete([])
        except Failure as failure:
            # A pod that does not terminate still loses its cloud permissions. If the deletion is refused, the app keeps
            # them.
            if failure.reason == "Timeout":
                self._revoke(is_expected)
            raise
        self._revoke(is_expected)

    def _grant_steps(self, identity: CloudIdentity, kind: str, credentials: PodCredentials | None) -> ExtraSteps:
        def grant() -> None:
            self._change_log.before_changing_permissions = self._record.open
            identity.grant()
            # Another run, such as that of the next host, may have made the grant a moment ago.
            self._record.read()

        def before_stage(previews: list[Change]) -> None:
            for preview in previews:
                if preview.ref.kind == kind and not self._change_log.check_mode:
                    self._await_grant(identity, preview, credentials)
                    self._record.close()

        return ExtraSteps(grant, before_stage, credentials.wait if credentials else None)

    def _await_grant(self, identity: CloudIdentity, preview: Change, credentials: PodCredentials | None) -> None:
        """Wait for a changed grant to take effect. A Deployment's pod can try again, but a Job's pod runs once."""
        workload, is_deployment = preview.after or {}, preview.ref.kind == "Deployment"
        if not is_deployment:
            self._await_propagation(identity)
        may_start_pods = (preview.changed or self._record.is_open) and dig(workload, "spec", "replicas") != 0
        if credentials and may_start_pods and not credentials.await_admission(workload) and is_deployment:
            self._await_propagation(identity)

    def _await_propagation(self, identity: CloudIdentity) -> None:
        if self._record.is_open and (delay := identity.propagation_delay) > 0:
            self._progress(f"waiting {delay:g} s for the cloud to apply the grant (identity.propagation_delay)")
            time.sleep(delay)

    def _revoke_steps(self, service_account: Object | None) -> ExtraSteps:
        had_identity = self._had_identity(service_account)

        def revoke() -> None:
            try:
                self._revoke(had_identity, is_quiet=True)
            except Unavailable as outage:
                # New pods must not inherit an old grant. But an existing app that is known to have no grant can be
                # updated while the cloud is unreachable.
                if had_identity or not service_account or self._change_log.has_attempted_write:
                    raise
                self._change_log.warn(f"If {self._account.name} has a grant without a record, it stays. {outage.msg}")

        return ExtraSteps(revoke)

    def _revoke(self, is_expected: bool, is_quiet: bool = False) -> None:
        revoke_if_any(self._platform, self._account, self._change_log, is_expected, is_quiet)
        self._record.close()

    def _had_identity(self, service_account: Object | None) -> bool:
        """Return whether the cluster records a grant. Fail if it does and `auth` has no cloud adapter to revoke it."""
        is_marked = dig(service_account, "metadata", "annotations", IDENTITY) is not None
        if (is_marked or self._record.is_open) and not self._platform.has_identities:
            record = f"the annotation {IDENTITY} of {self._ref('ServiceAccount')}" if is_marked else self._record.ref
            raise InvalidArguments(
                f"{self._account.name} has a cloud identity, which would stay granted. To revoke it, give the cloud's "
                f"adapter in auth. To keep the grant, first remove {record}."
            )
        if is_marked:
            # With `host`, the cluster answers even if `auth` misspells the cluster's name. The cloud would then find
            # nothing to revoke under that name.
            self._platform.check_existence()
        return is_marked or self._record.is_open

    def _ref(self, kind: str) -> Ref:
        return self._client.ref(_KINDS[kind], self._params["namespace"], self._params["name"])

    def _get_owned(self, kind: str) -> Object | None:
        """Return the live object of this kind, or None. Fail if it is not in the app's ApplySet.

        Taking over someone else's object would empty it at once, and delete it later.
        """
        live = self._client.get(self._ref(kind))
        if live and not self._context.is_member(live):
            raise Failure("NotOwned", f"{self._ref(kind)} was not made by workload. Delete it, or choose another name.")
        return live

    def _workload(self, manifests: WorkloadManifests, live: Object | None) -> Object:
        """Return the workload's manifest.

        If the live pods lack the identity's node selector, it is added only when the pod template changes anyway.
        """
        identity, replicas = manifests.identity, self._params["replicas"]
        live_selector = dig(pod_template_in(live), "spec", "nodeSelector") or {}
        if live and identity and not identity.node_selector.items() <= live_selector.items():
            without = replace(manifests, identity=replace(identity, node_selector={})).workload(replicas)
            if self._keeps_pod_template(without, live):
                return without
        return manifests.workload(replicas)

    def _keeps_pod_template(self, desired: Object, live: Object) -> bool:
        """Return whether a dry run of `desired` leaves the pod template unchanged.

        Only the server knows what its defaults and webhooks do to the template.
        """
        attempt = Attempt(self._client, self._ref(live["kind"]), Deadline(self._client.request_timeout), True, live)
        try:
            applied = self._context.options.strategy.update(attempt, desired, [])
        except ApiError as error:
            # A Job's template is immutable.
            if error.reason != "Invalid":
                raise
            return False
        return pod_template_in(applied) == pod_template_in(live)

    def _load_balancer(self, live: Object | None) -> LoadBalancer:
        if self._params["service_type"] != "LoadBalancer":
            return LoadBalancer()
        wanted = self._platform.load_balancer()
        # loadBalancerClass is immutable, but the class that the cloud offers can change.
        exists = dig(live, "spec", "type") == "LoadBalancer"
        return replace(wanted, class_name=dig(live, "spec", "loadBalancerClass")) if exists else wanted

    def _addresses(self, service: Object | None) -> dict[str, Any]:
        host: str | None = f"{self._account.name}.{self._account.namespace}.svc" if self._params["port"] else None
        if self._params["service_type"] == "LoadBalancer":
            ingress = (dig(service, "status", "loadBalancer", "ingress") or [{}])[0]
            host = ingress.get("hostname") or ingress.get("ip")
        return {
            "address": host and f"{f'[{host}]' if ':' in host else host}:{self._params['port']}",
            "cluster_ip": dig(service, "spec", "clusterIP"),
            "node_port": (dig(service, "spec", "ports") or [{}])[0].get("nodePort"),
        }


def revoke_if_any(
    platform: Platform, account: ServiceAccount, change_log: ChangeLog, is_expected: bool, is_quiet: bool = False
) -> None:
    """Revoke the account's cloud identity, even if the cluster has no record of one.

    A Forbidden from the cloud is tolerated only if no identity `is_expected` and no write was attempted. It then gives
    a warning, unless `is_quiet`.
    """
    try:
        platform.revoke_identity(account, change_log)
    except ApiError as error:
        if is_expected or error.reason != "Forbidden" or change_log.has_attempted_write:
            raise
        if not is_quiet:
            change_log.warn(f"If {account.name} had a cloud identity, it stays. {error.msg}")
