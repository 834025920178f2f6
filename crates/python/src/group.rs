//! The handle inside `hs.Group`.

use hyperslab::{Decoding, Filter, Limit};
use pyo3::prelude::*;

use crate::array::Array;
use crate::call::{call, exception};
use crate::numpy::{Named, attributes, to_ndarray};
use crate::open::to_python;
use crate::text::Name;

/// A name, the elements, the names of the axes, and the attributes.
type Variable<'py> = (String, Array, Vec<String>, Named<'py>);

#[pyclass(frozen, module = "hyperslab._native")]
pub(crate) struct Group(pub hyperslab::Group);

#[pymethods]
impl Group {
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

    fn keys(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call(py, || self.0.keys())
    }

    fn attrs<'py>(&self, py: Python<'py>) -> PyResult<Named<'py>> {
        attributes(py, &call(py, || self.0.attrs())?)
    }

    fn dimensions(&self, py: Python<'_>) -> PyResult<Vec<(String, u64, bool)>> {
        Ok(call(py, || self.0.dimensions())?.into_iter().map(|d| (d.name, d.len, d.unlimited)).collect())
    }

    /// The variables, the attributes, and the names of the unlimited dimensions.
    fn netcdf_view<'py>(&self, py: Python<'py>) -> PyResult<(Vec<Variable<'py>>, Named<'py>, Vec<String>)> {
        let view = call(py, || self.0.netcdf_view())?;
        let variables =
            view.variables.into_iter().map(|v| Ok((v.name, Array(v.array), v.dims, attributes(py, &v.attributes)?)));
        let unlimited =
            view.dimensions.into_iter().filter(|dimension| dimension.unlimited).map(|dimension| dimension.name);
        Ok((variables.collect::<PyResult<_>>()?, attributes(py, &view.attributes)?, unlimited.collect()))
    }

    fn get<'py>(&self, py: Python<'py>, path: Name) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, call(py, || self.0.get(&path.0))?)
    }

    fn contains(&self, py: Python<'_>, path: Name) -> PyResult<bool> {
        call(py, || self.0.contains(&path.0))
    }

    fn arrays(&self, py: Python<'_>, paths: Vec<Name>) -> PyResult<Vec<Array>> {
        Ok(call(py, || self.0.arrays(&paths))?.into_iter().map(Array).collect())
    }

    fn table<'py>(
        &self,
        py: Python<'py>,
        columns: Vec<Name>,
        filters: Vec<(Name, AnyLimit, AnyLimit)>,
        raw: bool,
        decode_times: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let filter =
            |(Name(column), low, high): (_, AnyLimit, AnyLimit)| Filter { column, low: low.into(), high: high.into() };
        let columns: Vec<String> = columns.into_iter().map(|name| name.0).collect();
        let filters: Vec<Filter> = filters.into_iter().map(filter).collect();
        call(py, || self.0.table(&columns, &filters, Decoding::from_flags(raw, decode_times)?))?
            .into_iter()
            .map(|values| to_ndarray(py, values))
            .collect()
    }

    /// Each path with its node, or with the exception that opening it raises.
    fn walk<'py>(&self, py: Python<'py>) -> PyResult<Named<'py>> {
        let convert = |(path, node)| match node {
            Ok(node) => Ok((path, to_python(py, node)?)),
            Err(error) => Ok((path, exception(py, &error).into_value(py).into_bound(py).into_any())),
        };
        call(py, || self.0.walk())?.into_iter().map(convert).collect()
    }
}

#[derive(FromPyObject)]
enum AnyLimit {
    Integer(i128),
    Float(f64),
}

impl From<AnyLimit> for Limit {
    fn from(limit: AnyLimit) -> Self {
        match limit {
            AnyLimit::Integer(limit) => Self::Integer(limit),
            AnyLimit::Float(limit) => Self::Float(limit),
        }
    }
}
