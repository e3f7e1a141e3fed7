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
_POOL = rf"{PROJECT}\.svc\.id\.goog"
# The forms in the description of Binding.members. A subject has at most 127 bytes.
_MEMBER = re.compile(
    rf"(user|serviceAccount):[^@]+@[^@]+|deleted:serviceAccount:.+\?uid=\d+|serviceAccount:{_POOL}\[[^/]+/[^/]+\]"
    rf"|principal://iam\.googleapis\.com/projects/{NUMBER}/locations/global/workloadIdentityPools/{_POOL}"
    r"/subject/(?=.{1,127}$)ns/[^/]+/sa/[^/]+"
)
_ROLES = "owner viewer pubsub.viewer storage.objectViewer iam.workloadIdentityUser serviceusage.serviceUsageViewer"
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

    def count_logins(self):
        return lambda: self.calls.count("token")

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
        if isinstance(reply, tuple):
            return reply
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
        if any(binding["role"].removeprefix("roles/") not in _ROLES.split() for binding in policy["bindings"]):
            return 400
        for member in (member for binding in policy["bindings"] for member in binding["members"]):
            assert _MEMBER.fullmatch(member), member
            email = member.removeprefix("serviceAccount:")
            if email in ROBOTS and email not in self.policies:
                return self.refusal(None, 400, f"Service account {email} does not exist.")
        assert all(binding["members"] for binding in policy["bindings"])
        self.policies[name] = {**policy, "etag": _etag()}
        return self.policies[name]

    def bind(self, resource, role, member, **condition):
        """Google keeps one binding for each role and condition, and a member once in it."""
        bindings = self.policies[resource]["bindings"]
        found = next(
            (each for each in bindings if (each["role"], each.get("condition", {})) == (role, condition)), None
        )
        if found is None:
            bindings.append(found := {"role": role, "members": [], **({"condition": condition} if condition else {})})
        found["members"] = sorted({*found["members"], member})
        self.policies[resource]["etag"] = _etag()

    def delete_account(self, email):
        del self.policies[email]
        renamed = {f"serviceAccount:{email}": f"deleted:serviceAccount:{email}?uid=123"}
        for binding in self.policies[PROJECT]["bindings"]:
            binding["members"] = [renamed.get(member, member) for member in binding["members"]]

    def create_account(self, email):
        self.policies[email] = {"etag": _etag(), "bindings": []}

    def conditions(self):
        """With any in a policy, `gcloud add-iam-policy-binding` fails in a script unless it has --condition."""
        bindings = [binding for policy in self.policies.values() for binding in policy["bindings"]]
        return [binding["condition"]["title"] for binding in bindings if "condition" in binding]

    def rights(self):
        """The grants without the principals that no pod can be: Kubernetes allows no dot in a namespace's name."""
        return [grant for grant in self.grants() if not re.search(r"/subject/ns/[^/]*\.", grant[2])]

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
