"""Opening a source."""

import os
import warnings
from functools import partial
from typing import Any, cast

from . import _native
from ._errors import DataWarning
from ._file_like import FileLike, is_file_like, ranges_of
from ._group import wrap
from ._storage import StorageOptions, native_options

PathOrUrl = str | os.PathLike[str]


def open(
    source: PathOrUrl | FileLike, *, storage_options: StorageOptions | None = None, allow_outside: bool = False
) -> Any:
    """Opens a file, a folder or a URL as a `Group`, or as an `Array` if the source is one array.

    The format is found from the content. Only metadata is read, and only when it is needed.

    Args:
        source: A path, or a `file://`, `s3://`, `http://` or `https://` URL, or a seekable binary file object.
        storage_options: How to reach remote data, with fsspec's names: `key`, `secret`, `token`, `anon`, `profile`,
            `endpoint_url`, `headers` and so on. `credentials` takes h5coro's and earthaccess's forms, or a function.
        allow_outside: Let a file refer to data outside its own folder or prefix.
    """
    options = native_options(storage_options, allow_outside)
    if is_file_like(source):
        handle = _native.open_file_like(ranges_of(source), options)
    else:
        source = cast(PathOrUrl, source)
        handle, source = _native.open(os.fsdecode(source), options), anchored(source)
    show_notes(handle)
    reopen = partial(open, storage_options=dict(storage_options or {}), allow_outside=allow_outside)
    return wrap(handle, (reopen, (source,)))


def anchored(source: PathOrUrl) -> str:
    """The source in a form that means the same in a process with another current folder."""
    text = os.fsdecode(source)
    return text if "://" in text or os.path.isabs(text) else os.path.join(os.getcwd(), text)


def show_notes(handle: _native.Group | _native.Array) -> None:
    if isinstance(handle, _native.Array):
        for note in handle.notes():
            warnings.warn(note, DataWarning, stacklevel=3)
