import base64
import json
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from tests.integration.support.http_server import serving
from tests.integration.test_auth import config_for, users, whoami

pytestmark = pytest.mark.client


@pytest.fixture
def issuer(kubectl):
    """Gives a token that the cluster accepts. A refresh token that starts with once- is replaced when it is used."""
    token, state = kubectl.account("renewed"), SimpleNamespace(valid={"lasting", "once-1"}, logins=[])

    def answer(call):
        if (call.method, call.target) == ("GET", "/.well-known/openid-configuration"):
            return 200, {"token_endpoint": f"{state.url}/token"}
        form = parse_qs(call.body.decode())
        (given,) = form.pop("refresh_token")
        assert (call.method, call.target, form) == (
            "POST",
            "/token",
            {"grant_type": ["refresh_token"], "client_id": ["cli"]},
        )
        state.logins.append(call.headers["Authorization"])
        if given not in state.valid:
            return 400, {"error": "invalid_grant"}
        if not given.startswith("once-"):
            return 200, {"id_token": token}
        state.valid.remove(given)
        return 200, {"id_token": token, "refresh_token": "next-refresh"}

    with serving(answer) as state.url:
        yield state


@pytest.fixture
def kubeconfig(access, issuer, tmp_path):
    def write(name, refresh_token, **more):
        config = {"idp-issuer-url": issuer.url, "client-id": "cli", "id-token": "expired-id", **more}
        provider = {"name": "oidc", "config": {**config, "refresh-token": refresh_token}}
        (tmp_path / name).write_text(f"# Mine.\n{json.dumps(config_for(access, **{'auth-provider': provider}))}")
        return str(tmp_path / name)

    return write


@pytest.mark.ways
@pytest.mark.no_tunnel
def test_a_rejected_token_is_renewed_and_saved_only_on_request(call, issuer, kubeconfig):
    results = call(
        whoami(kubeconfig=kubeconfig("untouched", "lasting", **{"client-secret": "a+b/c:d"})),
        whoami(kubeconfig=kubeconfig("saved", "lasting"), persist_config=True),
        whoami(kubeconfig=kubeconfig("forbidden", "once-1"), persist_config=False),
        whoami(kubeconfig=kubeconfig("revoked", "revoked-refresh"), fails=True),
    )
    assert users(results[:3]) == ["renewed"] * 3
    kept = ["expired-id" in (call.folder / name).read_text() for name in ("untouched", "saved", "forbidden")]
    assert kept == [True, False, True]
    assert "could not be saved" in results.warnings
    assert "Log in again" in results[3]["msg"]
    assert issuer.logins[0] == f"Basic {base64.b64encode(b'cli:a%2Bb%2Fc%3Ad').decode()}"


def test_a_rotated_refresh_token_is_saved_once_for_all_forks(play_in_worker, issuer, kubeconfig, tmp_path):
    path = Path(kubeconfig("config", "once-1"))
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    before = path.stat()
    assert users(play_in_worker(whoami(kubeconfig=str(tmp_path / "link")), hosts=4)) == ["renewed"] * 4
    assert len(issuer.logins) == 1
    assert path.read_text().startswith("# Mine.")
    assert "next-refresh" in path.read_text()
    assert (path.stat().st_mode, path.stat().st_ino != before.st_ino) == (before.st_mode, True)
