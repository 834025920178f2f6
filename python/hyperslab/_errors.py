"""Exceptions. Each derives from `Error`, and from the built-in that a user would catch."""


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


class ArgumentError(Error, ValueError):
    """An argument makes no sense."""


class CorruptError(Error, ValueError):
    """Stored data breaks its format's rules."""


class UnsupportedError(Error, ValueError):
    """Stored data uses a feature that hyperslab does not read, or is past a stated limit."""


class OutOfMemoryError(Error, MemoryError):
    """The result is too large to allocate."""


class DataWarning(UserWarning):
    """Something about a source that the user may not expect."""
