"""Exceptions. Each derives from `Error`, and from the built-in that a user would catch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from numpy.exceptions import AxisError

from . import _native


class Error(Exception):
    """Anything that hyperslab raises."""


class NotFoundError(Error, FileNotFoundError):
    """A file, folder or object does not exist."""


class AccessError(Error, PermissionError):
    """Access was refused."""


class ExistsError(Error, FileExistsError, ValueError):
    """The destination is taken."""


class StorageError(Error, OSError):
    """The disk or the network failed, or a file changed while it was open."""


class NoSuchKeyError(Error, KeyError):
    """There is no member, attribute or field of that name."""

    # KeyError would show the message in quotes.
    __str__ = Exception.__str__


class BadIndexError(Error, IndexError):
    """An index does not fit the array."""


class BadAxisError(BadIndexError, AxisError):
    """An axis does not exist."""


class ArgumentError(Error, ValueError):
    """An argument makes no sense."""


class CorruptError(Error, ValueError):
    """Stored data breaks its format's rules."""


class UnsupportedError(Error, ValueError):
    """Stored data uses a feature that hyperslab does not read, or is past a stated limit."""


class MismatchError(Error, ValueError):
    """Two sources that were compared do not hold the same values."""


class OutOfMemoryError(Error, MemoryError):
    """The result is too large to allocate."""


class DataWarning(UserWarning):
    """Something about a source that the user may not expect."""


@contextmanager
def foreign_errors(culprit: str, default: type[Error] = StorageError) -> Iterator[None]:
    """Turns what a user's object raises into one of our exceptions, without the secrets of any URL that it quotes."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        text = re.sub(r"\w+://[^\s'\"]+", lambda url: _native.without_secrets(url[0]), str(error))
        kinds: dict[type, type[Error]] = {PermissionError: AccessError, FileNotFoundError: NotFoundError}
        raise kinds.get(type(error), default)(f"{culprit} raised {type(error).__name__}: {text}") from None
