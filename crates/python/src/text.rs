//! Text between Python and the files. Bytes that are not UTF-8 become surrogates, as h5py keeps them.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyString;

/// A path within a source. Surrogates stand for bytes, and so for the escapes with which such names are listed.
#[derive(FromPyObject)]
pub(crate) struct Name(#[pyo3(from_py_with = escaped)] pub String);

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

fn escaped(name: &Bound<'_, PyAny>) -> PyResult<String> {
    name.cast::<PyString>()?.extract().or_else(|_: PyErr| {
        let encode = |errors| name.call_method1("encode", ("utf-8", errors));
        let bytes = encode("surrogateescape").or_else(|_| encode("backslashreplace"))?;
        bytes.call_method1("decode", ("utf-8", "backslashreplace"))?.extract()
    })
}

pub(crate) fn to_str<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let (start, len) = (bytes.as_ptr().cast(), bytes.len() as ffi::Py_ssize_t);
    // SAFETY: the pointer comes with its slice's length, and the call gives a new reference or sets an exception.
    unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyUnicode_DecodeUTF8(start, len, c"surrogateescape".as_ptr())) }
}
