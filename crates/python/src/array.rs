//! The handle inside `hs.Array`.

use hyperslab::Index;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::call::{OrRaise, call};
use crate::index::to_index;
use crate::numpy::{Named, attributes, to_dtype, to_ndarray};
use crate::text::Name;

#[pyclass(frozen, module = "hyperslab._native")]
pub(crate) struct Array(pub hyperslab::Array);

#[pymethods]
impl Array {
    #[getter]
    fn path(&self) -> &str {
        self.0.path()
    }

    #[getter]
    fn source(&self) -> String {
        self.0.location().to_string()
    }

    #[getter]
    fn is_remote(&self) -> bool {
        self.0.location().local_path().is_none()
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.0.shape().map(|shape| PyTuple::new(py, shape)).transpose()
    }

    #[getter]
    fn chunks<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.0.chunks().map(|chunks| PyTuple::new(py, chunks)).transpose()
    }

    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_dtype(py, self.0.dtype().or_raise(py)?)
    }

    fn dims(&self, py: Python<'_>) -> PyResult<Option<Vec<String>>> {
        call(py, || self.0.dims())
    }

    fn attrs<'py>(&self, py: Python<'py>) -> PyResult<Named<'py>> {
        attributes(py, &call(py, || self.0.attrs())?)
    }

    fn fill_value<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        call(py, || self.0.fill_value())?.map(|values| to_ndarray(py, values)).transpose()
    }

    fn filters(&self) -> Vec<(u16, Vec<u32>)> {
        self.0.filters().to_vec()
    }

    fn notes(&self) -> Vec<String> {
        self.0.notes()
    }

    fn blocks(&self, py: Python<'_>, bytes: u64) -> PyResult<Vec<Vec<u64>>> {
        call(py, || self.0.blocks(bytes))
    }

    fn slab_end(&self, py: Python<'_>, start: u64) -> PyResult<u64> {
        self.0.slab_end(start).or_raise(py)
    }

    fn open_references(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.open_references())
    }

    fn view(&self, key: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.0.view(&to_index(key)?).map(Self).or_raise(key.py())
    }

    fn field(&self, py: Python<'_>, name: Name) -> PyResult<Self> {
        self.0.field(&name.0).map(Self).or_raise(py)
    }

    fn between<'py>(
        &self,
        py: Python<'py>,
        start: i64,
        end: i64,
        fields: Option<Vec<String>>,
        mode: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        to_ndarray(py, call(py, || self.0.between(start..end, fields.as_deref(), mode.parse()?))?)
    }

    /// Like NumPy, gives a scalar for an index that names one element and has no ellipsis.
    fn read<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, index) = (key.py(), to_index(key)?);
        finish(py, call(py, || self.0.widened().read(&index))?, &index)
    }
}

fn finish<'py>(py: Python<'py>, values: hyperslab::Values, index: &[Index]) -> PyResult<Bound<'py, PyAny>> {
    let is_scalar = values.shape.is_empty() && !index.contains(&Index::Ellipsis);
    let array = to_ndarray(py, values)?;
    if is_scalar { array.get_item(()) } else { Ok(array) }
}

/// Reads from many arrays in one plan.
#[pyfunction]
pub(crate) fn read_many<'py>(
    py: Python<'py>,
    parts: Vec<(Bound<'py, Array>, Bound<'py, PyAny>)>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let indices = parts.iter().map(|(_, key)| to_index(key)).collect::<PyResult<Vec<_>>>()?;
    let arrays: Vec<_> = parts.iter().map(|(array, _)| array.get().0.widened()).collect();
    let parts: Vec<_> = arrays.iter().zip(&indices).map(|(array, index)| (&**array, &index[..])).collect();
    let all = call(py, || hyperslab::Array::read_many(&parts))?;
    all.into_iter().zip(&indices).map(|(values, index)| finish(py, values, index)).collect()
}
