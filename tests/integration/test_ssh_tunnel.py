"""Tasks that run on the controller, with an SSH host's kubeconfig and from that host's place in the network."""

import base64
import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.integration.support import sshd
from tests.integration.support.forwards import connect, forwarding, is_listening, received
from tests.integration.support.helm import HelmCli, write_chart
from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, pod, pod_spec
from tests.integration.support.playbook import Player, task
from tests.integration.support.proxy import Distant, Tunnel
from tests.lab import environment

pytestmark = pytest.mark.client
# The host is this machine. So that only the become user has these files, its sudo starts in a folder of its own.
PRIVATE = "/proc/self/cwd"
SUDO = """#!/bin/sh
for command; do :; done
user=$(printf '%s\\n' "$@" | sed -n '/^-u$/{{n;p;}}')
printf '%s\\n' "$command" >> {folder}/sudo.log
export HOME={folder}/$user WHERE=host-as-$user
cd "$HOME" && exec sh -c "$command"
"""


class Host(Player):
    """Runs tasks through the tunnel, with `become`, on a host without Python."""

    def __init__(self, folder, kubectl, variables):
        tunnel = {"windlass_ssh_tunnel": True, "windlass_kubeconfig": f"{PRIVATE}/config"}
        become = {"ansible_become": True, "ansible_become_exe": f"{folder}/sudo", "ansible_become_user": "admin"}
        super().__init__(folder, "/nowhere", {**variables, **tunnel, **become, "ansible_python_interpreter": "/none"})
        os.chmod(self.write("sudo", SUDO.format(folder=folder)), 0o755)
        self._config = kubectl.kubeconfig.read_text()
        self.store()

    def config(self, cluster=None, user=None, namespace=None):
        config = json.loads(self._config)
        config["clusters"][0]["cluster"] = cluster or config["clusters"][0]["cluster"]
        config["users"][0]["user"] = config["users"][0]["user"] if user is None else user
        config["contexts"][0]["context"].update({"namespace": namespace} if namespace else {})
        return json.dumps(config)

    def store(self, path="admin/config", **parts):
        return self.write(path, self.config(**parts))

    @property
    def sudo_log(self):
        return (self.folder / "sudo.log").read_text().splitlines()


@pytest.fixture
def host(kubectl, ssh_host, tmp_path):
    return Host(tmp_path, kubectl, ssh_host)


def on_host(command):
    return task("ansible.builtin.raw", _raw_params=command)


def listing(**options):
    return task("k8s_info", kind="ConfigMap", name="kube-root-ca.crt", **options)


def namespace_of(result):
    return result["resources"][0]["metadata"]["namespace"]


@pytest.mark.core
@pytest.mark.main
def test_objects_waits_commands_copies_and_helm_work_with_the_controllers_files(host, kubectl, tmp_path):
    helm, content = HelmCli(4, kubectl, tmp_path), os.urandom(3 * 2**20)
    write_chart(tmp_path / "files/store")
    host.write("files/pod.yml", yaml.safe_dump(pod()))
    host.write("files/data", content)
    many = [config_map(f"many-{number}") for number in range(40)]
    release = task("helm", name="store", namespace=kubectl.namespace, chart_ref="store", environment=helm.env)
    results = host(
        task("k8s_apply", src="pod.yml"),
        task("k8s_apply", definition=many),
        task("k8s_apply", definition=many),
        task("pod_copy", pod="solo", local_path="data", remote_path="/tmp/data"),
        task("pod_copy", pod="solo", local_path="back", remote_path="/tmp/data", state="from_pod"),
        task("pod_exec", pod="solo", command="cat", stdin="through"),
        release,
        release,
    )
    assert results.changed == [True, True, False, True, True, True, True, False]
    assert ((tmp_path / "back").read_bytes(), results[5]["stdout"]) == (content, "through")
    assert "[host0] " in results.stderr
    assert sum("head -c" in line for line in host.sudo_log) == 1


@pytest.mark.core
def test_the_kubeconfig_is_read_once_with_become_and_is_in_no_log_or_file(host, kubectl, tmp_path):
    token = kubectl.account("reader", ("", "configmaps", "get list"))
    path = host.store(user={"token": token})
    search = on_host(f"grep -rlF '{token[-30:-1]}' {tmp_path} --include='*' --exclude-dir=admin --exclude='*.yml'; :")
    results = host(
        *[listing(kubeconfig=path)] * 3,
        {**search, "vars": {"ansible_become": False}, "no_log": True},
        flags=["-vvvv"],
        wrapper=["env", "ANSIBLE_DEBUG=1", f"TMPDIR={tmp_path}"],
    )
    assert len(host.sudo_log) == 1
    encoded = base64.b64encode(Path(path).read_bytes())
    stamped = [base64.b64encode(bytes(shift) + token.encode()).decode()[8:40] for shift in range(3)]
    assert not any(secret in results.output for secret in (token, encoded[200:240].decode(), *stamped))


@pytest.mark.parametrize("folder", [PRIVATE, "{{ playbook_dir }}/admin", "~", "."])
def test_a_rewritten_kubeconfig_is_noticed(host, kubectl, folder):
    # Of the same size, in place, and with credentials that are still good.
    other = host.write("other", host.config(namespace="kube-node-lease").ljust(len(host.config())))
    read = listing(kubeconfig=f"{folder}/config")
    results = host(
        read, read, on_host(f"cat {other} > config"), read, on_host("rm config"), {**read, "ignore_errors": True}
    )
    assert [namespace_of(results[number]) for number in (0, 1, 3)] == [*[kubectl.namespace] * 2, "kube-node-lease"]
    assert results[-1]["reason"] == "InvalidKubeconfig"
    assert "on 127.0.0.1. With windlass_ssh_tunnel" in results[-1]["msg"]


def test_many_forks_read_it_once(host):
    host(listing(), hosts=8)
    assert sum("head -c" in line for line in host.sudo_log) == 1


def test_a_kubeconfig_that_appears_later_is_found(host, kubectl):
    read = listing(kubeconfig=f"{PRIVATE}/later")
    results = host({**read, "ignore_errors": True}, on_host("cp config later"), read)
    assert namespace_of(results[2]) == kubectl.namespace


def test_each_host_and_user_has_its_own_credentials(host, kubectl, tmp_path):
    host.store("guest/config", namespace="default")
    with sshd.running() as second:
        (sshd.home_of(second) / "config").write_text(host.config(namespace="kube-public"))
        (sshd.home_of(host.host_variables) / kubectl.namespace).write_text(host.config(namespace="kube-system"))
        (sshd.home_of(second) / kubectl.namespace).write_text(host.config(namespace="kube-public"))
        as_login = {"ansible_become": False, "windlass_kubeconfig": f"~/{kubectl.namespace}"}
        results = host(
            listing(),
            listing(vars={"ansible_become_user": "guest"}),
            listing(vars=as_login),
            listing(vars={**second, **as_login}),
            listing(),
        )
    assert list(map(namespace_of, results)) == [
        kubectl.namespace,
        "default",
        "kube-system",
        "kube-public",
        kubectl.namespace,
    ]


def test_the_files_that_the_kubeconfig_names_are_the_hosts(host, kubectl, access, tmp_path):
    for name in ("ca", "certificate", "key"):
        host.write(f"admin/{name}", Path(getattr(access, name)).read_bytes())
        # The controller works in the playbook's folder.
        host.write(f"only-here-{name}", Path(getattr(access, name)).read_bytes())
    cluster = {"server": access.server, "certificate-authority": "ca"}
    pair = {"client-certificate": "certificate", "client-key": f"{PRIVATE}/key"}
    here = {"client-certificate": "only-here-certificate", "client-key": "only-here-key"}
    host.write("admin/token", kubectl.account("reader", ("", "configmaps", "get list")))
    good = [host.config(cluster, pair), host.config(cluster, {"tokenFile": "token"})]
    bad = [
        host.config({**cluster, "certificate-authority": "only-here-ca"}, pair),
        host.config(cluster, here),
        host.config({**cluster, **here}, {}),
        host.config(cluster, {"tokenFile": "only-here-key"}),
    ]
    host.write("admin/config", good[0])
    results = host(listing(), *(listing(kubeconfig=text, fails=text in bad) for text in good + bad))
    assert results.reasons == [None] * 3 + ["InvalidCredentials"] * 4
    assert all("no such file on 127.0.0.1" in result["msg"] for result in results[3:])


def test_a_token_file_is_read_again_when_its_token_is_rejected(host, proxy):
    token = Path(host.write("admin/token", "first-token"))
    host.store(cluster={"server": proxy.url}, user={"tokenFile": "token"})
    proxy.admits = lambda given: given == "second-token" or not token.write_text("second-token")
    assert host.one(listing())["resources"]


@pytest.mark.core
def test_a_credential_plugin_runs_on_the_host_once_for_each_login(host, proxy, tmp_path):
    script = """#!/bin/sh
echo "$WHERE $PROFILE $1 $OWN" >> launches
echo '{"status": {"token": "of-the-plugin"}}'
"""
    os.chmod(host.write("admin/plugin", script), 0o755)
    own = [{"name": "OWN", "value": "planted '$(x)"}]
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin", "args": ["a b"], "env": own}
    host.store(cluster={"server": proxy.url}, user={"exec": plugin})
    proxy.admits = lambda token: token == "of-the-plugin"
    variables = {"PROFILE": "deploy", "AWS_CONFIG_FILE": "~/aws"}
    read = listing(environment=variables, vars={"ansible_ssh_extra_args": "-tt"})
    results = host(read, read, on_host("touch aws"), read, flags=["-vvv"])
    assert (tmp_path / "admin/launches").read_text().splitlines() == ["host-as-admin deploy a b planted '$(x)"] * 2
    assert "planted" not in results.output + "".join(host.sudo_log)


def test_a_plugin_that_fails_names_the_cause(host, proxy):
    def failing(*command):
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": command[0], "args": command[1:]}
        return listing(kubeconfig=host.config({"server": proxy.url}, {"exec": plugin}), request_timeout=1, fails=True)

    results = host(failing("no-such-plugin"), failing("sh", "-c", "echo Log in >&2; exit 3"), failing("sleep", "30"))
    assert set(results.reasons) == {"CredentialPluginFailed"}
    for result, words in zip(
        results, ("127.0.0.1 has no such program", "exited with 3: Log in", "did not finish in 1 s")
    ):
        assert words in result["msg"]


def test_the_controller_never_renews_a_hosts_oidc_token(host, proxy):
    with contextlib.closing(Tunnel(proxy.url)) as issuer:
        config = {"id-token": "an-id-token", "refresh-token": "a-refresh-token", "idp-issuer-url": issuer.url}
        host.store(cluster={"server": proxy.url}, user={"auth-provider": {"name": "oidc", "config": config}})
        proxy.inject("limit=7", lambda: setattr(proxy, "admits", lambda _token: False))
        results = host(listing(), task("k8s_info", kind="cm", limit=7), listing(fails=True))
    assert (results.reasons[-1], issuer.requests) == ("Unauthorized", [])


def test_the_controllers_own_cluster_and_credentials_play_no_part(host, kubectl, proxy):
    seen = []
    proxy.admits = lambda token: seen.append(token) or True
    host.store("admin/.kube/config", cluster={"server": proxy.url}, user={"token": "of-the-host"})
    del host.host_variables["windlass_kubeconfig"]
    ambient = ["K8S_AUTH_API_KEY=of-the-controller", "K8S_AUTH_CONTEXT=other", f"KUBECONFIG={kubectl.kubeconfig}"]
    host(listing(), wrapper=["env", *ambient], environment={})
    assert set(seen) == {"of-the-host"}


def test_the_hosts_own_variables_choose_its_kubeconfig_or_stop_the_task(kubectl, tmp_path):
    with sshd.running(f"SetEnv=KUBECONFIG={PRIVATE}/config") as variables:
        host = Host(tmp_path, kubectl, variables)
        del host.host_variables["windlass_kubeconfig"]
        sudo = Path(host.write("sudo-2", SUDO.format(folder=tmp_path).replace("export", "export K8S_AUTH_HOST=other")))
        sudo.chmod(0o755)
        other = host.store("other/config", namespace="default")
        results = host(
            listing(),
            listing(vars={"ansible_become_exe": str(sudo)}, fails=True),
            listing(kubeconfig="~/config", environment={"HOME": os.path.dirname(other)}),
            on_host(f"sed -i 's,^export,export KUBECONFIG={other},' {tmp_path}/sudo"),
            listing(),
            environment={},
        )
    assert [namespace_of(results[number]) for number in (0, 2, 4)] == [kubectl.namespace, "default", "default"]
    assert "sets K8S_AUTH_HOST" in results[1]["msg"]


@pytest.mark.core
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_host_that_forbids_forwarding_fails_at_once(kubectl, proxy, tmp_path, is_shared):
    with sshd.running("AllowTcpForwarding=no") as variables:
        variables["ansible_ssh_common_args"] = "-q"
        if not is_shared:
            variables["ansible_ssh_args"] = f"-o ControlPath=none {variables['ansible_ssh_args']}"
        host = Host(tmp_path, kubectl, variables)
        write = task("k8s_api", method="POST", path="/api/v1/namespaces", body={}, host=proxy.url, fails=True)
        results = host(listing(fails=True), write)
    assert (results.reasons, results.changed, proxy.requests) == (["TunnelFailed"] * 2, [False] * 2, [])
    assert all("forbids forwarding" in result["msg"] and "Tried" not in result["msg"] for result in results)


def test_a_server_that_the_host_cannot_reach_is_retried_and_nothing_counts_as_sent(host):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        writes = [
            task("k8s_api", method="POST", path="/api/v1/x", body={}, host=server, request_timeout=3, fails=True)
            for server in (f"{scheme}://127.0.0.1:{closed.getsockname()[1]}" for scheme in ("https", "http"))
        ]
        results = host(*writes, listing(kubeconfig=host.config({"server": "https://${HOME}:1"}), fails=True))
    assert (results.reasons, results.changed) == (["Unreachable", "Unreachable", "TunnelFailed"], [False] * 3)
    assert all("Connection refused" in result["msg"] and "Tried for 3 s" in result["msg"] for result in results[:2])


def test_a_jump_host_a_proxy_and_relative_paths_in_ssh_options_are_used(host, kubectl, access, tmp_path):
    """The task's folder and `environment:` are not those of ssh."""
    with sshd.running("LogLevel=DEBUG") as jump, contextlib.closing(Tunnel(access.server)) as proxy:
        home, own = sshd.home_of(jump), sshd.home_of(host.host_variables)
        host.write(
            "start/ssh.cfg",
            f"Host jump\nHostName 127.0.0.1\nPort {jump['ansible_port']}\nIdentityFile {home}/user\n"
            f"UserKnownHostsFile {home}/known\nHost 127.0.0.1\nUserKnownHostsFile {own}/known\n",
        )
        host.host_variables["ansible_ssh_args"] = "-F ssh.cfg -J jump"
        cluster = json.loads(host.config())["clusters"][0]["cluster"]
        host.store(cluster={**cluster, "proxy-url": proxy.url})
        read = listing(environment={"PATH": "/nowhere"})
        results = host(
            read, listing(proxy="socks5://127.0.0.1:1", fails=True), wrapper=["env", "-C", tmp_path / "start"]
        )
        assert f"target 127.0.0.1 port {host.host_variables['ansible_port']}" in (home / "log").read_text()
    assert (namespace_of(results[0]), results.reasons[1]) == (kubectl.namespace, "InvalidArguments")
    assert proxy.requests


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_wait_outlasts_the_loss_of_the_ssh_connection(kubectl, tmp_path, is_silent):
    kubectl.apply(config_map())
    wait = task("wait_ready", kind="cm", name="settings", state="absent", request_timeout=3, wait_timeout=90)
    with sshd.running() as variables, contextlib.ExitStack() as stack:
        running = Host(tmp_path, kubectl, {**variables, "ansible_ssh_timeout": 3}).start(wait, listing())
        eventually(lambda: "[host0]" in running.stderr)
        if is_silent:
            for process in sshd.connections(variables):
                os.kill(process, signal.SIGSTOP)
                stack.callback(os.kill, process, signal.SIGKILL)
        else:
            sshd.end_shared_connection(variables)
        kubectl("delete", "cm", "settings")
        assert running.results().reasons == [None, None]


def test_a_task_gets_past_a_connection_that_fell_silent_before_it_but_keeps_a_slow_one(kubectl, tmp_path):
    slow = f'ForceCommand=[ ! -e {tmp_path}/slow ] || sleep 3; eval "$SSH_ORIGINAL_COMMAND"'
    with sshd.running(slow, "LogLevel=VERBOSE") as variables, contextlib.ExitStack() as stack:
        host, log = Host(tmp_path, kubectl, {**variables, "ansible_ssh_timeout": 2}), sshd.home_of(variables) / "log"
        host(listing(), on_host(f"touch {tmp_path}/slow"), listing(), on_host(f"rm {tmp_path}/slow"))
        assert log.read_text().count("Accepted publickey") == 1
        for process in sshd.connections(variables):
            os.kill(process, signal.SIGSTOP)
            stack.callback(os.kill, process, signal.SIGKILL)
        assert host.one(listing())["resources"]


def test_no_ssh_outlives_a_task_that_times_out(host, proxy):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sleep", "args": ["20"]}
    host.store(cluster={"server": proxy.url}, user={"exec": plugin})
    mark = f"ServerAliveInterval={os.getpid()}"
    read = listing(keywords={"timeout": 4}, vars={"ansible_ssh_common_args": f"-o {mark}"}, fails=True)
    host(read)
    assert subprocess.run(["pgrep", "-f", f"^ssh .*{mark}"], check=False).returncode == 1


@pytest.mark.core
def test_a_host_that_is_down_is_unreachable_and_a_refused_become_says_why(host):
    os.chmod(refusing := host.write("refusing", "#!/bin/sh\necho 'not in the sudoers file' >&2; exit 1\n"), 0o755)
    result = host.one(listing(vars={"ansible_become_exe": refusing}, fails=True))
    assert (result["reason"], "not in the sudoers file" in result["msg"]) == ("TunnelFailed", True)
    down = {"ansible_port": 1, "ansible_ssh_args": f"-F {os.devnull}"}
    running = host.start(listing(vars=down))
    assert running.process.wait(60) == 4
    assert "UNREACHABLE" in running.stdout
    assert "Connection refused" in running.stdout


def test_what_cannot_go_through_the_tunnel_fails_clearly(host, kubectl, netbird):
    local = {"ansible_connection": "local", "ansible_become": False, "windlass_in_worker": True}
    lookup = "{{ lookup('windlass.cluster.configmap', 'kube-root-ca.crt'%s) | length }}"
    results = host(
        listing(vars=local, fails=True),
        task("k8s_info", kind="cm", keywords={"async": 10}, fails=True),
        listing(vars={"windlass_ssh_tunnel": "perhaps"}, fails=True),
        task("netbird_info", gather="groups", environment=netbird.env, vars=local),
        task("ansible.builtin.debug", msg=lookup % f", kubeconfig='{kubectl.kubeconfig}'"),
        task("ansible.builtin.debug", msg=lookup % "", fails=True),
    )
    assert results.reasons[:4] == [*["TunnelFailed"] * 2, "InvalidArguments", None]
    assert all("windlass_ssh_tunnel" in results[number]["msg"] for number in (0, 1, 2, 5))


def test_the_module_kubeconfig_edits_the_hosts_file(host):
    context = json.loads(host.config())["contexts"][0]
    edited = {**context, "context": {"namespace": "default"}}
    python = {"ansible_python_interpreter": environment.CONTROLLER_PYTHON}
    results = host(listing(), task("kubeconfig", path="~/config", contexts=[edited], vars=python), listing())
    assert namespace_of(results[2]) == "default"


def test_what_the_controller_lacks_is_said_to_be_the_controllers(host, solo):
    results = host(
        task("k8s_apply", src="none.yml", fails=True),
        task("pod_copy", pod="solo", local_path="none", remote_path="/tmp/none", fails=True),
        task("helm_info", name="store", namespace="default", binary_path="/none", fails=True),
    )
    assert all("the task runs on the controller" in result["msg"] for result in results)


def test_a_shipped_task_that_lacks_helm_names_the_variable(player):
    result = player("ssh").one(task("helm_plugin_info", binary_path="/none", fails=True))
    assert (result["reason"], "windlass_ssh_tunnel: true" in result["msg"]) == ("MissingProgram", True)


@pytest.mark.core
def test_each_host_has_its_own_forward_on_the_controller_until_the_run_ends(kubectl, tmp_path):
    kubectl.start(pod(spec=pod_spec(container("exec nc -ll -p 7000 -e echo hello"))))
    with sshd.running() as first, sshd.running() as second:
        host, forward = Host(tmp_path, kubectl, first), {"name": "solo", "port": 7000}
        with forwarding(host, forward, forward, {**forward, "vars": second}) as run:
            assert run.ports[0] == run.ports[1] != run.ports[2]
            assert received(connect(run.ports[2])) == b"hello\n"
            sshd.end_shared_connection(first, "stop")
            assert received(connect(run.ports[0])) == b"hello\n"
    eventually(lambda: not any(map(is_listening, run.ports)), seconds=20)


def test_a_written_kubeconfig_does_not_name_the_hosts_loopback(host, kubectl, access, tmp_path):
    cluster = json.loads(host.config())["clusters"][0]["cluster"]
    with contextlib.closing(Distant(access.server)) as link:
        host.store(cluster={**cluster, "server": link.url.replace("http", "https"), "tls-server-name": "kubernetes"})
        result = host.one(task("service_account_token", name="default", kubeconfig_dest="ci"))
    assert result["server"] == yaml.safe_load((tmp_path / "ci").read_text())["clusters"][0]["cluster"]["server"]
    assert result["server"] == access.server
