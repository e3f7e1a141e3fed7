#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: service_account_token
short_description: Write a kubeconfig with a service account's token, and renew the token before it expires
version_added: 0.3.0
author: Windlass contributors (@windlass)
description:
  - Writes a kubeconfig for CI, AWX or any other client that should have only the permissions of one service account.
    The service account must exist.
  - The file gets mode 0600, and holds the cluster's address, its CA and the token. It holds none of the credentials
    that the task itself uses.
  - The token in the file is kept as long as it is not due for renewal and the API server accepts it. The token is never
    in the task's result.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
attributes:
  check_mode: {description: Tests the token in the file and predicts the change., support: full}
  diff_mode: {description: Shows what differs in the file but not the token., support: full}
options:
  name:
    description: The name of the service account.
    type: str
    required: true
  namespace:
    description: The namespace of the service account. Defaults to the namespace of the kubeconfig context.
    type: str
  kubeconfig_dest:
    description:
      - The path of the kubeconfig to write, on the host that runs the task.
      - The task fails if the file has entries that this module did not write.
    type: path
    required: true
  duration:
    description:
      - How long a new token should be valid, in seconds or with a unit, as in V(90m), V(12h) or V(30d). Defaults to one
        hour.
      - The minimum is ten minutes. The API server may grant less than you ask for, so check RV(expires_at).
    type: str
  renew_before:
    description:
      - Renew the token when it has less than this time left, in the same format as O(duration).
      - Defaults to a third of the lifetime that the token was granted.
    type: str
  long_lived:
    description:
      - Use a token that never expires. It is stored in a Secret, and is valid until that Secret or the service account
        is deleted.
      - If you later set this to V(false), the task fails until you delete that Secret or the kubeconfig.
    type: bool
    default: false
  server:
    description:
      - The API server address to write to the kubeconfig. Defaults to the address that the task connects to.
      - Set it if the kubeconfig is for a machine that reaches the cluster at another address, for example when the task
        uses 127.0.0.1.
    type: str
"""

EXAMPLES = r"""
- name: Write a kubeconfig for CI, and renew its token ten days before it expires
  windlass.cluster.service_account_token:
    name: default
    namespace: shop
    duration: 30d
    renew_before: 10d
    kubeconfig_dest: "{{ playbook_dir }}/ci.kubeconfig"
"""

RETURN = r"""
dest: {description: The path of the kubeconfig., returned: success, type: str}
server: {description: The API server address in the kubeconfig., returned: success, type: str}
expires_at:
  description:
    - When the token in the kubeconfig expires, as granted by the API server.
    - Null for a long-lived token, and in check mode if a new token would be needed.
  returned: success
  type: str
  sample: "2027-02-01T09:30:00Z"
secret:
  description: The name of the Secret that holds the token. Delete the Secret to revoke the token.
  returned: with O(long_lived), once there is a token
  type: str
"""

import re
import time
from pathlib import Path
from typing import Any

from ..module_utils import options
from ..module_utils.accounts.kubeconfig import cluster_entry, is_accepted, stored_token, with_token
from ..module_utils.accounts.tokens import Token, create_token_secret, request_token, token_in, token_secrets
from ..module_utils.cluster.auth.kubeconfig_edit import Kubeconfig, edit_file, without_credentials
from ..module_utils.connect import open_session, platform_of
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.kube.objects import SECRETS, APIResource, Object, Ref
from ..module_utils.manifests.diffs import readable_diff
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import CHANGED_VALUE

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "kubeconfig_dest": {"type": "path", "required": True},
    "duration": {"type": "str"},
    "renew_before": {"type": "str"},
    "long_lived": {"type": "bool", "default": False},
    "server": {"type": "str", **options.ADDRESS},
}
_SERVICE_ACCOUNT = APIResource("v1", "ServiceAccount", "serviceaccounts", namespaced=True)
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DEFAULT_DURATION = 3600
_SHORTEST_DURATION = 600


class _Renewal:
    """The decision whether to keep or renew the kubeconfig's token.

    After `updated`, `token` is the token for the file, or None if check mode would need a new one.
    """

    def __init__(self, task: Task) -> None:
        self._task, params = task, task.params
        duration, self._renew_before = _seconds(params, "duration"), _seconds(params, "renew_before")
        if params["long_lived"] and (duration, self._renew_before) != (None, None):
            raise InvalidArguments("A long_lived token never expires, so leave out duration and renew_before.")
        self._duration = _DEFAULT_DURATION if duration is None else duration
        if self._duration < _SHORTEST_DURATION:
            raise InvalidArguments("duration must be at least 10m, or 600 seconds.")
        platform = platform_of(params)
        self._settings, self._session = platform.settings, open_session(task, platform)
        self._ref = self._session.client.ref(_SERVICE_ACCOUNT, params["namespace"], params["name"])
        self.cluster: dict[str, Any] = {}
        self.token: Token | None = None

    def updated(self, config: Kubeconfig) -> Kubeconfig:
        """Return the kubeconfig that the file should hold, which is `config` itself if nothing has to change."""
        task, client = self._task, self._session.client
        stored = stored_token(config, task.params["kubeconfig_dest"])
        account = client.get(self._ref) if task.check_mode else client.get_existing(self._ref)
        if not account:
            task.warn(f"There is no {self._ref}. A real run fails unless an earlier task creates it.")
            self._session.plan.add("note", str(self._ref), notes=["It is to get a token."], needs=str(self._ref))
            self.cluster = {"server": task.params["server"] or client.transport.server}
            return with_token(self._ref, self.cluster, "")
        self.cluster = cluster_entry(self._session, self._ref, task.params["server"])
        self.token = self._long_lived(account, stored) if task.params["long_lived"] else self._expiring(account, stored)
        if self.token == stored and config["clusters"][0].get("cluster") == self.cluster:
            return config
        if self.token and not is_accepted(self._session, self._settings, self.token):
            raise Failure(
                "Unauthorized",
                f"{client.transport.server} rejects a token of {self._ref}, so the file was not written. If that is a "
                "gateway with logins of its own, connect this task to the API server itself.",
            )
        return with_token(self._ref, self.cluster, self.token.text if self.token else "")

    def _expiring(self, account: Object, stored: Token) -> Token | None:
        # The account is compared first, so that another cluster's token is never sent to this one.
        if (
            stored.belongs_to(account)
            and not self._is_due(stored)
            and is_accepted(self._session, self._settings, stored)
        ):
            return stored
        self._check_revoked(account, stored)
        token = request_token(self._session, self._ref, self._duration)
        if token and token.lifetime <= (self._renew_before or 0):
            self._task.warn(f"The token is valid for {token.lifetime} s, within renew_before, so each run renews it.")
        return token

    def _check_revoked(self, account: Object, stored: Token) -> None:
        """Raise Conflict if the file has a long-lived token that is still valid.

        If it were overwritten, the token would stay valid and be forgotten. The task does not revoke it, because others
        may share it.
        """
        if not (stored.belongs_to(account) and stored.secret_name):
            return
        secret = Ref(SECRETS, self._ref.namespace, stored.secret_name)
        # The server goes on accepting a revoked token for some seconds.
        if is_accepted(self._session, self._settings, stored) and self._session.client.get(secret, metadata_only=True):
            raise Failure(
                "Conflict",
                f"The file's token never expires, and would stay valid. Delete {secret} to revoke it, and run again. "
                "If others still need it, delete the file instead, or keep long_lived.",
            )

    def _is_due(self, token: Token) -> bool:
        margin = token.lifetime / 3 if self._renew_before is None else self._renew_before
        return token.expiry is None or token.expiry - time.time() <= margin

    def _long_lived(self, account: Object, stored: Token) -> Token | None:
        """Return the file's token if its Secret still exists, or else the token of another Secret or of a new one."""
        secrets = token_secrets(self._session, account)
        secrets.sort(key=lambda secret: secret["metadata"]["name"] != stored.secret_name)
        for secret in secrets:
            token = token_in(self._session, secret)
            # A Secret keeps its token even after a change of the cluster's signing key has made that token invalid.
            if not token or is_accepted(self._session, self._settings, token):
                return token
        # Create no further Secret, or each run through a gateway that rejects all tokens would leave a valid one.
        if len(secrets) > 1:
            raise Failure(
                "Unauthorized", f"The server rejects all long-lived tokens of {self._ref}. Delete their Secrets."
            )
        secret = create_token_secret(self._session, account)
        self._task.note_change()
        self._session.plan.add("create", f"a Secret with a long-lived token of {self._ref}")
        return token_in(self._session, secret)


def run(task: Task) -> Result:
    """Write the kubeconfig, with a new token if the stored one is missing, rejected or due for renewal."""
    path = task.params["kubeconfig_dest"]
    if not path:
        raise InvalidArguments("kubeconfig_dest cannot be empty.")
    renewal = _Renewal(task)
    edit = edit_file(Path(path), Path(path), renewal.updated, task.check_mode, mode=0o600)
    token = renewal.token
    task.plan.host.add_outcome(edit.changed, "update" if edit.before else "create", f"kubeconfig {path}")
    result = {
        "changed": edit.changed,
        "dest": path,
        "server": renewal.cluster["server"],
        "expires_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(token.expiry))
        if token and token.expiry
        else None,
        **({"secret": token.secret_name} if token and token.secret_name else {}),
    }
    if task.diff_mode and edit.before != edit.after:
        before, after = (config and without_credentials(config) for config in (edit.before, edit.after))
        result["diff"] = readable_diff(path, before, {**after, "token": CHANGED_VALUE} if before == after else after)
    return result


def _seconds(params: dict[str, Any], option: str) -> int | None:
    if params[option] is None:
        return None
    text = re.sub(r"^\d+$", r"\g<0>s", params[option].strip())
    if not re.fullmatch(r"(\d{1,10}[dhms])+", text):
        raise InvalidArguments(f"{option} must be a number of seconds, or a time such as 90m, 12h or 30d.")
    return sum(int(number) * _UNITS[unit] for number, unit in re.findall(r"(\d+)(\D)", text))


MODULE = Module(run, OPTIONS)


if __name__ == "__main__":
    MODULE.main()
