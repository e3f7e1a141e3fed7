"""AWS: moto, plus what it lacks: Pod Identity, IAM's limit and short pages, a real cluster and registry, and tokens."""

import base64
import calendar
import functools
import hashlib
import hmac
import json
import time
import uuid
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import botocore.session
import yaml
from botocore.validate import validate_parameters
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import create_backend_app

from tests.integration.clouds.stand_in import Cloud
from tests.integration.support import registries
from tests.integration.support.manual import examples

REGION, ACCOUNT = "eu-west-2", "123456789012"
KEY_ID, SECRET_KEY, SESSION_TOKEN = "AKIDFORTHELAB", "planted-aws-secret", "planted-aws-session"
_CODES = {403: "AccessDeniedException", 404: "ResourceNotFoundException", 409: "ResourceInUseException"}
MAX_MANAGED_POLICIES = 10
_moto = functools.cache(create_backend_app)


class Amazon(Cloud):
    going, cluster_lookup = "DELETING", "DescribeCluster"
    identity_writes = ("CreateRole", "PutRolePolicy", "CreatePodIdentityAssociation")
    removals = ("DeletePodIdentityAssociation", "DeleteRolePolicy", "DeleteRole$")
    identity_reads = "GetRole$|ListPodIdentity"
    identity = {"statements": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]}
    secrets = (SECRET_KEY, SESSION_TOKEN, "k8s-aws-v1")

    def start(self, url):
        self.auth = {**yaml.safe_load(examples("clouds.md")[0])["auth"], "cluster": self.name}
        self.associations, self.tokens, self.is_auto_mode = {}, [], False
        connect = botocore.session.Session().create_client
        login = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET_KEY}
        self.eks, self.iam, self.ecr = (
            connect(api, REGION, endpoint_url=url, **login) for api in ("eks", "iam", "ecr")
        )
        self.eks.create_cluster(name=self.name, roleArn=f"arn:aws:iam::{ACCOUNT}:role/cluster", resourcesVpcConfig={})
        keys = "".join(f"{key} = {value}\n" for key, value in {**login, "aws_session_token": SESSION_TOKEN}.items())
        (self.folder / "aws-credentials").write_text(f"[deploy]\n{keys}")
        return {
            **{f"AWS_ENDPOINT_URL_{service}": url for service in ("EKS", "IAM", "ECR")},
            "AWS_CONFIG_FILE": str(self.folder / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(self.folder / "aws-credentials"),
        }

    def count_logins(self):
        """From now on, the profile's keys come from a program, and last an hour."""
        keys = {"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY, "SessionToken": SESSION_TOKEN}
        keys["Expiration"] = time.strftime("%FT%TZ", time.gmtime(time.time() + 3600))
        (self.folder / "login.sh").write_text(f"echo >> {self.folder}/logins; echo '{json.dumps(keys)}'")
        (self.folder / "aws-config").write_text(f"[profile deploy]\ncredential_process = sh {self.folder}/login.sh\n")
        (self.folder / "aws-credentials").unlink()
        return lambda: len((self.folder / "logins").read_text())

    def delete_cluster(self):
        self.eks.delete_cluster(name=self.name)
        self.associations.clear()

    def grants(self):
        roles = [role["RoleName"] for role in self.iam.list_roles()["Roles"] if self.name in role["RoleName"]]
        return roles + list(self.associations)

    def repositories(self):
        listed = self.ecr.describe_repositories()["repositories"]
        return {
            found["repositoryName"]: {
                tag["Key"]: tag["Value"]
                for tag in self.ecr.list_tags_for_resource(resourceArn=found["repositoryArn"])["tags"]
            }
            for found in listed
            if self.name in found["repositoryName"]
        }

    def add_repository(self, name):
        self.ecr.create_repository(repositoryName=name)

    def admits(self, token):
        """Signature Version 4, as STS checks it, over the header that the cluster adds."""
        self.tokens.append(token)
        host, query = presigned(token)
        claimed, scope = query.pop("X-Amz-Signature"), f"{query['X-Amz-Date'][:8]}/{REGION}/sts/aws4_request"
        request = ["GET", "/", urlencode(sorted(query.items()), quote_via=quote, safe="")]
        request += [f"host:{host}", f"x-k8s-aws-id:{self.name}", "", "host;x-k8s-aws-id", _sha256("")]
        key = f"AWS4{SECRET_KEY}".encode()
        signed = "\n".join(["AWS4-HMAC-SHA256", query["X-Amz-Date"], scope, _sha256("\n".join(request))])
        for part in [*scope.split("/"), signed]:
            key = hmac.digest(key, part.encode(), "sha256")
        age = time.time() - calendar.timegm(time.strptime(query["X-Amz-Date"], "%Y%m%dT%H%M%SZ"))
        return claimed == key.hex() and host == f"sts.{REGION}.amazonaws.com" and age < 900

    def operation(self, call):
        if _service(call) == "iam":
            return dict(parse_qsl(call.body.decode()))["Action"]
        if _service(call) == "ecr":
            return call.headers["X-Amz-Target"].rpartition(".")[2]
        path = urlsplit(call.target).path.split("/")
        for name in self.eks.meta.service_model.operation_names:
            http = self.eks.meta.service_model.operation_model(name).http
            parts = http["requestUri"].split("/")
            is_alike = len(parts) == len(path) and all(a == b or a.startswith("{") for a, b in zip(parts, path))
            if is_alike and http["method"] == call.method:
                return name
        raise LookupError("no such operation")

    def refusal(self, call, status):
        code = _CODES.get(status, "Throttling" if status == 429 else "ServiceUnavailable")
        if _service(call) == "iam":
            code = "DeleteConflict" if (status, self.operation(call)) == (409, "DeleteRole") else code
            if status == 404:
                role = dict(parse_qsl(call.body.decode()))["RoleName"]
                return iam_error(status, "NoSuchEntity", f"The role with name {role} cannot be found.")
            return iam_error(status, code, "refused here")
        return status, {"__type": code, "message": "refused here"}, ("x-amzn-ErrorType", code)

    def answer(self, call, operation):
        if "PodIdentity" in operation or "podidentityassociation" in call.target:
            reply = self._pod_identity(call, operation)
            if isinstance(reply, int):
                return self.refusal(call, reply)
            validate_parameters(reply, self.eks.meta.service_model.operation_model(operation).output_shape)
            return 200, reply
        service, form = _service(call), dict(parse_qsl(call.body.decode()))
        if operation in ("ListAttachedRolePolicies", "ListRolePolicies"):
            return self._page(operation, form)
        if operation == "AttachRolePolicy" and len(self.attached(form["RoleName"])) >= MAX_MANAGED_POLICIES:
            return iam_error(409, "LimitExceeded", f"Cannot exceed quota for PoliciesPerRole: {MAX_MANAGED_POLICIES}")
        host = "iam.amazonaws.com" if service == "iam" else f"{service}.{REGION}.amazonaws.com"
        headers = {name: value for name, value in call.headers.items() if name != "Host"}
        client = _moto(service).test_client()
        reply = client.open(call.target, f"https://{host}", method=call.method, headers=headers, data=call.body)
        if reply.status_code != 200 or service == "iam":
            errors = [header for header in reply.headers if header[0].lower() == "x-amzn-errortype"]
            return reply.status_code, reply.data, *errors
        return 200, self._made_real(reply.text, operation)

    def attached(self, role):
        return sorted(_moto_role(role).managed_policies)

    def policies(self, count):
        document = json.dumps({"Version": "2012-10-17", "Statement": self.identity["statements"]})
        names = [f"{self.name}-{number:02}" for number in range(count)]
        return [self.iam.create_policy(PolicyName=name, PolicyDocument=document)["Policy"]["Arn"] for name in names]

    def _page(self, operation, form):
        """IAM may send fewer items than it has, and then says that the list is truncated. Here it sends one."""
        role, start = _moto_role(form["RoleName"]), int(form.get("Marker", 0))
        if role is None:
            return iam_error(404, "NoSuchEntity", f"The role with name {form['RoleName']} cannot be found.")
        if operation == "ListRolePolicies":
            key, items = "PolicyNames", sorted(role.policies)
        else:
            key, items = "AttachedPolicies", [f"<PolicyArn>{arn}</PolicyArn>" for arn in sorted(role.managed_policies)]
        members = "".join(f"<member>{item}</member>" for item in items[start : start + 1])
        more = f"<IsTruncated>true</IsTruncated><Marker>{start + 1}</Marker>" if items[start + 1 :] else ""
        result = f"<{key}>{members}</{key}>{more or '<IsTruncated>false</IsTruncated>'}"
        return 200, f"<Response><{operation}Result>{result}</{operation}Result></Response>".encode()

    def _made_real(self, text, operation):
        if self.registry:
            text = text.replace(f"{ACCOUNT}.dkr.ecr.{REGION}.amazonaws.com", self.registry.host)
        reply = json.loads(text or "{}")
        if operation == "DescribeCluster":
            reply["cluster"].update(
                status=self.status or "ACTIVE",
                endpoint=self.door.url,
                certificateAuthority={"data": self.door.ca},
                kubernetesNetworkConfig={"elasticLoadBalancing": {"enabled": self.is_auto_mode}},
            )
        if operation == "GetAuthorizationToken":
            login = base64.b64encode(f"AWS:{registries.PASSWORD}".encode()).decode()
            reply["authorizationData"][0]["authorizationToken"] = login
        return reply

    def _pod_identity(self, call, operation):
        target, body = urlsplit(call.target), json.loads(call.body or "{}")
        account = {key: {**dict(parse_qsl(target.query)), **body}.get(key) for key in ("namespace", "serviceAccount")}
        same = [found for found in self.associations.values() if account.items() <= found.items()]
        if operation == "ListPodIdentityAssociations":
            if "nextToken" not in target.query:
                return {"associations": [], "nextToken": "more"}
            return {"associations": [{"associationId": found["associationId"], **account} for found in same]}
        if operation == "CreatePodIdentityAssociation":
            number = f"a-{uuid.uuid4().hex[:17]}"
            arn = f"arn:aws:eks:{REGION}:{ACCOUNT}:podidentityassociation/{self.name}/{number}"
            new = {"associationId": number, "associationArn": arn, "roleArn": body["roleArn"], **account}
            return (
                409
                if same
                else {"association": self.associations.setdefault(number, {**new, "tags": body.get("tags", {})})}
            )
        found = self.associations.get(unquote(target.path).rpartition("/")[2])
        if found is None:
            return 404
        if operation == "TagResource":
            found["tags"].update(body["tags"])
            return {}
        if operation == "DeletePodIdentityAssociation":
            del self.associations[found["associationId"]]
        return {"association": found}


def presigned(token):
    version, _dot, encoded = token.partition(".")
    assert version == "k8s-aws-v1"
    assert "=" not in encoded
    url = urlsplit(base64.urlsafe_b64decode(f"{encoded}==").decode())
    return url.netloc, dict(parse_qsl(url.query))


def iam_error(status, code, message):
    return (
        status,
        f"<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>".encode(),
    )


def _moto_role(name):
    return next((role for role in iam_backends[ACCOUNT]["aws"].roles.values() if role.name == name), None)


def _service(call):
    return call.headers["Authorization"].split("/")[3]


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()
