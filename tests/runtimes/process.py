"""A worker process, started again after it crashes or hangs."""

import collections
import contextlib
import json
import os
import queue
import subprocess
import threading

from ..support import ROOT
from .wire import REPLY


class Worker:
    def __init__(self, command, environment=None):
        self.command, self.version, self._process = list(map(str, command)), None, None
        self._environment = {"ORT_DISABLE_TELEMETRY": "1", **os.environ, **(environment or {})}

    @staticmethod
    def plain(python):
        """One that runs models in another Python's ONNX Runtime, with default options."""
        return Worker([*python.command, "-m", "tests.runtimes.plain_worker"], python.environment)

    def ask(self, request, timeout):
        if self._process is None:
            self._start()
        with contextlib.suppress(OSError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._reply(timeout)

    def close(self):
        """Ends the process, which frees what its models took."""
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(OSError):
                process.stdin.close()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _start(self):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = subprocess.Popen(
            self.command, cwd=ROOT, env=self._environment, encoding="utf-8", errors="replace", **pipes
        )
        self._replies, complaints = queue.Queue(), collections.deque(maxlen=20)
        threading.Thread(target=_forward, args=(self._process.stdout, self._replies), daemon=True).start()
        threading.Thread(target=complaints.extend, args=(self._process.stderr,), daemon=True).start()
        self.version = self._reply(300).get("version")
        if self.version is None:
            raise SystemExit(f"{' '.join(self.command)} did not start:\n{''.join(complaints)}")

    def _reply(self, timeout):
        try:
            reply = self._replies.get(timeout=timeout)
        except queue.Empty:
            self.close()
            return {"error": f"no answer in {timeout} s"}
        if reply is None:
            self.close()
            return {"error": "the process crashed"}
        return reply


def _forward(lines, replies):
    with lines:
        for line in lines:
            if line.startswith(REPLY) and line.endswith("\n"):
                replies.put(json.loads(line.removeprefix(REPLY)))
    replies.put(None)
