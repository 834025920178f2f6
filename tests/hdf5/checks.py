"""Comparisons with h5py and netCDF4, and random selections."""

import warnings

import h5py
import netCDF4
import numpy as np

import hyperslab as hs


def as_bytes(text):
    return text.encode("utf-8", "surrogateescape") if isinstance(text, str) else bytes(text)


def assert_same(ours, theirs):
    """Equal shapes, values and kinds of number. Text is `str` for us and bytes for h5py."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape
    assert ours.dtype.names == theirs.dtype.names
    if theirs.dtype.names:
        for name in theirs.dtype.names:
            assert_same(ours[name], theirs[name])
    elif theirs.dtype.kind in "OSU":
        for a, b in zip(ours.flat, theirs.flat, strict=True):
            if isinstance(b, str | bytes):
                assert as_bytes(a) == as_bytes(b)
            else:
                assert_same(a, b)
    else:
        assert ours.dtype == theirs.dtype.newbyteorder("=")
        assert np.array_equal(ours, theirs, equal_nan=theirs.dtype.kind in "fc")


def random_key(rng, shape):
    """Slices with any step, integers, and at most one list, which may repeat and need not be sorted."""
    key = []
    for length in shape:
        if length and rng.random() < 0.2:
            key.append(int(rng.integers(length)))
        else:
            start, stop = sorted(rng.integers(length + 1, size=2).tolist())
            step = int(rng.choice([1, 1, 1, 2, 3, 7, -1, -2]))
            key.append(slice(start, stop + 1, step) if step > 0 else slice(stop, start or None, step))
    if shape and all(shape) and all(isinstance(part, slice) for part in key) and rng.random() < 0.3:
        axis = rng.integers(len(shape))
        key[axis] = rng.integers(shape[axis], size=rng.integers(1, 6)).tolist()
    return tuple(key)


def assert_reads_like(array, expected, rng, selections=5):
    assert_same(array[...], expected)
    for _ in range(selections if array.shape else 0):
        key = (*random_key(rng, array.shape), ...)
        assert_same(array[key], expected[key])


def assert_file_reads_like_h5py(path, seed=0, url=None, **options):
    rng, ours = np.random.default_rng(seed), hs.open(url or path, **options)
    with h5py.File(path) as theirs:
        paths = ["/"]
        theirs.visit(paths.append)
        for name in paths:
            node = theirs[name]
            if isinstance(node, h5py.Datatype):
                continue
            if isinstance(node, h5py.Dataset):
                assert (ours[name].shape, ours[name].chunks) == (node.shape, node.chunks), name
                assert_reads_like(ours[name], node[...], rng)
            elif name != "/" or not theirs["/"].id.get_create_plist().get_link_creation_order():
                assert list(ours[name]) == list(node)
            assert list(ours[name].attrs) == list(node.attrs)
            for key, value in node.attrs.items():
                assert_same(ours[name].attrs[key], value)


def netcdf_groups(group):
    yield group
    for child in group.groups.values():
        yield from netcdf_groups(child)


def assert_same_attributes(ours, theirs):
    ours = dict(ours)
    assert sorted(ours) == sorted(theirs.ncattrs())
    for name, value in ours.items():
        try:
            expected = theirs.getncattr(name)
        except (KeyError, AttributeError):  # a type that netCDF-C has and the netCDF4 package does not
            continue
        if isinstance(value, hs.Empty):
            assert len(expected) == 0
        elif isinstance(value, str):
            text = as_bytes(value).replace(b"\0", b"").decode("utf-8", "replace")
            assert text == (expected if isinstance(expected, str) else expected.strip(b"\0").decode("utf-8", "replace"))
        elif np.asarray(expected).dtype.kind in "iuf":
            assert_same(np.ravel(value), np.ravel(expected))


def values_of(path, variable):
    """netCDF-C misplaces the fill values of a variable with several axes that is shorter than its dimensions."""
    if variable.ndim < 2 or not h5py.is_hdf5(path) or not any(dim.isunlimited() for dim in variable.get_dims()):
        return variable[...]
    with h5py.File(path) as file:
        group = file[variable.group().path]
        stored = group.get(f"_nc4_non_coord_{variable.name}", group.get(variable.name))
        values = np.full(variable.shape, stored.fillvalue, stored.dtype)
        values[tuple(map(slice, stored.shape))] = stored[...]
    return values


def assert_view_is_like_netcdf4(path, most_elements=10**6):
    """Returns how many variables were compared."""
    count = 0
    with warnings.catch_warnings(record=True) as skipped:
        warnings.simplefilter("always")
        root = netCDF4.Dataset(path)
    with root:
        root.set_auto_maskandscale(False)
        root.set_auto_chartostring(False)
        for group in netcdf_groups(root):
            variables, attributes, unlimited = hs.open(path)[group.path]._handle.netcdf_view()
            variables = [
                v for v in variables if v[0] in group.variables or not any(v[0] in str(w.message) for w in skipped)
            ]
            assert [variable[0] for variable in variables] == list(group.variables), group.path
            assert set(unlimited) == {name for name, dim in group.dimensions.items() if dim.isunlimited()}
            assert_same_attributes(attributes, group)
            for name, handle, dims, own in variables:
                ours, theirs = hs.Array(handle, None), group.variables[name]
                assert (tuple(dims), ours.shape) == (theirs.dimensions, theirs.shape), f"{group.path}/{name}"
                assert_same_attributes(own, theirs)
                if theirs.size <= most_elements and ours.dtype.kind in "iufS":
                    assert_same(ours[...], values_of(path, theirs))
                count += 1
    return count
