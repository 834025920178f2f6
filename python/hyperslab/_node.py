"""What groups and arrays have in common."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Generic, Self, TypeVar

from . import _native
from ._attributes import Attributes
from ._opening import Opening, new_token

Handle = TypeVar("Handle", _native.Array, _native.Group)
# A function and its arguments that make the node again. The first is another node, or for a root its `Opening`.
Recipe = tuple[Callable[..., Any], tuple[Any, ...]]
# How many unpickled groups and arrays a process keeps open for later tasks.
_KEPT_NODES = 128


class Node(Generic[Handle]):
    """A place in an open source."""

    def __init__(self, handle: Handle, recipe: Recipe) -> None:
        self._handle = handle
        self._recipe = recipe

    @cached_property
    def _handle(self) -> Handle:
        """An unpickled node is opened when it is first used, because a scheduler unpickles what it never reads."""
        function, arguments = self._recipe
        handle: Handle = function(*arguments)._handle
        self._opening.check(handle.source)
        return handle

    @property
    def _opening(self) -> Opening:
        opening: Opening = self._recipe[1][0]._opening
        return opening

    @property
    def name(self) -> str:
        """The absolute path within the source."""
        return self._handle.path

    @property
    def source(self) -> str:
        """The path or URL of the source, without secrets. For a list of files, it says how many they are."""
        return self._handle.source

    @cached_property
    def attrs(self) -> Attributes:
        """The attributes, as a read-only mapping."""
        return Attributes(self._place, self._handle.attrs())

    @property
    def _place(self) -> str:
        """For messages. A name from a file may hold what a terminal would obey."""
        place = self.source if self.name == "/" else f"{self.source}: {self.name}"
        return place if place.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in place)

    def close(self) -> None:
        """Gives back idle file descriptors at once. Reading again opens what it needs."""
        _native.close_idle_files()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> Recipe:
        # A copy that was checked against fewer files must not stand in for this one.
        key = self._token, len(self._opening.stamp.referred)
        return _restore, (type(self), key, self._recipe)

    def __dask_tokenize__(self) -> str:
        return self._fingerprint

    @cached_property
    def _token(self) -> str:
        """Stands for this very object in all processes."""
        self._fix_versions()
        return new_token()

    @cached_property
    def _fingerprint(self) -> str:
        """The same for the same part of the same version of a source."""
        from dask.base import tokenize

        self._fix_versions()
        function, arguments = self._recipe
        return str(tokenize(function.__name__, arguments, self._opening.stamp.referred))

    def _fix_versions(self) -> None:
        if isinstance(handle := vars(self).get("_handle"), _native.Array):
            handle.open_references()


@lru_cache(_KEPT_NODES)
def _kept(kind: type, key: tuple[str, int]) -> Any:
    return object.__new__(kind)


def _restore(kind: type, key: tuple[str, int], recipe: Recipe) -> Any:
    node = _kept(kind, key)
    node._recipe, node._token = recipe, key[0]
    return node
