"""Pods keep changing while the clock runs, so that a server gains nothing by remembering replies.

The changes come from a process of their own: a thread would take turns with the timing client.
"""

import multiprocessing
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Event
from pathlib import Path
from random import Random
from typing import Self

from bench.dataset import Dataset
from bench.rig import objects
from bench.rig.kube import Kube

CHANGES_PER_SECOND = 10
SETTLE_SECONDS = 1
LIVE: tuple[objects.PodState, ...] = ("Running", "CrashLoopBackOff")


class Restarts:
    """Restarts containers, keeping the shares of the pods' states as they are."""

    def __init__(self, kube: Kube, data: Dataset) -> None:
        self._kube = kube
        self._pods = [pod for pod in data.pods if pod.state in LIVE]
        # Unseeded: the API server sends no event for a status that an earlier run has already written.
        self._rng = Random()

    def one(self) -> str:
        """Change one pod and return its new container's id, which no other event holds."""
        pod = self._rng.choice(self._pods)
        status = objects.pod_status(objects.pod_state(self._rng, LIVE), pod.app, self._rng)
        self._kube.patch(objects.named("v1", "Pod", pod.name, pod.namespace), {"status": status}, "status")
        return str(status["containerStatuses"][0]["containerID"])


class Churn:
    """Steady restarts from entering to leaving."""

    def __init__(self, kubeconfig: Path, data: Dataset) -> None:
        context = multiprocessing.get_context("spawn")
        self._wanted = context.Event()
        self._process = context.Process(target=_churn, args=(kubeconfig, data, self._wanted), daemon=True)

    def __enter__(self) -> Self:
        self._process.start()
        if not self._wanted.wait(60):
            raise RuntimeError("the process that changes pods did not start")
        return self

    def __exit__(self, failure: type[BaseException] | None, *exc_info: object) -> None:
        lasted = self._process.is_alive()
        self._process.kill()
        self._process.join()
        if not (lasted or failure):
            raise RuntimeError("pods stopped changing during the run, so its figures do not count")

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._wanted.clear()
        time.sleep(SETTLE_SECONDS)
        try:
            yield
        finally:
            self._wanted.set()


def _churn(kubeconfig: Path, data: Dataset, wanted: Event) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    with Kube(kubeconfig) as kube:
        restarts = Restarts(kube, data)
        wanted.set()
        while parent and parent.is_alive():
            due = time.monotonic() + 1 / CHANGES_PER_SECOND
            if wanted.is_set():
                restarts.one()
            time.sleep(max(0, due - time.monotonic()))
