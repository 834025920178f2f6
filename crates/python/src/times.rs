//! The decoding of times for the xarray engine.

use hyperslab::{Clock, Error, Ticks, Values};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;

use crate::call::{OrRaise, call, context};
use crate::numpy::to_ndarray;

/// `ticks` is a contiguous array of `f8` or `i8`. Gives `None` if a time does not fit in `datetime64[ns]`.
#[pyfunction]
pub(crate) fn ticks_to_nanoseconds<'py>(
    ticks: &Bound<'py, PyAny>,
    epoch: i64,
    tick: i64,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (py, clock) = (ticks.py(), Clock { epoch, tick });
    let times = match PyBuffer::<f64>::get(ticks) {
        Ok(floats) => convert(py, &floats, clock),
        Err(_) => convert(py, &PyBuffer::<i64>::get(ticks)?, clock),
    };
    times?.map(|times| to_ndarray(py, times)).transpose()
}

fn convert<T: Element + Ticks>(py: Python<'_>, buffer: &PyBuffer<T>, clock: Clock) -> PyResult<Option<Values>> {
    if !buffer.is_c_contiguous() {
        return Err(Error::internal("the ticks are not contiguous")).or_raise(py);
    }
    // SAFETY: `buffer` holds this many aligned `T`s and keeps them alive. The xarray engine read them for this call
    // alone, so nothing writes to them meanwhile.
    let ticks = unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast::<T>(), buffer.item_count()) };
    call(py, || clock.times(&context(), ticks))
}
