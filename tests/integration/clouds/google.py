"""Google: the token service, and the few methods of four APIs that the adapter calls."""

import base64
import json
import re
import uuid
from urllib.parse import parse_qsl, urlsplit

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from tests.integration.clouds import google_descriptions as descriptions
from tests.integration.clouds.stand_in import Cloud
from tests.integration.support import registries
from tests.integration.support.manual import examples

PROJECT, NUMBER, ZONE, REGION = "harbour", "4711", "europe-west2-b", "europe-west2"
ROBOTS = [f"robot-{number}@{PROJECT}.iam.gserviceaccount.com" for number in (1, 2)]
_ROLES = "pubsub.viewer storage.objectViewer iam.workloadIdentityUser serviceusage.serviceUsageViewer"
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND"}
_STATUSES |= {409: "ABORTED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


class Google(Cloud):
    going, cluster_lookup = "STOPPING", "clusters.get"
    identity_writes = ("projects.setIamPolicy", "serviceAccounts.setIamPolicy")
    removals = identity_writes
    identity_reads = "getIamPolicy"
    identity = {"roles": ["roles/pubsub.viewer"], "service_account": ROBOTS[0]}
    secrets = ("planted-google-token", "PRIVATE KEY")

    def start(self, url):
        self.auth = {**yaml.safe_load(examples("clouds.md")[1])["auth"], "cluster": self.name}
        self.tokens, self.token_seconds, self.stores, self._operations = [], 3600, {}, {}
        self.policies = {name: {"etag": _etag(), "bindings": []} for name in (PROJECT, *ROBOTS)}
        self.cluster = {
            "endpoint": urlsplit(self.door.url).netloc,
            "masterAuth": {"clusterCaCertificate": self.door.ca},
            "workloadIdentityConfig": {"workloadPool": f"{PROJECT}.svc.id.goog"},
        }
        key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
        self._public_key = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        account = {
            "type": "service_account",
            "project_id": PROJECT,
            "client_email": f"deployer@{PROJECT}.iam.gserviceaccount.com",
            "private_key": key.private_bytes(
                pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            ).decode(),
            "token_uri": f"{url}/token",
        }
        (self.folder / "google-key.json").write_text(json.dumps(account))
        return {
            **{f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api.upper()}": f"{url}/{api}/" for api in descriptions.VERSIONS},
            "GOOGLE_APPLICATION_CREDENTIALS": str(self.folder / "google-key.json"),
            "CLOUDSDK_CONFIG": str(self.folder / "gcloud"),
        }

    def delete_cluster(self):
        self.cluster = None

    def grants(self):
        return sorted(
            (resource, binding["role"], member)
            for resource, policy in self.policies.items()
            for binding in policy["bindings"]
            for member in binding["members"]
        )

    def repositories(self):
        return {name: store.get("labels", {}) for name, store in self.stores.items()}

    def add_repository(self, name):
        self.stores[name] = {"format": "DOCKER"}

    def admits(self, token):
        return token in self.tokens

    def operation(self, call):
        return "token" if call.target == "/token" else self._method(call)[1]["id"]

    def refusal(self, _call, status, message="Refused here."):
        return status, {"error": {"code": status, "status": _STATUSES[status], "message": message}}

    def answer(self, call, operation):
        if operation == "token":
            return self._token(dict(parse_qsl(call.body.decode())))
        if not self.admits(call.headers["Authorization"].removeprefix("Bearer ")):
            return self.refusal(call, 401)
        (api, method), target = self._method(call), urlsplit(call.target)
        query, body = dict(parse_qsl(target.query)), json.loads(call.body or "null")
        descriptions.check_request(api, method, query, body)
        assert re.match(rf"/\w+/v\d/projects/({PROJECT}\b|-/)", target.path)
        name, verb = target.path.rpartition("/")[2].partition(":")[0], operation.split(".")[-2:]
        if api == "container":
            is_there = self.cluster and target.path.endswith(f"/{ZONE}/clusters/{self.name}")
            reply = {**self.cluster, "status": self.status or "RUNNING"} if is_there else 404
        elif api == "artifactregistry":
            assert f"/locations/{REGION}/" in target.path
            reply = self._artifacts(".".join(verb), name, query, body)
        elif api == "iam" and name not in self.policies:
            # Under the wildcard project, a missing service account looks like a forbidden one.
            reply = 403 if "/projects/-/" in target.path else 404
        elif verb == ["serviceAccounts", "get"]:
            reply = {"email": name}
        else:
            reply = self._resources(verb[1], name, query, body or {})
        if isinstance(reply, int):
            return self.refusal(call, reply)
        descriptions.check(api, method["response"], reply)
        return 200, reply

    def _method(self, call):
        api, _slash, path = urlsplit(call.target).path[1:].partition("/")
        return api, descriptions.method_at(api, call.method, path)

    def _token(self, form):
        assert "/auth/cloud-platform" in jwt.decode(form["assertion"], self._public_key)["scope"]
        self.tokens.append(registries.PASSWORD if self.registry else f"planted-google-token-{uuid.uuid4().hex}")
        return 200, {"access_token": self.tokens[-1], "expires_in": self.token_seconds}

    def _resources(self, verb, name, query, body):
        if verb == "get":
            return {"name": f"projects/{NUMBER}", "projectId": PROJECT}
        if verb == "getIamPolicy":
            # In an older version, conditions come back garbled, and writing those would destroy them.
            assert int(query.get("options.requestedPolicyVersion") or body["options"]["requestedPolicyVersion"]) == 3
            return {key: value for key, value in self.policies[name].items() if value}
        policy = body["policy"]
        assert policy["version"] == 3
        if policy["etag"] != self.policies[name]["etag"]:
            return 409
        conditional = [binding["role"] for binding in policy["bindings"] if "condition" in binding]
        if any(role.removeprefix("roles/") not in _ROLES.split() for role in conditional):
            return 400
        self.policies[name] = {**policy, "etag": _etag()}
        return self.policies[name]

    def bind(self, resource, role, member):
        self.policies[resource]["bindings"].append({"role": role, "members": [member]})
        self.policies[resource]["etag"] = _etag()

    def _artifacts(self, verb, name, query, body):
        if verb == "operations.get":
            self._operations.pop(name)()
            return {"done": True}
        if verb == "repositories.create":
            assert re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", query["repositoryId"])
            if query["repositoryId"] in self.stores:
                return 409
            self.stores[query["repositoryId"]] = body
            return self._later(lambda: None)
        if name not in self.stores:
            return 404
        if verb == "repositories.delete":
            return self._later(lambda: self.stores.pop(name))
        if verb == "repositories.patch":
            self.stores[name].update({field: body[field] for field in query["updateMask"].split(",")})
        return {**self.stores[name], "registryUri": f"{self.registry.host}/{PROJECT}/{name}"}

    def _later(self, effect):
        number = uuid.uuid4().hex
        self._operations[number] = effect
        return {"name": f"projects/{PROJECT}/locations/{REGION}/operations/{number}"}


def _etag():
    return base64.b64encode(uuid.uuid4().bytes).decode()
