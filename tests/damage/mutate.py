"""Reads damaged copies of sources, in a process of its own with limited memory and time.

Usage: mutate.py COUNT CHECKSUMMED SOURCE...

Each source is damaged COUNT times, in one of the files of the folder that is named for its seed. If CHECKSUMMED is not
empty, only the files that match that pattern are damaged, and every answer must be a refusal or the right one.
"""

import faulthandler
import math
import sys
import warnings
from pathlib import Path

import numpy as np

import hyperslab as hs

ADDRESS_SPACE = 4 << 30
SECONDS = 10


def answers(source):
    """What the source says to each question that it does not refuse."""
    found = {}

    def ask(question, get, *arguments):
        try:
            found[question] = get(*arguments)
        except hs.Error as error:
            if "cannot allocate" in str(error) or "internal error" in str(error):
                raise
        return found.get(question)

    if (root := ask("root", hs.open, source)) is None:
        return {}
    below = ask("walk", lambda: list(root.walk())) if isinstance(root, hs.Group) else None
    for path, node in [("/", root), *(below or [])]:
        for question in GROUP_QUESTIONS if isinstance(node, hs.Group) else ARRAY_QUESTIONS:
            ask((path, question.__name__), question, node)
    return {question: answer for question, answer in found.items() if question not in ("root", "walk")}


def attributes(node):
    return dict(node.attrs)


def names(group):
    return list(group), group.dimensions


def netcdf_variables(group):
    return [(name, array.dtype(), dims) for name, array, dims, _ in group._handle.netcdf_view()[0]]


def description(array):
    return array.shape, array.dtype, array.dims, array.fill_value


def values(array):
    if array.shape is None or array.dtype.itemsize > 10**4:
        return None
    return array[()] if math.prod(array.shape) < 10**5 else array[tuple(slice(3) for _ in array.shape)]


GROUP_QUESTIONS = [attributes, names, netcdf_variables]
ARRAY_QUESTIONS = [attributes, description, values]


def damaged_copies(rng, original):
    # Much of a small file can be zero padding, and damage matters next to what is not.
    places = np.flatnonzero(np.convolve(original != 0, np.ones(8))[: len(original)])
    while True:
        if not len(places) or rng.random() < 0.1:
            yield original[: rng.integers(len(original))]
            continue
        damaged = original.copy()
        for place in rng.choice(places, rng.choice([1, 1, 1, 4, 30])):
            damaged[place] ^= 0xFF if rng.random() < 0.2 else 1 << rng.integers(8)
        yield damaged


def mutate(source, count, checksummed):
    """Returns how many copies were refused, in part or whole."""
    folder = next(folder for folder in (source, *source.parents) if folder.name.isdigit())
    rng, right, refused = np.random.default_rng(int(folder.name)), answers(source), 0
    assert right, f"{source} is refused as it is"
    originals = {file: np.fromfile(file, "u1") for file in sorted(folder.rglob(checksummed or "*")) if file.is_file()}
    copies = [(file, damaged_copies(rng, original)) for file, original in originals.items()]
    for _ in range(count):
        file, damaged = copies[rng.integers(len(copies))]
        next(damaged).tofile(file)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        print(file, flush=True)
        found = answers(source)
        if checksummed:
            # The checksums of a zip archive cover the content of its files, and not their names.
            covered = [key for key in found if source.suffix != ".zip" or (key in right and key[0] != "/")]
            np.testing.assert_equal({key: found[key] for key in covered}, {key: right.get(key) for key in covered})
        refused += len(found) < len(right)
        originals[file].tofile(file)
    return refused


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    warnings.simplefilter("ignore")
    count, checksummed, *sources = sys.argv[1:]
    assert sum(mutate(Path(source), int(count), checksummed) for source in sources), "no damage was noticed"
