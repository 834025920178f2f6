//! Text between Python and the files. Bytes that are not UTF-8 become surrogates, as h5py keeps them.

use std::sync::Mutex;

use hyperslab::{Buffer, Number, Result, Values};
use hyperslab_core::context::lock;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::call::context;

/// The letters that a thread widens at a time: a huge page of them.
const TASK_LETTERS: usize = 512 << 10;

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

/// UTF-8 texts of `len` bytes each as UTF-32 texts of `len` characters.
pub(crate) fn widen(texts: &[u8], len: usize) -> Result<Buffer> {
    let mut wide = Values::zeroed(Number::U32.into(), vec![texts.len() as u64])?;
    let task_len = TASK_LETTERS.next_multiple_of(len);
    let tasks = Mutex::new(texts.chunks(task_len).zip(wide.as_mut_slice::<u32>()?.chunks_mut(task_len)));
    let next = || lock(&tasks).next();
    context().on_threads(texts.len().div_ceil(task_len), || {
        while let Some((texts, letters)) = next() {
            widen_into(texts, len, letters);
        }
        Ok(())
    })?;
    Ok(wide.bytes)
}

fn widen_into(texts: &[u8], len: usize, letters: &mut [u32]) {
    letters.iter_mut().zip(texts).for_each(|(letter, byte)| *letter = u32::from(*byte));
    if texts.is_ascii() {
        return;
    }
    let pairs = texts.chunks_exact(len).zip(letters.chunks_exact_mut(len));
    for (text, letters) in pairs.filter(|(text, _)| !text.is_ascii()) {
        let decoded = text.utf8_chunks().flat_map(|part| {
            part.valid().chars().map(u32::from).chain(part.invalid().iter().map(|byte| 0xdc00 + u32::from(*byte)))
        });
        letters.iter_mut().zip(decoded.chain(std::iter::repeat(0))).for_each(|(letter, code)| *letter = code);
    }
}
