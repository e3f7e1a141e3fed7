"""Log in once for a whole run, and again only when the credential is about to expire or has been rejected."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypedDict, TypeVar

from ... import run_cache
from ...errors import Failure
from ...machine import Machine, SettingsFile
from ...text import mask

Credential = TypeVar("Credential")

RENEW_SECONDS_EARLY = 10
# Where the clouds' tools keep who is logged in.
_LOGIN_FILES = (
    SettingsFile("AWS_CONFIG_FILE", "~/.aws/config"),
    SettingsFile("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    SettingsFile("GOOGLE_APPLICATION_CREDENTIALS", "~/.config/gcloud/application_default_credentials.json"),
    SettingsFile("CLOUDSDK_CONFIG", "~/.config/gcloud", "/application_default_credentials.json"),
    SettingsFile("CLOUDSDK_CONFIG", "~/.config/gcloud", "/active_config"),
    SettingsFile("CLOUDSDK_CONFIG", "~/.config/gcloud", "/configurations/*"),
    SettingsFile("AZURE_CONFIG_DIR", "~/.azure", "/azureProfile.json"),
)


class _Entry(TypedDict):
    """A cached credential, with the times of its login and of its next renewal, in seconds since the epoch."""

    credential: Any
    made_at: float
    renew_at: float


def login_key(
    settings: object, machine: Machine | None = None, program: str = "", variables: Mapping[str, str] | None = None
) -> str:
    """Return a cache key that covers everything that decides the identity of a login.

    That includes the environment and the clouds' login files, because an earlier task may have logged in as someone
    else.
    """
    machine = machine or Machine()
    change_times = machine.change_times(program, _LOGIN_FILES, variables or {})
    return run_cache.key_of(settings, variables, machine.key, change_times, dict(os.environ), os.getcwd())


def seconds_to_keep(lifetime: float | None, margin: float = RENEW_SECONDS_EARLY) -> float:
    """Return how long to use a credential: until `margin` before it expires, but for at least half its life."""
    if lifetime is None:
        return float("inf")
    if lifetime <= 0:
        # A new credential that has expired means that the clocks disagree. Use it, and let the server decide.
        return RENEW_SECONDS_EARLY
    return max(lifetime / 2, lifetime - margin)


class SharedLogin(Generic[Credential]):
    """A credential that the run's workers share.

    `log_in` is told whether the last credential was rejected. It returns a new credential, as JSON data, and the
    seconds for which to keep it.
    """

    def __init__(self, key: str, log_in: Callable[[bool], tuple[Credential, float]], timeout: float) -> None:
        self._key, self._log_in, self._timeout = key, log_in, timeout
        self._lock = threading.Lock()
        self._entry: _Entry | None = None
        self._last_used = threading.local()

    def current(self, rejected: bool = False) -> Credential:
        """Return the credential, logging in if there is none, it is due for renewal or it was `rejected`.

        When several workers or threads are rejected with the same credential, only the first logs in.
        """
        refused = getattr(self._last_used, "made_at", None) if rejected else None

        def if_good(found: _Entry | None) -> _Entry | None:
            is_good = found and found["made_at"] != refused and found["made_at"] <= time.time() < found["renew_at"]
            return found if is_good else None

        with self._lock:
            if not (entry := if_good(self._entry)):
                waiting_since = time.time()
                with run_cache.one_at_a_time(self._key, self._timeout):
                    if not (entry := if_good(run_cache.get(self._key))):
                        run_cache.put(self._key, entry := self._new_entry(rejected, waiting_since))
            self._entry, self._last_used.made_at = entry, entry["made_at"]
            credential: Credential = entry["credential"]
            return credential

    def forget(self) -> None:
        """Drop the credential here and from the run's cache, so that the next use logs in again."""
        with self._lock:
            self._entry = None
            run_cache.put(self._key, None)

    def _new_entry(self, rejected: bool, waiting_since: float) -> _Entry:
        """Log in, and return the cache entry.

        If a login failed while this worker waited for its turn, raise that failure, so that the workers do not repeat
        it one after another.
        """
        key = run_cache.key_of(self._key, "failure", self._timeout)
        if (last := run_cache.get(key)) and last["at"] > waiting_since:
            raise Failure(last["reason"], last["msg"], **last["details"])
        try:
            credential, seconds = self._log_in(rejected)
        except Failure as failure:
            words = {"reason": failure.reason, "msg": mask(failure.msg), "details": failure.details}
            run_cache.put(key, {**words, "at": time.time()})
            raise
        now = time.time()
        return {"credential": credential, "made_at": now, "renew_at": now + seconds}
