"""Any `Array` as a LiberTEM data set, so that UDFs run on files that LiberTEM cannot open.

>>> import hyperslab.libertem
>>> dataset = hyperslab.libertem.load(context, hs.open_raw(...))
>>> context.run_udf(dataset, udf)

Importing this module also makes `context.load("hyperslab", array)` work.
"""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from libertem.common import Shape, Slice
from libertem.io.dataset import register_dataset_cls
from libertem.io.dataset.base import DataSet, DataSetMeta, DataTile, Partition
from numpy.typing import DTypeLike, NDArray
from sparseconverter import for_backend

from ._array import Array
from ._errors import ArgumentError

__all__ = ["HyperslabDataSet", "load"]

# Tiles are cut from reads of about this many bytes, which share the cost of a call and of any chunks.
_READ_BYTES = 16 << 20


def load(context: Any, array: Array, sig_dims: int = 2) -> "HyperslabDataSet":
    """Wraps an array for a LiberTEM `Context`. UDFs see stored values, and the last `sig_dims` axes as a frame."""
    dataset: HyperslabDataSet = context.load("hyperslab", array, sig_dims=sig_dims)
    return dataset


class HyperslabDataSet(DataSet):
    """Workers get a short description of the array, open it themselves, and read only the frames that are chosen."""

    def __init__(
        self, array: Array, sig_dims: int = 2, io_backend: Any = None, num_partitions: int | None = None
    ) -> None:
        super().__init__(io_backend=io_backend, num_partitions=num_partitions)
        if not isinstance(array, Array) or array.dtype.kind not in "biufc" or not array.size:
            raise ArgumentError(f"a data set needs an hs.Array that holds numbers, not {array!r}")
        if not 0 < sig_dims < array.ndim:
            raise ArgumentError(f"frames of {sig_dims} axes leave no scan in an array of shape {array.shape}")
        shape = Shape(array.shape, sig_dims=sig_dims)
        self._array = array
        self._image_count = self._nav_shape_product = shape.nav.size
        self._sync_offset_info = self.get_sync_offset_info()
        self._meta = DataSetMeta(shape=shape, raw_dtype=array.dtype, image_count=shape.nav.size)

    def initialize(self, executor: Any) -> Self:
        return self

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    @property
    def shape(self) -> Any:
        return self._meta.shape

    def check_valid(self) -> bool:
        return True

    def get_num_partitions(self) -> int:
        return int(min(super().get_num_partitions(), self._image_count))

    def get_partitions(self) -> Iterator["_Partition"]:
        return (_Partition(self._array, self._meta, part) for part, _, _ in self.get_slices())

    def need_decode(self, read_dtype: DTypeLike, roi: Any, corrections: Any) -> bool:
        """Tiles are always copies, so LiberTEM should size them for the cache."""
        return True


class _Partition(Partition):
    def __init__(self, array: Array, meta: Any, part: Any) -> None:
        super().__init__(meta=meta, partition_slice=part, io_backend=None, decoder=None)
        self._array = array
        self._corrections: Any = None

    def get_locations(self) -> None:
        return None

    def set_corrections(self, corrections: Any) -> None:
        self._corrections = corrections

    def get_tiles(
        self, tiling_scheme: Any, dest_dtype: DTypeLike = "float32", roi: Any = None, array_backend: Any = None
    ) -> Iterator[Any]:
        scheme = tiling_scheme.adjust_for_partition(self)
        # With a region, a tile's origin counts chosen frames only.
        origin = self.slice.origin[0]
        positions = np.arange(origin, origin + self.slice.shape[0])
        if roi is not None:
            chosen = np.asarray(roi.todense() if hasattr(roi, "todense") else roi).reshape(-1)
            origin, positions = int(np.count_nonzero(chosen[:origin])), positions[chosen[positions]]
        for frames in self._stacks(positions, scheme.depth):
            for number, part in scheme.slices:
                tile = np.ascontiguousarray(frames[(slice(None), *part.get(sig_only=True))], dest_dtype)
                shape = Shape(tile.shape, sig_dims=part.shape.sig.dims)
                place = Slice(origin=(origin, *part.origin), shape=shape)
                if self._corrections is not None:
                    self._corrections.apply(tile, place)
                tile = for_backend(tile, array_backend or self.meta.array_backends[0], strict=False)
                yield DataTile(tile, tile_slice=place, scheme_idx=number)
            origin += len(frames)

    def _stacks(self, positions: NDArray[Any], depth: int) -> Iterator[NDArray[Any]]:
        """The frames at these flat positions of the scan, `depth` at a time."""
        stack_bytes = depth * math.prod(self.meta.shape.sig) * self._array.dtype.itemsize
        step = depth * max(_READ_BYTES // stack_bytes, 1)
        for start in range(0, len(positions), step):
            frames = self._array[np.unravel_index(positions[start : start + step], tuple(self.meta.shape.nav))]
            yield from (frames[first : first + depth] for first in range(0, len(frames), depth))


register_dataset_cls("hyperslab", f"{__name__}.{HyperslabDataSet.__name__}")
