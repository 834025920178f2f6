"""Slice, reduce and rechunk instrument data where it lies.

>>> import hyperslab as hs
>>> granule = hs.open("ATL03.h5")
>>> heights = granule["gt1l/heights/h_ph"][:1000]
"""

import warnings

from . import _callback, _native, reductions  # noqa: F401 (the native module finds _callback already imported)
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

if _native.DEBUG:
    warnings.warn("this is a debug build of hyperslab, which is many times slower", RuntimeWarning, stacklevel=2)
