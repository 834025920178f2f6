"""Opening a source."""

import os
import warnings
from typing import Any, cast

from numpy.typing import DTypeLike

from . import _native
from ._array import Array
from ._errors import ArgumentError, DataWarning
from ._file_like import FileLike, is_file_like, ranges_of
from ._frames import Layout, PathOrUrl, Shape, Sources, frame_paths, layout_of, lengths, whole
from ._group import Group, wrap
from ._opening import AnyHandle, Call, Opening
from ._options import StorageOptions


def open(
    source: Sources | FileLike,
    *,
    storage_options: StorageOptions | None = None,
    allow_outside: bool = False,
    allow_incomplete: bool = False,
    nav_shape: Shape | None = None,
    sync_offset: int = 0,
) -> Any:
    """Opens a file, a folder or a URL as a `Group`, or as an `Array` if the source is one array.

    The format is found from the content. Only metadata is read, and only when it is needed.

    Args:
        source: A path, or a `file://`, `s3://`, `http://` or `https://` URL, or a seekable binary file object.
            Detector files may also be given as a pattern or a list.
        storage_options: How to reach remote data, with fsspec's names: `key`, `secret`, `token`, `anon`, `profile`,
            `endpoint_url`, `headers` and so on. `credentials` takes h5coro's and earthaccess's forms, or a function.
        allow_outside: Let a file refer to data outside its own folder or prefix.
        allow_incomplete: Read HDF5 files that are unfinished or lack some of their sources, with fill values for what
            is missing.
        nav_shape: For detector files, the shape of the scan in place of what they say.
        sync_offset: For detector files, as in `open_raw`.
    """
    if nav_shape is not None or sync_offset or isinstance(source, list | tuple):
        if is_file_like(source):
            raise ArgumentError("nav_shape and sync_offset need a path or a URL, not a file object")
        return _open_frames(cast(Sources, source), None, nav_shape, sync_offset, storage_options)
    if is_file_like(source):
        opening = Opening(Call(_open_file_like, (source,), storage_options, allow_outside, allow_incomplete))
        handle = opening.open(source)
    elif not isinstance(source, str | bytes | os.PathLike):
        raise ArgumentError(f"a source is a path, a URL, a list of them or a file object, not {type(source).__name__}")
    else:
        opening = Opening(Call(_native.open, (anchored(source),), storage_options, allow_outside, allow_incomplete))
        handle = opening.open(os.fsdecode(source))
    show_notes(handle)
    return _root(opening)


def open_raw(
    source: Sources,
    dtype: DTypeLike,
    sig_shape: Shape,
    nav_shape: Shape | None = None,
    *,
    file_header: int = 0,
    frame_header: int = 0,
    frame_footer: int = 0,
    file_footer: int = 0,
    sync_offset: int = 0,
    storage_options: StorageOptions | None = None,
) -> Array:
    """Opens raw frame files as one array of shape `nav_shape + sig_shape`.

    Each file is `file_header`, any number of (`frame_header`, pixels, `frame_footer`), and `file_footer`. One whose
    size does not fit is refused. Positions with no frame read as zeros, with a `DataWarning`.

    Args:
        source: A file; a pattern or a folder, taken in natural order; or a list, taken as it is. Paths or URLs.
        dtype: The type of a pixel, with its byte order, such as `"<u2"`.
        sig_shape: The shape of a frame.
        nav_shape: The shape of the scan. By default all frames lie along one axis.
        file_header: Bytes at the start of each file.
        frame_header: Bytes before each frame.
        frame_footer: Bytes after each frame.
        file_footer: Bytes at the end of each file.
        sync_offset: Position i of the scan shows frame i + `sync_offset`, as in LiberTEM.
        storage_options: As in `open`.
    """
    layout = layout_of(
        dtype,
        sig_shape,
        file_header=file_header,
        frame_header=frame_header,
        frame_footer=frame_footer,
        file_footer=file_footer,
    )
    return _open_frames(source, layout, nav_shape, sync_offset, storage_options)


def _open_frames(
    source: Sources,
    layout: Layout | None,
    nav_shape: Shape | None,
    sync_offset: int,
    storage_options: StorageOptions | None,
) -> Array:
    paths = frame_paths(source)
    nav = None if nav_shape is None else lengths(nav_shape, "nav_shape")
    offset = whole(sync_offset, "sync_offset", least=-(2**63))
    fixed = anchored(paths) if isinstance(paths, str) else [anchored(path) for path in paths]
    opening = Opening(Call(_native.open_frames, (fixed, layout, nav, offset), storage_options))
    show_notes(opening.open(paths, layout, nav, offset), stacklevel=4)
    return cast(Array, _root(opening))


def _root(opening: Opening) -> Group | Array:
    return wrap(opening.handle(), (_root, (opening,)))


def _open_file_like(file: FileLike, options: _native.Options) -> AnyHandle:
    return _native.open_file_like(ranges_of(file), options)


def anchored(source: PathOrUrl) -> str:
    """The source in a form that means the same in a process with another current folder."""
    text = os.fsdecode(source)
    return text if not text or "://" in text or os.path.isabs(text) else os.path.join(os.getcwd(), text)


def show_notes(handle: _native.Group | _native.Array, stacklevel: int = 3) -> None:
    if isinstance(handle, _native.Array):
        for note in handle.notes():
            warnings.warn(note, DataWarning, stacklevel=stacklevel)
