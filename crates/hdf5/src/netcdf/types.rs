//! Which HDF5 types netCDF-C accepts. It passes over the variables and attributes of all others.

use crate::entity::Entity;
use crate::message::datatype::{Class, Datatype};
use crate::structure::header::kind;

/// Whether netCDF-C has met a user-defined type before, as a named type or as that of a variable.
type IsKnown<'a> = &'a dyn Fn(&Datatype) -> bool;

pub fn is_user_defined(datatype: &Datatype) -> bool {
    matches!(datatype.class, Class::Compound(_) | Class::Enum { .. } | Class::VarSequence(_) | Class::Opaque { .. })
}

/// NetCDF's writers name every type before they use it, so there is no need to search their files for it.
pub fn knows_its_types(entity: &Entity) -> bool {
    entity.header.tracks_order || entity.header.find(kind::DATATYPE).is_some_and(|message| message.is_shared)
}

/// For an attribute, or a part of another type.
pub fn is_inner_type(datatype: &Datatype, is_known: IsKnown<'_>) -> bool {
    match datatype.class {
        Class::Integer(_) | Class::Text(_) | Class::VarText => true,
        Class::Float(_) => matches!(datatype.size, 4 | 8),
        _ => is_user_defined(datatype) && is_known(datatype) && is_variable_type(datatype, is_known),
    }
}

pub fn is_variable_type(datatype: &Datatype, is_known: IsKnown<'_>) -> bool {
    match &datatype.class {
        Class::Reference(_) | Class::BitField(_) | Class::Time | Class::Array { .. } | Class::Complex(_) => false,
        Class::VarSequence(base) => is_inner_type(base, is_known),
        Class::Compound(members) => members.iter().all(|member| match &member.datatype.class {
            Class::Array { base, .. } => is_inner_type(base, is_known),
            _ => is_inner_type(&member.datatype, is_known),
        }),
        _ => true,
    }
}
