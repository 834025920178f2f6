//! Makes arrays through NumPy's C interface.

use std::ffi::c_int;
use std::ptr::null_mut;

use hyperslab::{Buffer, Error};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::call::exception;

pub(crate) type Any<'py> = Bound<'py, PyAny>;

/// Owns the bytes of an array that NumPy sees, so that they are never copied.
#[pyclass(frozen, module = "hyperslab._native")]
struct Memory {
    _bytes: Buffer,
}

/// An array of exactly `len` bytes, and where they start. NumPy allocates them if `start` is null.
///
/// # Safety
/// Otherwise `start` must have `len` bytes that hold no object pointers, for as long as the array lives.
unsafe fn new_array<'py>(dtype: &Any<'py>, shape: &[u64], start: *mut u8, len: usize) -> PyResult<(Any<'py>, *mut u8)> {
    let (py, dtype) = (dtype.py(), dtype.cast::<PyArrayDescr>()?);
    if shape.iter().fold(dtype.itemsize() as u64, |len, n| len.saturating_mul(*n)) != len as u64 {
        return Err(exception(py, &Error::internal(format_args!("{len} bytes are no array of {dtype}"))));
    }
    let mut lens: Vec<npy_intp> = shape.iter().map(|len| *len as npy_intp).collect();
    let flags = if start.is_null() { 0 } else { NPY_ARRAY_WRITEABLE };
    // SAFETY: the bytes are as many as the shape needs. The call takes over a reference to the type, and gives an array.
    unsafe {
        let (class, dtype) = (get_type_object(py, NpyTypes::PyArray_Type), dtype.clone().into_dtype_ptr());
        let (rank, lens, start) = (lens.len() as c_int, lens.as_mut_ptr(), start.cast());
        let array =
            PY_ARRAY_API.PyArray_NewFromDescr(py, class, dtype, rank, lens, null_mut(), start, flags, null_mut());
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        let start = (*_PyArray_GET_ITEM_DATA(array.as_ptr().cast())).data.cast();
        Ok((array, start))
    }
}

/// `dtype` holds no objects.
pub(crate) fn wrap<'py>(dtype: &Any<'py>, shape: &[u64], mut bytes: Buffer) -> PyResult<Any<'py>> {
    let (py, start, len) = (dtype.py(), bytes.as_mut_ptr(), bytes.len());
    let owner = Bound::new(py, Memory { _bytes: bytes })?;
    // SAFETY: the bytes stay where they are while their owner lives. The array takes over the reference to the owner,
    // and Rust never touches them again.
    unsafe {
        let (array, _) = new_array(dtype, shape, start, len)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// `dtype` holds no objects.
pub(crate) fn copy<'py>(dtype: &Any<'py>, shape: &[u64], elements: &[u8]) -> PyResult<Any<'py>> {
    // SAFETY: the new array has as many bytes as are copied, and nothing else knows it yet.
    unsafe {
        let (array, start) = new_array(dtype, shape, null_mut(), elements.len())?;
        start.copy_from_nonoverlapping(elements.as_ptr(), elements.len());
        Ok(array)
    }
}

/// An array of the `object` of each slot.
pub(crate) fn objects<'py>(
    dtype: &Any<'py>,
    shape: &[u64],
    slots: &[[u8; 8]],
    object: impl Fn(&[u8; 8]) -> PyResult<Any<'py>>,
) -> PyResult<Any<'py>> {
    // SAFETY: NumPy allocates the bytes.
    let (array, start) = unsafe { new_array(dtype, shape, null_mut(), slots.len() * size_of::<*mut ffi::PyObject>())? };
    for (n, slot) in slots.iter().enumerate() {
        let object = object(slot)?.into_ptr();
        // SAFETY: the array has a pointer for each slot. They start as null, which NumPy passes over if it is dropped.
        unsafe { start.cast::<*mut ffi::PyObject>().add(n).write(object) };
    }
    Ok(array)
}
