"""Tells quickly where a search cannot find anything.

Most of a cluster's types are small and hold no hit, and asking each of them would take longer than all the rest.
"""

from weakref import WeakKeyDictionary

from gateway.cache.store import Store
from gateway.query.values import fold

# A larger type's own column is quicker than joining its names after each change.
_FEW_ROWS = 256

# With the count of changes at which they were joined.
_names: WeakKeyDictionary[Store, tuple[int, str]] = WeakKeyDictionary()


def may_hold(store: Store, folded_text: str, unhealthy: bool) -> bool:
    """False only if no name holds the text, or if no object is unhealthy where that is asked for."""
    if not len(store.table) or (unhealthy and not store.tally.any_unhealthy):
        return False
    if not folded_text or len(store.table) > _FEW_ROWS:
        return True
    known = _names.get(store)
    if known is None or known[0] != store.changed.count:
        known = _names[store] = store.changed.count, fold("/".join(row.name for row in store.table.rows()))
    return folded_text in known[1]
