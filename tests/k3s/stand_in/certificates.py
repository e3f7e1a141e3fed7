"""A cluster's CA and what it signs, made with openssl."""

import hashlib
import ipaddress
import shutil
import subprocess
import time

from . import world

_NEW = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
RENEW_DAYS = 90


def new_authority(folder):
    _make(folder / "server-ca", "/CN=server-ca", 3650, "-addext", "keyUsage=keyCertSign")
    return {"ca": (folder / "server-ca.crt").read_text(), "ca_key": (folder / "server-ca.key").read_text()}


def issue(authority, stem, subject, hosts=("client",)):
    names = ",".join(f"{_kind(host)}:{host}" for host in hosts)
    signing = ["-CA", authority / "server-ca.crt", "-CAkey", authority / "server-ca.key"]
    extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:false"]
    _make(stem, subject, 10 if world.has_fault("old-certificates") else 365, *signing, *extensions)


def is_valid(path, days=0):
    command = ["openssl", "x509", "-in", path, "-noout", "-checkend", str(days * 86400)]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def rotate(data):
    """`k3s certificate rotate`. The next start makes what this deletes."""
    tls = data / "server/tls"
    if tls.exists():
        shutil.copytree(tls, data / f"server/tls-{time.time():.0f}")
    for path in (*tls.glob("*"), *data.glob("agent/*.crt"), *data.glob("agent/*.key")):
        if "-ca." not in path.name:
            path.unlink()


def digest(certificate):
    return hashlib.sha256(certificate.encode()).hexdigest()


def _make(stem, subject, days, *arguments):
    stem.parent.mkdir(parents=True, exist_ok=True)
    files = ["-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
    subprocess.run([*_NEW, "-days", str(days), "-subj", subject, *files, *arguments], check=True, capture_output=True)


def _kind(host):
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "DNS"
    return "IP"
