"""What groups and arrays have in common."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

from . import _native
from ._attributes import Attributes

Handle = TypeVar("Handle", _native.Array, _native.Group)
# A function and its arguments that make the node again. It is what a pickle holds.
Recipe = tuple[Callable[..., Any], tuple[Any, ...]]


class Node(Generic[Handle]):
    """A place in an open source."""

    def __init__(self, handle: Handle, recipe: Recipe) -> None:
        self._handle: Handle = handle
        self._recipe = recipe

    @property
    def name(self) -> str:
        """The absolute path within the source."""
        return self._handle.path

    @property
    def source(self) -> str:
        """The path or URL of the source, without secrets."""
        return self._handle.source

    @cached_property
    def attrs(self) -> Attributes:
        """The attributes, as a read-only mapping."""
        return Attributes(self._place, self._handle.attrs())

    @property
    def _place(self) -> str:
        return self.source if self.name == "/" else f"{self.source}: {self.name}"

    def close(self) -> None:
        """Gives back idle file descriptors at once. Reading again opens what it needs."""
        _native.close_idle_files()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Recipe:
        return self._recipe
