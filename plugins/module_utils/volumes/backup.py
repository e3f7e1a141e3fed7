"""Save a volume to a tar archive, and restore it from one."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ..errors import Failure, InvalidArguments
from ..kube.objects import POD, Object, Ref, dig, is_terminating, uid_of
from ..pods.command import Container
from ..pods.scratch import remove_abandoned, scratch_folder
from ..signals import Interrupted
from ..text import join_some, printable
from .archive import COMPRESSED_SUFFIXES, InvalidArchive, origin_of, read_listing
from .claims import Claim, shows_whole_volume
from .downtime import Downtime
from .helper_pod import HelperPod
from .listing import TOP, Listing, below_top, differences, has_data
from .mounted import MountedVolume
from .pod_manifest import MOUNT_PATH

_PRIVATE = 0o600


@dataclass
class VolumeBackup:
    """One save or restore of a claim's volume, to or from the archive at `path`.

    Afterwards, `listing` is what the archive holds, and `differences` is how the volume differed from the archive
    before the task. `kept` is the new path of a file that was renamed instead of being overwritten.
    """

    claim: Claim
    helper: HelperPod
    downtime: Downtime
    path: str
    may_replace: bool
    timeout: float
    on_change: Callable[[], None]
    listing: Listing = field(default_factory=dict)
    differences: list[str] = field(default_factory=list)
    kept: str | None = None
    replaces_data: bool = False
    assumption: str = ""  # Why check mode could not compare.

    def save(self) -> None:
        """Stop the workloads, and write a verified archive of the volume unless the existing one matches it."""
        path, found = os.path.realpath(self.path), self._read_claim()
        if dig(found, "status", "phase") != "Bound":
            raise Failure("NotFound", f"{self.claim.ref} has no volume yet, so there is nothing to save.")
        if os.path.exists(path) and not os.path.isfile(path):
            raise InvalidArguments(f"{printable(self.path)} is not a file.")
        self._create_helper(found, read_only=True)
        # Abandoned scratch folders are removed only after the helper pod has locked other runs out of this claim.
        folder, old = os.path.dirname(path), _old_listing(path)
        if remove_abandoned([folder], dry_run=self._check_mode):
            self.on_change()
        origin = f"windlass.cluster claim {uid_of(found)}"
        if self._check_mode:
            self.downtime.stop()
            if self._predict(lambda volume: self._needs_saving(volume, old, path)):
                self._keep_if_foreign(path, old, origin)
            return
        os.makedirs(folder, exist_ok=True)
        with scratch_folder(folder) as scratch:
            volume, draft = self._mounted(found), os.path.join(scratch, "archive")
            self.downtime.stop()
            if self._needs_saving(volume, old, path):
                complaints = volume.pack(self.listing, draft, self.path.endswith(COMPRESSED_SUFFIXES), origin)
                # A failure to start the workloads must not lose the archive. The caller starts them again in any case,
                # and reports that failure.
                with contextlib.suppress(Failure):
                    self.downtime.start(self.helper.is_ours)
                self._verify(draft, complaints)
                self._keep_if_foreign(path, old, origin)
                os.replace(draft, path)
                self.on_change()

    def restore(self) -> None:
        """Replace the volume's data with the archive's if they differ, with the workloads stopped meanwhile."""
        found = self._read_claim()
        if not os.path.exists(self.path):
            raise Failure("NotFound", f"There is no archive {printable(self.path)} on the host that runs this task.")
        self.listing = read_listing(self.path)
        self._create_helper(found, read_only=False)
        if self._check_mode:
            if self._predict(self._needs_restoring) or _is_exclusive(found):
                self.downtime.stop()
            return
        volume = self._mounted(found)
        if volume.remove_leftovers():
            self.on_change()
        if self._needs_restoring(volume):
            self.downtime.stop()
            self._replace_data(volume)
            self.downtime.start(self.helper.is_ours)
            volume.remove_leftovers()

    @property
    def _check_mode(self) -> bool:
        return self.claim.session.check_mode

    def _read_claim(self) -> Object:
        found = self.claim.session.client.get_existing(self.claim.ref)
        if dig(found, "spec", "volumeMode") == "Block":
            raise InvalidArguments(f"{self.claim.ref} is a raw block device, which has no files.")
        if is_terminating(found):
            raise Failure("Terminating", f"{self.claim.ref} is being deleted, so no new pod can mount it.")
        return found

    def _create_helper(self, found: Object, read_only: bool) -> None:
        """Create the helper pod. Call this while the app's pod still shows which node has the volume."""
        users = self.claim.users()
        if _is_exclusive(found):
            self._refuse_users(users, "only one pod at a time can mount it")
        templates = [workload["spec"]["template"] for workload in self.downtime.workloads.values()]
        templates.sort(key=lambda template: not self.claim.volumes_in(template))
        self.helper.create(next(iter(users + templates), None), read_only)

    def _mounted(self, found: Object) -> MountedVolume:
        if _is_exclusive(found):
            self.downtime.stop()
        container = self.helper.running(is_bound=dig(found, "status", "phase") == "Bound")
        return MountedVolume(container, MOUNT_PATH, self.claim.ref, self.timeout)

    def _predict(self, needs_work: Callable[[MountedVolume], bool]) -> bool:
        """Return whether a real run would change anything, by calling `needs_work` on the volume.

        Check mode starts no pod, so it reads through a running container that mounts the whole volume. If there is
        none, it warns and assumes a change.
        """
        session = self.claim.session
        containers = [
            (Container(session, Ref.of(POD, pod), container["name"]), mount["mountPath"])
            for pod in self.claim.users()
            for container, mount in self.claim.mounts_in(pod)
            if dig(pod, "status", "phase") == "Running" and shows_whole_volume(container, mount)
        ]
        for container, folder in containers[:3]:
            try:
                is_needed = needs_work(MountedVolume(container, folder, self.claim.ref, self.timeout))
                break
            except Failure as failure:
                if failure.reason not in ("CopyFailed", "MissingProgram", "ExecFailed", "BadRequest"):
                    raise
        else:
            is_needed = True
            self.assumption = f"No running pod can show the files of {self.claim.ref}, so check mode assumes a change."
            session.warn(self.assumption)
        if is_needed:
            self.on_change()
        return is_needed

    def _needs_saving(self, volume: MountedVolume, old: Listing | None, path: str) -> bool:
        volume.check_no_interrupted_restore()
        self.listing = volume.listing()
        if (old is None or has_data(old)) and not (has_data(self.listing) or self.may_replace):
            raise Failure(
                "NotEmpty",
                f"{self.claim.ref} has no files, and {printable(self.path)} may be the only copy of those it had. "
                "Restore it, or save to another path. To overwrite it all the same, set replace.",
            )
        self.differences = differences(self.listing, old or {})
        if not self.differences and stat.S_IMODE(os.stat(path).st_mode) != _PRIVATE:
            if not self._check_mode:
                os.chmod(path, _PRIVATE)
            self.on_change()
        return bool(self.differences)

    def _keep_if_foreign(self, path: str, old: Listing | None, origin: str) -> None:
        """Rename the file at `path`, unless it was saved from this claim, has no data, or may be replaced.

        Claims are told apart by UID. After a disaster, a new claim of the same name must not overwrite the archive of
        the old one.
        """
        if self.may_replace or (old is not None and (not has_data(old) or origin_of(path) == origin)):
            return
        stem, suffix = re.split(r"(?=(?:\.tar|\.tar\.gz|\.tgz)?\Z)", path, maxsplit=1)
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(os.stat(path).st_mtime))
        names = (f"{stem}.{stamp}-{number}{suffix}" for number in itertools.count(1))
        self.kept = next(name for name in names if not os.path.lexists(name))
        if not self._check_mode:
            os.rename(path, self.kept)
        whose = "is damaged or no archive" if old is None else "was not saved from this claim"
        self.claim.session.warn(f"{printable(self.path)} {whose}, so it is kept as {printable(self.kept)}.")

    def _verify(self, draft: str, complaints: str) -> None:
        """Fail unless the new archive matches the listing that was read before it.

        If two readings agree, the archive shows a state that the volume really had.
        """
        if found := differences(self.listing, read_listing(draft)):
            cause = f"tar said: {complaints}." if complaints else ""
            raise Failure(
                "CopyFailed",
                f"Nothing was saved, because two readings of the volume of {self.claim.ref} differ: "
                f"{join_some(found, 3, '; ')}. Name what writes to it in stop. {cause}".rstrip(),
            )

    def _needs_restoring(self, volume: MountedVolume) -> bool:
        volume.check_no_interrupted_restore()
        present, wanted = below_top(volume.listing()), below_top(self.listing)
        self.differences = differences(present, wanted)
        self.replaces_data = bool(self.differences) and has_data(present)
        if self.replaces_data and not self.may_replace:
            raise Failure(
                "NotEmpty",
                f"{self.claim.ref} has other data than the archive: {join_some(self.differences, 3, '; ')}. "
                "To delete that data and restore, set replace.",
            )
        if self.differences and present:
            self._refuse_users(self._dependent_pods(), "it would lose the files that it has open")
        return bool(self.differences)

    def _replace_data(self, volume: MountedVolume) -> None:
        may_be_exchanging = False
        try:
            volume.unpack(self.path, self.listing)
            # An operator may have started the workloads again.
            if (pods := self._dependent_pods()) and below_top(volume.listing()):
                self._refuse_users(pods, "it would lose the files that it has open", after_stop=True)
            may_be_exchanging = True
            volume.exchange(self.listing.get(TOP), self.may_replace)
        except (Failure, Interrupted) as error:
            if may_be_exchanging and getattr(error, "reason", None) != "CopyFailed":
                self.on_change()
                raise
            with contextlib.suppress(Failure):
                # After a signal, Ansible may not wait long, so the workloads are started first. Otherwise the app
                # should get its free space back before it starts.
                if isinstance(error, Interrupted):
                    self.downtime.start(self.helper.is_ours)
                volume.remove_leftovers()
            raise
        self.on_change()

    def _dependent_pods(self) -> list[Object]:
        return [pod for pod in self.claim.users() if not self.claim.survives_exchange(pod)]

    def _refuse_users(self, users: list[Object], why: str, after_stop: bool = False) -> None:
        stopping = set() if after_stop or not users else {uid_of(pod) for pod in self.downtime.pods()}
        if others := [pod["metadata"]["name"] for pod in users if uid_of(pod) not in stopping]:
            advice = "Something has started it again." if after_stop else "Name its workload in stop, or delete it."
            raise Failure("InUse", f"The pod {join_some(others, 3)} uses {self.claim.ref}, and {why}. {advice}")


def _old_listing(path: str) -> Listing | None:
    """Return the listing of the archive at `path`, which is empty if the file is missing or empty.

    Return None if the file cannot be read as an archive. Other tools may still get data out of it.
    """
    try:
        return read_listing(path) if os.path.exists(path) and os.path.getsize(path) else {}
    except InvalidArchive:
        return None


def _is_exclusive(claim: Object) -> bool:
    return "ReadWriteOncePod" in claim["spec"]["accessModes"]
