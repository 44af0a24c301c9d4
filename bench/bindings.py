"""What thousands of role bindings add to a caller's requests: `python -m bench.bindings`."""

import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from bench.dataset import DATASETS, WRITERS
from bench.fleet import POD_PAGE, compare, fleet, load
from bench.rig.kube import RBAC, Kube, rule
from bench.rig.objects import named
from bench.speed import filled_plane, progress

BINDINGS = 4000


def bind(kube: Kube, namespaces: list[str]) -> None:
    """Both users may do anything with every pod: `one` throughout the cluster, `many` namespace by namespace."""
    granted = kube.grant("one", [rule("*", "*", "*")]).binding

    def bind_in(namespace: str) -> None:
        if namespace not in namespaces:
            kube.create(named("v1", "Namespace", namespace))
        binding = named(f"{RBAC}/v1", "RoleBinding", "many", namespace)
        kube.create(binding | {"roleRef": granted["roleRef"], "subjects": [{"kind": "User", "name": "many"}]})

    empty = [f"empty-{number}" for number in range(BINDINGS - len(namespaces))]
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(bind_in, namespaces + empty))


@click.command()
def main() -> None:
    """Print a Markdown table of a page of pods, and of the schemas, for a user with one binding and with many."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    data = DATASETS["small"]
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as directory,
        filled_plane(Path(directory, "plane"), data) as plane,
        Kube(plane.kubeconfig) as kube,
    ):
        progress(f"Making {BINDINGS} bindings")
        bind(kube, data.namespaces)
        with fleet(plane.kubeconfig, Path(directory), 0) as drover, drover.client() as admin:
            load(drover)
            for heading, path in ("100 pods", POD_PAGE), ("schemas", "/v1/schemas"):
                admin.get(path).raise_for_status()
                users = {"1 binding": "one", f"{BINDINGS:,} bindings": "many"}
                compare(drover, heading, {name: (user, lambda _: path) for name, user in users.items()})  # noqa: B023


if __name__ == "__main__":
    main()
