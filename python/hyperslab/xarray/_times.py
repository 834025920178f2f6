"""xarray's decoding of times, bit for bit, in one parallel pass."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.coders import CFDatetimeCoder, CFTimedeltaCoder
from xarray.coding.common import lazy_elemwise_func
from xarray.coding.times import decode_cf_datetime

from .. import _native
from .._errors import UnsupportedError

_NANOSECONDS = np.dtype("datetime64[ns]")


def fast_coders(variables: Mapping[str, xr.Variable], decode_timedelta: Any) -> dict[str, Any]:
    """Our coder in place of xarray's default, unless the index coordinates show that nanoseconds will not do."""
    for name, variable in variables.items():
        if variable.dims == (name,) and variable.size and (clock := _clock_of(variable)):
            ends = np.concatenate([variable[:1].values, variable[-1:].values])
            if _to_nanoseconds(ends, clock) is None:
                return {}
    # Any coder for times would change xarray's default for timedeltas.
    return {
        "decode_times": _Coder(),
        "decode_timedelta": CFTimedeltaCoder() if decode_timedelta is None else decode_timedelta,
    }


class _Coder(CFDatetimeCoder):
    """Takes the type from the units alone, so that opening reads no values."""

    def decode(self, variable: xr.Variable, name: Any = None) -> xr.Variable:
        clock = _clock_of(variable)
        if clock is None:
            return super().decode(variable, name)
        attrs, encoding = dict(variable.attrs), dict(variable.encoding)
        encoding |= {key: attrs.pop(key) for key in ("units", "calendar") if key in attrs}
        transform = partial(_decode, clock=clock, name=name)
        data = lazy_elemwise_func(variable._data, transform, _NANOSECONDS)
        return xr.Variable(variable.dims, data, attrs, encoding, fastpath=True)


def _clock_of(variable: xr.Variable) -> tuple[int, int] | None:
    units, calendar = variable.attrs.get("units"), variable.attrs.get("calendar")
    is_time = isinstance(units, str) and "since" in units and isinstance(calendar, str | None)
    return _clock(units, calendar) if is_time and variable.dtype.kind in "if" else None


@cache
def _clock(units: str, calendar: str | None) -> tuple[int, int] | None:
    """The epoch and the length of a tick in nanoseconds, as xarray reads them. None if they need cftime."""
    try:
        times = decode_cf_datetime(np.array([0, 1]), units, calendar, use_cftime=False)
    except (KeyError, OverflowError, ValueError):
        return None
    epoch, next_tick = times.view("i8").tolist()
    return (epoch, next_tick - epoch) if times.dtype == _NANOSECONDS else None


def _to_nanoseconds(ticks: Any, clock: tuple[int, int]) -> Any:
    widened = np.require(ticks, "f8" if ticks.dtype.kind == "f" else "i8", ["C", "A"]).reshape(-1)
    times = _native.ticks_to_nanoseconds(widened, *clock)
    return None if times is None else times.reshape(ticks.shape)


def _decode(ticks: Any, clock: tuple[int, int], name: Any) -> Any:
    times = _to_nanoseconds(np.asarray(ticks), clock)
    if times is None:
        # The type is promised by now, and xarray would wrap these around to keep the promise.
        raise UnsupportedError(
            f"{name!r} has times outside the years 1679 to 2261; "
            "open it with decode_times=xr.coders.CFDatetimeCoder(), or with decode_times=False"
        )
    return times
