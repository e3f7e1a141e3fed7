"""What a starting server writes from its datastore: certificates, tokens and the kubeconfig."""

import base64
from pathlib import Path

import yaml

from . import certificates, machine
from .world import Fatal, write_private

KUBECONFIG = Path("/etc/rancher/k3s/k3s.yaml")


def check_against(cluster, folder):
    """k3s overwrites older files with the datastore's, but not newer ones."""
    authority, passwords = folder / "tls/server-ca.crt", folder / "cred/passwd"
    is_other = authority.exists() and authority.read_text() != cluster["ca"]
    if is_other or (passwords.exists() and cluster["password"] in passwords.read_text().split("\n")[:-1]):
        raise Fatal(f"{authority if is_other else passwords} newer than datastore and could cause a cluster outage")


def write(cluster, options, folder):
    tls = folder / "tls"
    (folder / "manifests").mkdir(parents=True, exist_ok=True)
    write_private(tls / "server-ca.crt", cluster["ca"])
    write_private(tls / "server-ca.key", cluster["ca_key"])
    write_tokens(cluster, folder)
    names = ["127.0.0.1", "localhost", machine.base_name(options), machine.address(options), *options.all("tls-san")]
    certificates.issue(tls, tls / "serving", "/CN=k3s", names)
    if not certificates.is_valid(tls / "client-admin.crt", certificates.RENEW_DAYS):
        certificates.issue(tls, tls / "client-admin", "/O=system:masters/CN=system:admin")

    def embedded(name):
        return base64.b64encode((tls / name).read_bytes()).decode()

    supervisor = f"https://{options.one('bind-address', '127.0.0.1')}:{options.one('https-listen-port', '6443')}"
    (folder / "supervisor").write_text(supervisor)
    # Without an API server of its own, it goes through its load balancer to another server.
    server = "https://127.0.0.1:6444" if options.is_on("disable-apiserver") else supervisor
    entries = {
        "cluster": {"server": server, "certificate-authority-data": embedded("server-ca.crt")},
        "user": {
            "client-certificate-data": embedded("client-admin.crt"),
            "client-key-data": embedded("client-admin.key"),
        },
        "context": {"cluster": "default", "user": "default"},
    }
    sections = {f"{noun}s": [{"name": "default", noun: entry}] for noun, entry in entries.items()}
    content = {"apiVersion": "v1", "kind": "Config", "current-context": "default", **sections}
    write_private(KUBECONFIG, yaml.safe_dump(content))
    KUBECONFIG.chmod(int(options.one("write-kubeconfig-mode", "600"), 8))


def write_tokens(cluster, folder):
    prefix, agent_token = f"K10{certificates.digest(cluster['ca'])}::", folder / "agent-token"
    write_private(folder / "token", f"{prefix}server:{cluster['password']}\n")
    # The passwords that this server has had, in order, stand in for the file's age.
    passwords = folder / "cred/passwd"
    earlier = passwords.read_text().split("\n") if passwords.exists() else []
    write_private(passwords, "\n".join([*(old for old in earlier if old != cluster["password"]), cluster["password"]]))
    agent_token.unlink(missing_ok=True)
    if cluster["agent_password"]:
        write_private(agent_token, f"{prefix}node:{cluster['agent_password']}\n")
    else:
        agent_token.symlink_to("token")
