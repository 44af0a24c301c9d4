"""Stand-ins for an ecosystem's kinds, which allow any fields."""

from contextlib import contextmanager

from bench.rig.waiting import wait_for


@contextmanager
def kinds(kube, *names):
    """Each name is group/Kind, served as v1. Leaving removes them, and waits until the cluster has."""
    made = [kube.crd(*name.split("/")) for name in names]
    try:
        yield made
    finally:
        for definition in filter(kube.exists, made):
            kube.delete(definition)
        wait_for(lambda: not any(map(kube.exists, made)), "the kinds to go")


def followed(api, *types):
    """A new kind refuses watches for a moment. Until Drover's is taken, its lists warn and wait for no write."""
    for type in types:
        url = f"/v1/{type}"
        wait_for(lambda url=url: (reply := api.get(url)).is_success and "warning" not in reply.headers, type)
