"""An Ansible callback that writes each task's result to the file in RECORD_TO, one JSON line each."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "record"

    def _record(self, outcome, **flags):
        result = outcome.result if hasattr(outcome, "result") else outcome._result
        with open(os.environ["RECORD_TO"], "a") as file:
            print(json.dumps({**result, "failed": False, **flags}, default=str), file=file)

    def v2_runner_on_ok(self, result):
        self._record(result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._record(result, failed=True)

    def v2_runner_on_skipped(self, result):
        self._record(result, skipped=True)

    def v2_runner_on_unreachable(self, result):
        self._record(result)
