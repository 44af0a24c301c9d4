"""The objects that change, and the part of them that each subscriber may see and asks for."""

from dataclasses import dataclass
from random import Random

from bench.rig.kube import Kube, rule

NAMESPACES = tuple(f"churn-{n}" for n in range(10))
NAMES = tuple(f"item-{n}" for n in range(40))
LABEL = "tier"
TIERS = ("web", "queue", "store")


@dataclass(frozen=True)
class View:
    """An empty field puts no limit on it."""

    user: str
    namespaces: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    tier: str = ""

    def allows(self, id: str) -> bool:
        namespace, _, name = id.partition("/")
        return (not self.namespaces or namespace in self.namespaces) and (
            not self.names or name in self.names
        )

    def shows(self, id: str, tier: str) -> bool:
        return self.tier in ("", tier) and self.allows(id)

    def grant(self, kube: Kube) -> None:
        rules = [rule("get list watch", "configmaps", names=sorted(self.names))]
        for namespace in sorted(self.namespaces) or [""]:
            kube.grant(self.user, rules, namespace)


def draw_views(count: int, rng: Random) -> list[View]:
    """In turn: everything, one namespace, several, named objects, and a selector."""

    def some(among: tuple[str, ...], size: int) -> frozenset[str]:
        return frozenset(rng.sample(among, size))

    def draw(n: int) -> View:
        user = f"reader-{n}"
        return (
            View(user),
            View(user, some(NAMESPACES, 1)),
            View(user, some(NAMESPACES, 3)),
            View(user, some(NAMESPACES, 2), some(NAMES, 3)),
            View(user, tier=rng.choice(TIERS)),
        )[n % 5]

    return [draw(n) for n in range(count)]
