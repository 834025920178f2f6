"""What every way of opening takes."""

from collections.abc import Mapping
from typing import Any

from . import _native
from ._frames import flag

StorageOptions = Mapping[str, Any]


def native_options(
    storage_options: StorageOptions | None, allow_outside: bool = False, allow_incomplete: bool = False
) -> _native.Options:
    storage = None
    if storage_options is not None:
        # Its import takes as long as that of all the rest, and local files do without.
        from ._storage import arrange

        storage = arrange(storage_options)
    return _native.Options(flag(allow_outside, "allow_outside"), flag(allow_incomplete, "allow_incomplete"), storage)
