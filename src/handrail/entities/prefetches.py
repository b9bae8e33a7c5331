"""The prefetch cache of an instance that has a draft."""

from typing import Any

CACHE = "_prefetched_objects_cache"


class Prefetches(dict[str, Any]):
    """Holds drafted many-to-many members, and notices ``refresh_from_db(fields=...)``, which sends no signal."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.drafted: set[str] = set()
        self.refreshed: set[object] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return (dict, ())

    def __contains__(self, name: object) -> bool:
        # Django asks this of each field that it is about to read again.
        self.refreshed.add(name)
        return super().__contains__(name)

    def pop(self, name: str, *default: Any) -> Any:
        # Django drops the entry before add() and remove(), even of nothing, and would then show the stored members.
        if name in self.drafted and self.get(name) is not None:
            self[name] = self[name].all()
            return self[name]
        return super().pop(name, *default)


def prefetches_of(instance: object) -> Prefetches:
    cache = vars(instance).get(CACHE, {})
    if not isinstance(cache, Prefetches):
        cache = vars(instance)[CACHE] = Prefetches(cache)
    return cache
