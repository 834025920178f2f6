//! Types and values as NumPy's.

use std::ffi::c_int;
use std::ptr::null_mut;

use ::numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object, npy_intp};
use ::numpy::{PyArrayDescr, PyArrayDescrMethods};
use hyperslab::{Attribute, Attributes, Buffer, DataType, Error, HeapItem, Number, Values};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyList, PyString, PyTuple, PyType};
use pyo3::{IntoPyObjectExt, intern};

use crate::call::{OrRaise, exception};

type Any<'py> = Bound<'py, PyAny>;

/// Names, each with a value or with the exception that reading it raises.
pub(crate) type Named<'py> = Vec<(String, Any<'py>)>;

/// Owns the bytes of an array that NumPy sees, so that they are never copied.
#[pyclass(frozen, module = "hyperslab._native")]
struct Memory {
    _bytes: Buffer,
}

pub(crate) fn module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY.get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?.bind(py))
}

/// Enums and elements of variable size carry the metadata by which h5py knows them.
pub(crate) fn to_dtype<'py>(py: Python<'py>, dtype: &DataType) -> PyResult<Any<'py>> {
    if let DataType::Number(number) = dtype {
        // Parsing the name each time would take an eighth of a small read.
        static NUMBERS: [PyOnceLock<Py<PyArrayDescr>>; 13] = [const { PyOnceLock::new() }; 13];
        let parse = || PyArrayDescr::new(py, number.name()).map(Bound::unbind);
        return Ok(NUMBERS[*number as usize].get_or_try_init(py, parse)?.bind(py).clone().into_any());
    }
    let make = module(py)?.getattr(intern!(py, "dtype"))?;
    let marked = |code: &str, key: &str, value: Any<'py>| {
        make.call((code,), Some(&[("metadata", [(key, value)].into_py_dict(py)?)].into_py_dict(py)?))
    };
    let code = dtype.code().unwrap_or_default();
    match dtype {
        DataType::Text(len) => make.call1((format!("U{}", len.max(&1)),)),
        DataType::Enum { members, .. } => marked(&code, "enum", members.iter().cloned().into_py_dict(py)?.into_any()),
        DataType::VarText | DataType::Reference => marked("O", "vlen", PyType::new::<PyString>(py).into_any()),
        DataType::VarSequence(base) => marked("O", "vlen", to_dtype(py, base)?),
        DataType::Array { base, shape } => make.call1(((to_dtype(py, base)?, PyTuple::new(py, &**shape)?),)),
        DataType::Compound { size, fields } => {
            let layout = PyDict::new(py);
            let formats = fields.iter().map(|field| to_dtype(py, &field.dtype)).collect::<PyResult<Vec<_>>>()?;
            layout.set_item("names", fields.iter().map(|field| &field.name).collect::<Vec<_>>())?;
            layout.set_item("formats", formats)?;
            if fields.iter().any(|field| field.title.is_some()) {
                layout.set_item("titles", fields.iter().map(|field| &field.title).collect::<Vec<_>>())?;
            }
            if is_as_stored(dtype) {
                layout.set_item("offsets", fields.iter().map(|field| field.offset).collect::<Vec<_>>())?;
                layout.set_item("itemsize", size)?;
            }
            make.call1((layout,))
        }
        _ => make.call1((code,)),
    }
}

fn is_as_stored(dtype: &DataType) -> bool {
    !dtype.has_slots() && !dtype.contains(&|part| matches!(part, DataType::Text(_)))
}

pub(crate) fn to_ndarray(py: Python<'_>, values: Values) -> PyResult<Any<'_>> {
    if is_as_stored(&values.dtype) {
        return wrap(to_dtype(py, &values.dtype)?, &values.shape, values.bytes);
    }
    convert(py, &values, &values.dtype, &values.shape, &values.bytes)
}

fn wrap<'py>(dtype: Any<'py>, shape: &[u64], mut bytes: Buffer) -> PyResult<Any<'py>> {
    let (py, dtype) = (dtype.py(), dtype.cast_into::<PyArrayDescr>()?);
    let len = shape.iter().fold(dtype.itemsize() as u64, |len, n| len.saturating_mul(*n));
    if len != bytes.len() as u64 {
        return Err(exception(py, &Error::internal(format_args!("{} bytes are no array of {dtype}", bytes.len()))));
    }
    let (mut lens, start): (Vec<npy_intp>, _) =
        (shape.iter().map(|len| *len as npy_intp).collect(), bytes.as_mut_ptr());
    let owner = Bound::new(py, Memory { _bytes: bytes })?;
    // SAFETY: the bytes are as many as the shape needs, hold no object pointers, and stay where they are while their
    // owner lives. The array keeps the owner, and Rust never touches them again. Both calls take over a reference.
    unsafe {
        let (class, dtype) = (get_type_object(py, NpyTypes::PyArray_Type), dtype.into_dtype_ptr());
        let (rank, lens, flags) = (lens.len() as c_int, lens.as_mut_ptr(), NPY_ARRAY_WRITEABLE);
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class,
            dtype,
            rank,
            lens,
            null_mut(),
            start.cast(),
            flags,
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// A copy of `elements`, which are of type `dtype` and lie within `values`.
fn convert<'py>(
    py: Python<'py>,
    values: &Values,
    dtype: &DataType,
    shape: &[u64],
    elements: &[u8],
) -> PyResult<Any<'py>> {
    let numpy_type = to_dtype(py, dtype)?;
    match dtype {
        _ if is_as_stored(dtype) => wrap(numpy_type, shape, Buffer::copy_of(elements).or_raise(py)?),
        DataType::Text(0) => module(py)?.call_method1("zeros", (shape, numpy_type)),
        DataType::Text(len) => wrap(numpy_type, shape, widen(elements, *len).or_raise(py)?),
        DataType::Array { base, shape: inner } => convert(py, values, base, &[shape, inner].concat(), elements),
        DataType::Compound { size, fields } => {
            let records = module(py)?.call_method1("zeros", (shape, numpy_type))?;
            for field in fields.iter() {
                let column = field.column(elements, *size).or_raise(py)?;
                records.set_item(&field.name, convert(py, values, &field.dtype, shape, &column)?)?;
            }
            Ok(records)
        }
        _ => {
            let object = |slot: &[u8]| match values.heap_item(slot) {
                Some(HeapItem::Text(bytes)) => to_str(py, bytes),
                Some(HeapItem::Sequence(inner)) => convert(py, inner, &inner.dtype, &inner.shape, &inner.bytes),
                None => Err(exception(py, &Error::internal("a slot refers to nothing"))),
            };
            let objects =
                PyList::new(py, elements.chunks_exact(dtype.size()).map(object).collect::<PyResult<Vec<_>>>()?)?;
            let flat = module(py)?.call_method1("fromiter", (&objects, numpy_type, objects.len()))?;
            flat.call_method1("reshape", (shape,))
        }
    }
}

/// Bytes that are not UTF-8 are kept as surrogates, as h5py keeps them.
fn to_str<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Any<'py>> {
    match str::from_utf8(bytes) {
        Ok(text) => text.into_bound_py_any(py),
        Err(_) => PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogateescape")),
    }
}

/// UTF-8 texts of `len` bytes each as UTF-32 texts of `len` characters, with the surrogates of [`to_str`].
fn widen(texts: &[u8], len: usize) -> hyperslab::Result<Buffer> {
    let mut wide = Values::zeroed(Number::U32.into(), vec![texts.len() as u64])?;
    let letters = wide.as_mut_slice::<u32>()?;
    if texts.is_ascii() {
        letters.iter_mut().zip(texts).for_each(|(letter, byte)| *letter = u32::from(*byte));
        return Ok(wide.bytes);
    }
    for (text, letters) in texts.chunks_exact(len).zip(letters.chunks_exact_mut(len)) {
        let decoded = text.utf8_chunks().flat_map(|part| {
            part.valid().chars().map(u32::from).chain(part.invalid().iter().map(|byte| 0xdc00 + u32::from(*byte)))
        });
        letters.iter_mut().zip(decoded).for_each(|(letter, code)| *letter = code);
    }
    Ok(wide.bytes)
}

pub(crate) fn attributes<'py>(py: Python<'py>, attributes: &Attributes) -> PyResult<Named<'py>> {
    let value = |attribute: &hyperslab::Result<Attribute>| match attribute {
        Ok(Attribute::Values(values)) => {
            let Values { dtype, shape, bytes, .. } = values;
            match values.text_in(dtype, bytes) {
                Some(text) if shape.is_empty() && !matches!(dtype, DataType::Bytes(_)) => to_str(py, text),
                _ if shape.is_empty() => convert(py, values, dtype, shape, bytes)?.get_item(()),
                _ => convert(py, values, dtype, shape, bytes),
            }
        }
        Ok(Attribute::Empty(dtype)) => {
            py.import("hyperslab._attributes")?.call_method1("Empty", (to_dtype(py, dtype)?,))
        }
        Ok(Attribute::Json(text)) => py.import("json")?.call_method1("loads", (text,)),
        Err(error) => Err(exception(py, error)),
    };
    let or_exception = |value: PyResult<Any<'py>>| value.unwrap_or_else(|e| e.into_value(py).into_bound(py).into_any());
    Ok(attributes.iter().map(|(name, attribute)| (name.clone(), or_exception(value(attribute)))).collect())
}
