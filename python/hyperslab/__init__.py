"""Slice, reduce and rechunk instrument data where it lies.

>>> import hyperslab as hs
>>> granule = hs.open("ATL03.h5")
>>> heights = granule["gt1l/heights/h_ph"][:1000]
"""

from . import _callback, _native  # noqa: F401 (the native module finds _callback already imported)

# Names are imported when they are first used, so that the command starts without NumPy, or even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import reductions
    from ._array import Array
    from ._attributes import Attributes, Empty
    from ._errors import (
        AccessError,
        ArgumentError,
        BadAxisError,
        BadIndexError,
        CorruptError,
        DataWarning,
        Error,
        ExistsError,
        MismatchError,
        NoSuchKeyError,
        NotFoundError,
        OutOfMemoryError,
        StorageError,
        UnsupportedError,
    )
    from ._group import Group
    from ._images import disk, ring, save_png
    from ._open import open, open_raw
    from ._rechunk import rechunk
    from ._reports import StoreChunk, StoreReport, ZarrArray, ZarrReport
    from ._settings import configure, stats
    from ._table import table
    from ._verify import Verified, verify

__version__ = _native.__version__
__all__ = [
    "AccessError",
    "ArgumentError",
    "Array",
    "Attributes",
    "BadAxisError",
    "BadIndexError",
    "CorruptError",
    "DataWarning",
    "Empty",
    "Error",
    "ExistsError",
    "Group",
    "MismatchError",
    "NoSuchKeyError",
    "NotFoundError",
    "OutOfMemoryError",
    "StorageError",
    "StoreChunk",
    "StoreReport",
    "UnsupportedError",
    "Verified",
    "ZarrArray",
    "ZarrReport",
    "configure",
    "disk",
    "open",
    "open_raw",
    "rechunk",
    "reductions",
    "ring",
    "save_png",
    "stats",
    "table",
    "verify",
]

# Searched in this order, so that the usual names cost the fewest imports.
_MODULES = (
    "_errors",
    "_open",
    "_attributes",
    "_settings",
    "_table",
    "_images",
    "_rechunk",
    "_reports",
    "_verify",
    "reductions",
)


def _find(name: str) -> object:
    from importlib import import_module

    for module in _MODULES if name in __all__ else ():
        known = vars(import_module(f".{module}", __name__)) | globals()
        if name in known:
            return globals().setdefault(name, known[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *globals()})


if not TYPE_CHECKING:
    # A type checker that saw this would accept any name.
    __getattr__ = _find

if _native.DEBUG:
    import warnings

    warnings.warn("this is a debug build of hyperslab, which is many times slower", RuntimeWarning, stacklevel=2)
