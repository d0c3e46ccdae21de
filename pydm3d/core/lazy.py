"""A mapping whose values are made on request, so that a movie's meshes need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping


class LazyMapping[Key, Value](Mapping[Key, Value]):
    """Has the keys of `sources`, and calls ``load(sources[key])`` at every look-up."""

    def __init__[Source](
        self, sources: Mapping[Key, Source], load: Callable[[Source], Value]
    ) -> None:
        self._sources, self._load = sources, load

    def __getitem__(self, key: Key) -> Value:
        return self._load(self._sources[key])

    def __contains__(self, key: object) -> bool:
        return key in self._sources

    def __iter__(self) -> Iterator[Key]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


def restricted[Key, Value](
    mapping: Mapping[Key, Value], keys: Iterable[Key]
) -> Mapping[Key, Value]:
    """Return a mapping's values for some of its keys, in their order, without making any."""
    return LazyMapping({key: key for key in keys}, mapping.__getitem__)
