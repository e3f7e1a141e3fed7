"""EKS's pod identity webhook, which the lab's API server really calls."""

import base64
import contextlib
import itertools
import json
import ssl

from tests.integration.support.http_server import serving
from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import pod
from tests.k3s.stand_in import certificates

VOLUME = "eks-pod-identity-token"


class Webhook:
    """It gives a pod the token's volume if its ServiceAccount is associated.

    It lets the next `missed_dry_runs` and `missed_pods` of those pass unchanged, as one that lags or fails does.
    After that, `misses_pod` says it for each.
    """

    def __init__(self, amazon):
        self._amazon = amazon
        self.missed_dry_runs = self.missed_pods = 0
        self.misses_pod = itertools.repeat(False)
        self.was_called = False

    def __call__(self, call):
        request, self.was_called = json.loads(call.body)["request"], True
        spec, response = request["object"]["spec"], {"uid": request["uid"], "allowed": True}
        accounts = [found["serviceAccount"] for found in self._amazon.associations.values()]
        if spec.get("serviceAccountName") in accounts and not self._misses(request["dryRun"]):
            token = {"audience": "pods.eks.amazonaws.com", "expirationSeconds": 86400, "path": VOLUME}
            volume = {"name": VOLUME, "projected": {"sources": [{"serviceAccountToken": token}]}}
            patch = [{"op": "add", "path": "/spec/volumes", "value": [volume, *spec.get("volumes", [])]}]
            response.update(patchType="JSONPatch", patch=base64.b64encode(json.dumps(patch).encode()).decode())
        return 200, {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

    def _misses(self, is_dry_run):
        counter = "missed_dry_runs" if is_dry_run else "missed_pods"
        left = getattr(self, counter)
        setattr(self, counter, max(left - 1, 0))
        return left > 0 or (not is_dry_run and next(self.misses_pod))


@contextlib.contextmanager
def installed(amazon, kubectl, address):
    folder, webhook = amazon.folder / "webhook", Webhook(amazon)
    authority = certificates.new_authority(folder)
    certificates.issue(folder, folder / "hook", "/CN=hook", [address])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "hook.crt", folder / "hook.key")
    with serving(webhook, tls, address) as url:
        hook = {
            "name": "pod-identity.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "clientConfig": {"url": url, "caBundle": base64.b64encode(authority["ca"].encode()).decode()},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kubectl.namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        kubectl.create({**kind, "metadata": {"name": kubectl.namespace}, "webhooks": [hook]})
        try:
            probe = json.dumps(pod("probe"))
            eventually(lambda: kubectl("create", "--dry-run=server", "-f-", stdin=probe) and webhook.was_called)
            yield webhook
        finally:
            kubectl("delete", "mutatingwebhookconfiguration", kubectl.namespace)


def has_credentials(found):
    return VOLUME in [volume["name"] for volume in found["spec"]["volumes"]]
