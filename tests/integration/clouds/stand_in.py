"""What the clouds' stand-ins share."""

import calendar
import functools
import re
import threading
import time

from tests.integration.support.playbook import task
from tests.lab.image import IMAGE


class Cloud:
    """`calls` holds the name of each operation. `complaints` holds what the real API would not have understood."""

    def __init__(self, name, door, folder):
        self.name = name
        self.door = door
        self.folder = folder
        self.status = None
        self.registry = None
        self.calls = []
        self.granted_at = None
        self.complaints = []
        self._faults = []
        self._lock = threading.Lock()
        door.admits = self.admits

    def action(self, module, **defaults):
        return functools.partial(task, module, **{"auth": self.auth, "environment": self.env, **defaults})

    def app(self, **options):
        """A workload that starts no pod."""
        return self.action("workload", name="web", namespace=self.name, image=IMAGE, replicas=0)(**options)

    def info(self, **options):
        return self.action("k8s_info", kind="ns", name="default")(**options)

    def inject(self, pattern, action, times=1):
        """`action` is a status, a whole reply, "lose" to drop the reply, or a function to call first."""
        self._faults.append([pattern, action, times])

    def is_in_effect_for(self, obj, propagation):
        """Whether the last grant had reached every server when the object was made. Its time is in whole seconds."""
        created = calendar.timegm(time.strptime(obj["metadata"]["creationTimestamp"], "%Y-%m-%dT%H:%M:%SZ"))
        return created >= int(self.granted_at + propagation)

    def reset(self):
        self._faults = []

    def __call__(self, call):
        with self._lock:
            try:
                return self._with_faults(call)
            except Exception as complaint:
                self.complaints.append(f"{call.method} {call.target}: {complaint!r}")
                raise

    def _with_faults(self, call):
        operation = self.operation(call)
        self.calls.append(operation)
        fault = next((fault for fault in self._faults if fault[2] > 0 and re.search(fault[0], operation)), [0, None, 0])
        action, fault[2] = fault[1], fault[2] - 1
        if isinstance(action, int):
            return self.refusal(call, action)
        if isinstance(action, tuple):
            return action
        if callable(action):
            action()
        reply = self.answer(call, operation)
        if operation.endswith(self.identity_writes):
            self.granted_at = time.time()
        return None if action == "lose" else reply
