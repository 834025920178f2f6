"""Reads damaged copies of a file, in a process of its own with limited memory. Usage: mutate.py FILE SEED COUNT"""

import contextlib
import faulthandler
import math
import sys
import warnings
from pathlib import Path

import numpy as np

import hyperslab as hs


@contextlib.contextmanager
def refusal_is_fine():
    try:
        yield
    except hs.Error as error:
        if "internal error" in str(error):
            raise


def read_all(path):
    root = hs.open(path)
    for _, node in [("/", root), *root.walk()]:
        with refusal_is_fine():
            dict(node.attrs)
        with refusal_is_fine():
            if isinstance(node, hs.Group):
                node._handle.netcdf_view()
            elif node.shape is not None:
                node[()] if math.prod(node.shape) < 10**5 else node[tuple(slice(3) for _ in node.shape)]
                _ = node.dims, node.fill_value


def main(path, seed, count):
    rng, original, copy = np.random.default_rng(seed), np.fromfile(path, "u1"), path.with_name("damaged.h5")
    # Most of a small file is zero padding, and damage matters next to what is not.
    places = np.flatnonzero(np.convolve(original != 0, np.ones(8), "same"))
    for number in range(count):
        damaged = original[: rng.integers(len(original))] if number % 10 == 0 else original.copy()
        for place in rng.choice(places, 0 if number % 10 == 0 else rng.choice([1, 4, 30])):
            damaged[place] ^= rng.choice([1 << rng.integers(8), 0xFF])
        damaged.tofile(copy)
        faulthandler.dump_traceback_later(10, exit=True)
        with refusal_is_fine():
            read_all(copy)


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
