"""Small stand-ins for results, by which results from different processes are compared."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

Fingerprint = Mapping[str, Any]  # arrays of numbers, and digests as text


def digest(parts: Iterable[np.ndarray]) -> str:
    """Names the type, shape and bytes that the parts would have if joined along their first axis."""
    sha, rows, kinds = hashlib.sha256(), 0, set()
    for part in parts:
        fields = [(name, part.dtype[name]) for name in part.dtype.names or ()]  # without their titles
        kinds.add(f"{np.dtype(fields or part.dtype).descr} {part.shape[1:]}")
        rows += len(part)
        sha.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
    return f"{rows} rows, sha256 {sha.hexdigest()[:32]}, {' and '.join(sorted(kinds))}"


def digests(arrays: Mapping[str, np.ndarray]) -> Fingerprint:
    return {name: digest([array]) for name, array in arrays.items()}


def difference(expected: Fingerprint, found: Fingerprint, tolerance: float) -> str:
    """How two fingerprints differ; empty if they do not. The tolerance is relative to the largest expected value."""
    if odd := set(expected) ^ set(found):
        return f"missing or surplus: {sorted(odd)[:3]}"
    for name in expected:
        want, got = np.asarray(expected[name]), np.asarray(found[name])
        if want.shape != got.shape:
            return f"{name} has shape {got.shape}, not {want.shape}"
        if want.dtype.kind == "U":
            if want != got:
                return f"{name} is {str(got)[:120]}, not {str(want)[:120]}"
        elif not np.allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max()):
            return f"{name} is off by up to {np.abs(got.astype('f8') - want).max():.3g}"
    return ""
