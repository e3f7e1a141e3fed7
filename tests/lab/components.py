"""Keys, configuration files and command lines for the parts of the cluster."""

import json
import subprocess
from pathlib import Path

from tests.lab.image import IMAGE
from tests.lab.settings import KUBERNETES_VERSION, PROGRAMS

NODE_NAME = "lab"
# The second node takes only the pods that tolerate its taint, so that draining it disturbs no other test.
SPARE_NODE = "spare"
SPARE_TAINT = "windlass.test/spare"
SCRATCH = Path("/run/lab")
PKI = SCRATCH / "pki"
ADMIN_KUBECONFIG = SCRATCH / "super-admin.conf"
SERVICE_RANGE = "10.96.0.0/16"

CONTAINERD_CONFIG = f"""
version = 2
root = "{{folder}}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{IMAGE}"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "{PROGRAMS}/lib/cni"
  conf_dir = "{{folder}}/cni"
[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = "{SCRATCH}/registries"
"""
KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": f"{PKI}/ca.crt"}},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "clusterDNS": ["10.96.0.10"],
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "1Mi"},
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "maxPods": 250,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": f"{SCRATCH}/volume-plugins",
}


def write_configuration(address, state, version):
    kubeadm = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    initial = {
        **kubeadm,
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": address},
        "nodeRegistration": {"name": NODE_NAME, "criSocket": "unix:///run/containerd/containerd.sock"},
    }
    cluster = {
        **kubeadm,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": KUBERNETES_VERSION,
        "certificatesDir": str(PKI),
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"serviceSubnet": SERVICE_RANGE},
    }
    (SCRATCH / "kubeadm.yaml").write_text(f"{json.dumps(initial)}\n---\n{json.dumps(cluster)}\n")
    for phase in (["certs", "all"], ["kubeconfig", "all", f"--kubeconfig-dir={SCRATCH}"]):
        command = ["kubeadm", "init", "phase", *phase, f"--config={SCRATCH}/kubeadm.yaml"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    # The tests declare their plain-HTTP registries there.
    (SCRATCH / "registries").symlink_to(state / "registries")
    # Without cgroups for pods, the kubelet can panic when it takes a restarting container's limits for a resize.
    common = {"featureGates": {"InPlacePodVerticalScaling": False}} if version == KUBERNETES_VERSION else {}
    _write_node_configuration(NODE_NAME, "10.244.0.0/22", **common)
    taints = [{"key": SPARE_TAINT, "effect": "NoSchedule"}]
    _write_node_configuration(
        SPARE_NODE, "10.244.4.0/22", **common, port=10260, healthzPort=10261, registerWithTaints=taints
    )


def _write_node_configuration(name, subnet, **kubelet):
    folder = SCRATCH / name
    addresses = {"type": "host-local", "ranges": [[{"subnet": subnet}]]}
    bridge = {"type": "bridge", "bridge": name, "isDefaultGateway": True, "hairpinMode": True, "ipam": addresses}
    (folder / "cni").mkdir(parents=True)
    (folder / "cni/lab.conflist").write_text(json.dumps({"cniVersion": "1.0.0", "name": name, "plugins": [bridge]}))
    (folder / "containerd.toml").write_text(CONTAINERD_CONFIG.format(folder=folder))
    (folder / "kubelet.json").write_text(json.dumps({**KUBELET_CONFIG, **kubelet}))


def flags(**options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def node_arguments(name, address):
    """The command lines of the programs that every node runs."""
    return {
        "containerd": flags(config=SCRATCH / name / "containerd.toml"),
        "kubelet": flags(
            config=SCRATCH / name / "kubelet.json",
            cert_dir=SCRATCH / name / "kubelet-pki",
            container_runtime_endpoint="unix:///run/containerd/containerd.sock",
            hostname_override=name,
            kubeconfig=ADMIN_KUBECONFIG,
            node_ip=address,
            root_dir=SCRATCH / name / "kubelet",
        ),
    }


def control_plane_arguments(address):
    return {
        "etcd": flags(data_dir=SCRATCH / "etcd"),
        "kube-apiserver": flags(
            advertise_address=address,
            allow_privileged="true",
            authorization_mode="Node,RBAC",
            client_ca_file=PKI / "ca.crt",
            etcd_servers="http://127.0.0.1:2379",
            kubelet_client_certificate=PKI / "apiserver-kubelet-client.crt",
            kubelet_client_key=PKI / "apiserver-kubelet-client.key",
            kubelet_preferred_address_types="InternalIP",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=PKI / "sa.pub",
            service_account_signing_key_file=PKI / "sa.key",
            service_cluster_ip_range=SERVICE_RANGE,
            tls_cert_file=PKI / "apiserver.crt",
            tls_private_key_file=PKI / "apiserver.key",
        ),
        "kube-controller-manager": flags(
            flex_volume_plugin_dir=SCRATCH / "volume-plugins",
            kube_api_burst=400,
            kube_api_qps=200,
            kubeconfig=ADMIN_KUBECONFIG,
            leader_elect="false",
            root_ca_file=PKI / "ca.crt",
            secure_port=0,
            service_account_private_key_file=PKI / "sa.key",
        ),
        "kube-scheduler": flags(kubeconfig=ADMIN_KUBECONFIG, leader_elect="false", secure_port=0),
        # Both nodes are in one network namespace, so one proxy serves them. It changes no machine-wide setting.
        "kube-proxy": flags(
            conntrack_max_per_core=0,
            conntrack_tcp_timeout_close_wait=0,
            conntrack_tcp_timeout_established=0,
            hostname_override=NODE_NAME,
            kubeconfig=ADMIN_KUBECONFIG,
            masquerade_all="true",
            oom_score_adj=0,
        ),
    }
