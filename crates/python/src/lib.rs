//! `hyperslab._native`: converts arguments, releases the interpreter lock, and calls the Rust API.

mod array;
mod call;
mod callback;
mod file_like;
mod frames;
mod group;
mod index;
mod ndarray;
mod numpy;
mod open;
mod rechunk;
mod reduce;
mod shared_rechunk;
mod shared_reductions;
mod storage;
mod text;
mod times;
mod verify;
mod versions;
mod zarr;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| hyperslab_cli::run(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("DEBUG", cfg!(debug_assertions))?;
    module.add_class::<array::Array>()?;
    module.add_class::<group::Group>()?;
    module.add_class::<open::Options>()?;
    module.add_class::<shared_rechunk::ZarrClaim>()?;
    module.add_class::<shared_rechunk::ZarrPlan>()?;
    module.add_class::<shared_reductions::SharedReductions>()?;
    module.add_class::<versions::Versions>()?;
    module.add_function(wrap_pyfunction!(array::read_many, module)?)?;
    module.add_function(wrap_pyfunction!(call::configure, module)?)?;
    module.add_function(wrap_pyfunction!(call::close_idle_files, module)?)?;
    module.add_function(wrap_pyfunction!(call::stats, module)?)?;
    module.add_function(wrap_pyfunction!(file_like::open_file_like, module)?)?;
    module.add_function(wrap_pyfunction!(frames::open_frames, module)?)?;
    module.add_function(wrap_pyfunction!(frames::parse_shape, module)?)?;
    module.add_function(wrap_pyfunction!(open::is_zarr, module)?)?;
    module.add_function(wrap_pyfunction!(open::open, module)?)?;
    module.add_function(wrap_pyfunction!(rechunk::parse_size, module)?)?;
    module.add_function(wrap_pyfunction!(rechunk::rechunk, module)?)?;
    module.add_function(wrap_pyfunction!(reduce::reduce, module)?)?;
    module.add_function(wrap_pyfunction!(reduce::ring, module)?)?;
    module.add_function(wrap_pyfunction!(reduce::save_png, module)?)?;
    module.add_function(wrap_pyfunction!(reduce::simd_levels, module)?)?;
    module.add_function(wrap_pyfunction!(verify::verify, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(shared_rechunk::local_path, module)?)?;
    module.add_function(wrap_pyfunction!(shared_rechunk::becomes_zarr, module)?)?;
    module.add_function(wrap_pyfunction!(shared_rechunk::find_stores, module)?)?;
    module.add_function(wrap_pyfunction!(storage::without_secrets, module)?)?;
    module.add_function(wrap_pyfunction!(times::ticks_to_nanoseconds, module)?)?;
    Ok(())
}
