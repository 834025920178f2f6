"""Storage options under fsspec's names, and credentials in the forms that h5coro and earthaccess use."""

import difflib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from ._errors import AccessError, ArgumentError, foreign_errors
from ._options import StorageOptions

# Other spellings, from s3fs, botocore, h5coro and Earthdata.
_ALIASES = {
    **dict.fromkeys(("username", "aws_access_key_id", "accessKeyId", "AccessKeyId"), "key"),
    **dict.fromkeys(("password", "aws_secret_access_key", "secretAccessKey", "SecretAccessKey"), "secret"),
    **dict.fromkeys(("aws_session_token", "sessionToken", "SessionToken"), "token"),
    "Expiration": "expiration",
    "annon": "anon",
    "role": "instance_metadata",
    "region_name": "region",
    "max_pool_connections": "max_connections",
}
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("key", "secret", "token", "profile", "region", "endpoint_url", "bearer_token"), (str,)),
    **dict.fromkeys(("anon", "requester_pays", "instance_metadata"), (bool,)),
    "addressing_style": (str,),
    "expiration": (str, datetime),
    "headers": (Mapping,),
    "max_connections": (int,),
    "timeout": (int, float),
    "verify": (bool, str, os.PathLike),
}
# Options that hold more options.
_NESTED = ("client_kwargs", "config_kwargs", "s3")
# These tune fsspec's caches and clients, and do not change which bytes are read.
_IGNORED = frozenset(
    "asynchronous block_size cache_options cache_regions cache_type connect_timeout default_block_size "  # noqa: SIM905
    "default_cache_type default_fill_cache listings_expiry_time max_concurrency read_timeout retries "
    "signature_version skip_instance_cache trust_env use_listings_cache use_ssl".split()
)


@dataclass(repr=False)
class Keys:
    key: str
    secret: str
    token: str | None
    expires: float | None


@dataclass(repr=False)
class Storage:
    """What the native module reads."""

    keys: Keys | None = None
    renew: Callable[[], Keys] | None = None
    anon: bool = False
    profile: str | None = None
    region: str | None = None
    endpoint_url: str | None = None
    virtual_hosted: bool | None = None
    requester_pays: bool = False
    instance_metadata: bool = False
    bearer_token: str | None = None
    headers: list[tuple[str, str]] = field(default_factory=list)
    verify: bool = True
    ca_bundle: str | os.PathLike[str] | None = None
    timeout: float | None = None
    max_connections: int | None = None


def with_credentials(storage_options: StorageOptions | None, credentials: Any) -> dict[str, Any]:
    """Storage options with what h5coro's `credentials` keyword takes: a dict, a bearer token, a function or None."""
    return {**(storage_options or {}), **({} if credentials is None else {"credentials": credentials})}


def arrange(storage_options: StorageOptions) -> Storage:
    given = dict(_as_mapping(storage_options, "storage_options"))
    credentials = given.pop("credentials", None)
    options, storage = _flatten(given), Storage()
    if callable(credentials):
        storage.renew = partial(_renew, credentials)
    elif isinstance(credentials, str):
        options["bearer_token"] = credentials
    elif credentials is not None:
        options |= _flatten(_as_mapping(credentials, "credentials, unless it is a token or a function,"))

    storage.keys = _take_keys(options)
    storage.headers = [(str(name), _header_text(value)) for name, value in options.pop("headers", {}).items()]
    if not isinstance(options.get("verify", True), bool):
        storage.ca_bundle = options.pop("verify")
    style = options.pop("addressing_style", "auto")
    if style not in ("auto", "path", "virtual"):
        raise ArgumentError("the storage option 'addressing_style' must be 'auto', 'path' or 'virtual'")
    storage.virtual_hosted = None if style == "auto" else style == "virtual"
    for name in ("timeout", "max_connections"):
        if not options.get(name, 1) > 0:
            raise ArgumentError(f"the storage option {name!r} must be above zero")
    vars(storage).update(options)
    return storage


def _flatten(given: StorageOptions) -> dict[str, Any]:
    """The options that are set, under our own names. No message shows a value, which may be a secret."""
    options: dict[str, Any] = {}
    for spelled, value in given.items():
        name = _ALIASES.get(spelled, spelled)
        if value is None or name in _IGNORED or (isinstance(value, str) and not value):
            continue
        if name in _NESTED:
            options = _flatten(_as_mapping(value, name)) | options
        elif name not in _TYPES:
            near = difflib.get_close_matches(str(name), [*_TYPES, *_NESTED, "credentials"], 1)
            raise ArgumentError(
                f"unknown storage option {spelled!r}" + (f"; did you mean {near[0]!r}?" if near else "")
            )
        elif not isinstance(value, _TYPES[name]):
            wanted = " or ".join(kind.__name__ for kind in _TYPES[name])
            raise ArgumentError(f"the storage option {spelled!r} must be {wanted}, not {type(value).__name__}")
        else:
            options[name] = value
    return options


def _as_mapping(value: Any, what: str) -> StorageOptions:
    if not isinstance(value, Mapping):
        raise ArgumentError(f"{what} must be a dict, not {type(value).__name__}")
    return value


def _header_text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _take_keys(options: dict[str, Any]) -> Keys | None:
    key, secret, token, expiration = (options.pop(name, None) for name in ("key", "secret", "token", "expiration"))
    if key is None and secret is None and token is None:
        return None
    if key is None or secret is None:
        raise ArgumentError("S3 credentials need both a key and a secret; a token for HTTP is 'bearer_token'")
    return Keys(key, secret, token, None if expiration is None else _timestamp(expiration))


def _timestamp(moment: str | datetime) -> float:
    try:
        moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    except ValueError:
        raise ArgumentError("the credentials' expiration is no ISO 8601 time") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _renew(function: Callable[[], StorageOptions]) -> Keys:
    with foreign_errors("the credentials function", AccessError):
        answer = function()
    answer = _as_mapping(answer, "what the credentials function returns")
    known = {_ALIASES.get(name, name): value for name, value in answer.items()}
    keys = _take_keys(_flatten({name: known.get(name) for name in ("key", "secret", "token", "expiration")}))
    if keys is None:
        raise AccessError("the credentials function gave no key and secret")
    return keys
