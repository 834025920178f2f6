"""xarray's decoding of times, bit for bit, in one parallel pass."""

from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.coders import CFDatetimeCoder
from xarray.coding.common import lazy_elemwise_func
from xarray.coding.times import decode_cf_datetime

from .. import _native

_NANOSECONDS = np.dtype("datetime64[ns]")


def fast_time_coder(decode_times: Any) -> Any:
    """Our coder in place of xarray's default. A coder that the user chose stays."""
    return _Coder() if decode_times is True else decode_times


class _Coder(CFDatetimeCoder):
    """Takes the type from the units alone, so that opening reads no values."""

    def decode(self, variable: xr.Variable, name: Any = None) -> xr.Variable:
        units, calendar = variable.attrs.get("units"), variable.attrs.get("calendar")
        is_time = isinstance(units, str) and "since" in units and isinstance(calendar, str | None)
        clock = _clock(units, calendar) if is_time and variable.dtype.kind in "if" else None
        if clock is None:
            return super().decode(variable, name)
        attrs, encoding = dict(variable.attrs), dict(variable.encoding)
        encoding |= {key: attrs.pop(key) for key in ("units", "calendar") if key in attrs}
        transform = partial(_decode, clock=clock, units=units, calendar=calendar)
        data = lazy_elemwise_func(variable._data, transform, _NANOSECONDS)
        return xr.Variable(variable.dims, data, attrs, encoding, fastpath=True)


@cache
def _clock(units: str, calendar: str | None) -> tuple[int, int] | None:
    """The epoch and the length of a tick in nanoseconds, as xarray reads them. None if they need cftime."""
    try:
        times = decode_cf_datetime(np.array([0, 1]), units, calendar, use_cftime=False)
    except (KeyError, OverflowError, ValueError):
        return None
    epoch, next_tick = times.view("i8").tolist()
    return (epoch, next_tick - epoch) if times.dtype == _NANOSECONDS else None


def _decode(ticks: Any, clock: tuple[int, int], units: str, calendar: str | None) -> Any:
    ticks = np.asarray(ticks)
    widened = np.require(ticks, "f8" if ticks.dtype.kind == "f" else "i8", ["C", "A"]).reshape(-1)
    times = _native.ticks_to_nanoseconds(widened, *clock)
    if times is None:
        # Some lie outside the range of datetime64[ns], and xarray knows what to do about that.
        return decode_cf_datetime(ticks, units, calendar)
    return times.reshape(ticks.shape)
