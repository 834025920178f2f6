//! Types and values as NumPy's.

use ::numpy::PyArrayDescr;
use hyperslab::{Attribute, Attributes, Buffer, DataType, Error, Values, widen};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict, PyString, PyTuple, PyType};

use crate::call::{OrRaise, exception};
use crate::ndarray::{Any, copy, objects, wrap};
use crate::text::to_str;

/// Names, each with a value or with the exception that reading it raises.
pub(crate) type Named<'py> = Vec<(String, Any<'py>)>;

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
        return wrap(&to_dtype(py, &values.dtype)?, &values.shape, values.bytes);
    }
    convert(py, &values, &values.dtype, &values.shape, &values.bytes)
}

/// A copy of `elements`, which are of type `dtype` and lie within `values`.
fn convert<'py>(
    py: Python<'py>,
    values: &Values,
    dtype: &DataType,
    shape: &[u64],
    elements: &[u8],
) -> PyResult<Any<'py>> {
    let numpy_type = &to_dtype(py, dtype)?;
    let content = |slot: &[u8; 8]| {
        values.content(slot).ok_or_else(|| exception(py, &Error::internal("a slot refers to nothing")))
    };
    match dtype {
        _ if is_as_stored(dtype) => copy(numpy_type, shape, elements),
        DataType::Text(0) => module(py)?.call_method1("zeros", (shape, numpy_type)),
        DataType::Text(len) => {
            let mut letters = Buffer::zeroed((elements.len() * size_of::<u32>()) as u64).or_raise(py)?;
            widen(elements, *len, &mut letters);
            wrap(numpy_type, shape, letters)
        }
        DataType::Array { base, shape: inner } => convert(py, values, base, &[shape, inner].concat(), elements),
        DataType::Compound { size, fields } => {
            let records = module(py)?.call_method1("zeros", (shape, numpy_type))?;
            for field in fields.iter() {
                let (dtype, bytes) = (&field.dtype, field.column(elements, *size).or_raise(py)?);
                let column = if is_as_stored(dtype) {
                    wrap(&to_dtype(py, dtype)?, shape, bytes)
                } else {
                    convert(py, values, dtype, shape, &bytes)
                };
                records.set_item(&field.name, column?)?;
            }
            Ok(records)
        }
        DataType::VarSequence(base) => {
            let (base_type, is_plain, size) = (to_dtype(py, base)?, is_as_stored(base), base.size().max(1));
            objects(numpy_type, shape, elements.as_chunks().0, |slot| {
                let elements = content(slot)?;
                let shape = [(elements.len() / size) as u64];
                if is_plain { copy(&base_type, &shape, elements) } else { convert(py, values, base, &shape, elements) }
            })
        }
        _ => objects(numpy_type, shape, elements.as_chunks().0, |slot| to_str(py, content(slot)?)),
    }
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
