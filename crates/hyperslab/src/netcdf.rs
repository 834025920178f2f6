//! A group as the netCDF-C library shows it.

use hyperslab_core::Result;
use hyperslab_core::model::{Goal, NetcdfView, Variable};

use crate::{Array, Group};

impl Group {
    /// The variables, dimensions and attributes that netCDF-C would show here, for any source.
    pub fn netcdf_view(&self) -> Result<NetcdfView<Array>> {
        let NetcdfView { variables, dimensions, attributes } =
            self.wait(self.scouted(Goal::Variables, self.node.netcdf_view()))?;
        let variables = variables.into_iter().map(|Variable { name, array: node, dims, attributes }| {
            let array = Array { origin: self.origin.clone(), path: self.path_of(&name).into(), node };
            Variable { name, array, dims, attributes }
        });
        Ok(NetcdfView { variables: variables.collect(), dimensions, attributes })
    }
}
