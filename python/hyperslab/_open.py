"""Opening a source."""

import os
import warnings
from functools import partial
from typing import Any

from . import _native
from ._errors import DataWarning
from ._group import wrap

PathOrUrl = str | os.PathLike[str]


def open(source: PathOrUrl, *, allow_outside: bool = False) -> Any:
    """Opens a file, a folder or a URL as a `Group`, or as an `Array` if the source is one array.

    The format is found from the content. Only metadata is read, and only when it is needed.

    Args:
        source: A path, or a `file://`, `s3://`, `http://` or `https://` URL.
        allow_outside: Let a file refer to data outside its own folder or prefix.
    """
    handle = _native.open(os.fsdecode(source), _native.Options(allow_outside))
    show_notes(handle)
    return wrap(handle, (partial(open, allow_outside=allow_outside), (anchored(source),)))


def anchored(source: PathOrUrl) -> str:
    """The source in a form that means the same in a process with another current folder."""
    text = os.fsdecode(source)
    return text if "://" in text or os.path.isabs(text) else os.path.join(os.getcwd(), text)


def show_notes(handle: _native.Group | _native.Array) -> None:
    if isinstance(handle, _native.Array):
        for note in handle.notes():
            warnings.warn(note, DataWarning, stacklevel=3)
