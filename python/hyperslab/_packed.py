"""Arrays on their way into the engine."""

from typing import Any

import numpy as np

from ._errors import ArgumentError

# The type's code, the shape and the bytes, in C order and native byte order.
Packed = tuple[str, tuple[int, ...], bytes]
# Running totals of a reduction: which of its arrays, the bounds of a box of its cells, and their bytes.
Subtotal = tuple[int, list[tuple[int, int]], bytes]


def pack(values: Any, what: str) -> Packed:
    """Takes what NumPy takes, and sparse arrays or a list of them. Masked entries count as zero."""
    dense = [_dense(item) for item in values] if isinstance(values, list | tuple) else _dense(values)
    if isinstance(dense, list) and len(shapes := {np.shape(item) for item in dense}) > 1:
        raise ArgumentError(f"the parts of {what} differ in shape: {sorted(shapes)}")
    array = np.asarray(dense)
    if array.dtype.kind not in "biuf":
        raise ArgumentError(f"{what} must hold real numbers or booleans, not {array.dtype}")
    dtype = array.dtype.newbyteorder("=") if array.itemsize <= 8 else np.dtype(float)
    return dtype.str, array.shape, array.astype(dtype, copy=False).tobytes()


def _dense(values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        return values.filled(0)
    return values.todense() if hasattr(values, "todense") else values
