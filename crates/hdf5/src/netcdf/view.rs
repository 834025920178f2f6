//! Any HDF5 group as netCDF-C shows it.

use std::sync::Arc;

use futures::future::{try_join, try_join_all, try_join3};
use hyperslab_core::model::{ArrayNode, Attribute, Attributes, DataType, NetcdfView, Values, Variable};
use hyperslab_core::{Error, Result, try_join_eagerly};

use super::resized::Resized;
use super::survey::{self, Survey};
use super::types::{is_inner_type, is_user_defined, knows_its_types};
use super::unreadable::Unreadable;
use super::{MARKS, TIES};
use crate::attributes::{StoredAttribute, StoredAttributes};
use crate::dataset::Dataset;
use crate::element::Dialect;
use crate::entity::Entity;
use crate::group::Group;
use crate::message::datatype::Class;

/// The other names that netCDF-C keeps for itself.
const RESERVED: [&str; 7] =
    ["CLASS", "NAME", "_ARRAY_DIMENSIONS", "_Codecs", "_Format", "_IsNetcdf4", "_SuperblockVersion"];

pub async fn view(group: &Group) -> Result<NetcdfView> {
    let members = async {
        group.entity.links().await?;
        let survey = Survey::read(&group.entity).await?;
        let variables = try_join_eagerly(survey.variables.iter().map(|surveyed| variable(group, surveyed)));
        let dimensions = try_join_all((0..survey.dimensions.len()).map(|place| group.dimension(&survey, place)));
        let (mut variables, dimensions) = try_join(variables, dimensions).await?;
        variables.extend(survey.unreadable.iter().map(|(name, cause)| Variable {
            name: name.clone(),
            array: Arc::new(Unreadable::new(cause.clone())) as _,
            dims: Vec::new(),
            attributes: Attributes::default(),
        }));
        Ok((variables, dimensions))
    };
    let ((variables, dimensions), attributes) = try_join(members, attributes(group, &group.entity)).await?;
    Ok(NetcdfView { variables, dimensions, attributes })
}

async fn variable(group: &Group, surveyed: &survey::Variable) -> Result<Variable> {
    let entity = group.entity.at_member(&surveyed.link).await?.ok_or_else(|| Error::internal("a member has gone"))?;
    let dimensions = try_join_all((0..surveyed.shape.len()).map(|k| group.dimension_of(surveyed, k)));
    let dataset = Dataset::open(entity.clone(), Dialect::NetcdfC);
    let (dimensions, dataset, attributes) = try_join3(dimensions, dataset, attributes(group, &entity)).await?;
    let (dims, shape): (_, Vec<u64>) = dimensions.into_iter().map(|dimension| (dimension.name, dimension.len)).unzip();
    let array: Arc<dyn ArrayNode> =
        if shape == dataset.shape() { Arc::new(dataset) } else { Arc::new(Resized::new(dataset, shape)) };
    Ok(Variable { name: surveyed.name().to_owned(), array, dims, attributes })
}

async fn attributes(group: &Group, entity: &Entity) -> Result<Attributes> {
    let is_reserved = |name: &str| {
        MARKS.iter().chain(&TIES).chain(&RESERVED).any(|known| *known == name) || name.starts_with("_nczarr_")
    };
    let stored = StoredAttributes::read(entity).await?;
    stored.values(entity, |attribute| !is_reserved(&attribute.name), |attribute| value(group, entity, attribute)).await
}

/// `None` for an attribute whose type NetCDF does not have.
async fn value(group: &Group, entity: &Entity, attribute: &StoredAttribute) -> Result<Option<Attribute>> {
    let datatype = attribute.datatype(&entity.file).await?;
    let mut surveys = Vec::new();
    if is_user_defined(&datatype) && !knows_its_types(entity) {
        surveys = try_join_all(group.lineage().map(|group| Survey::read(&group.entity))).await?;
    }
    if !is_inner_type(&datatype, &|inner| {
        surveys.is_empty() || surveys.iter().any(|survey| survey.types.contains(inner))
    }) {
        return Ok(None);
    }
    Ok(Some(match (attribute.value(entity, Dialect::NetcdfC).await?, datatype.class) {
        // A scalar is a row of characters, and a NUL does not end it.
        (Attribute::Values(values), Class::Text(_)) if values.shape.is_empty() => Attribute::Values(
            Values::from_bytes(DataType::Text(datatype.size), Vec::new(), &attribute.data[..datatype.size])?,
        ),
        (Attribute::Values(values), Class::Text(_)) => {
            Attribute::Values(Values { dtype: DataType::Text(datatype.size), ..values })
        }
        (value, _) => value,
    }))
}
