//! Asks a source for everything that a user can, in amounts that a user could afford.

use hyperslab::{Array, Attribute, Attributes, Cell, DataType, Group, Index, Node, Result, Values};

use crate::accepted;

const MOST_NODES: usize = 64;
const MOST_ELEMENTS: u64 = 1 << 14;
const MOST_BYTES: u64 = 1 << 20;

pub fn tour(root: &Node) {
    let below = match root {
        Node::Group(group) => accepted(group.walk()).unwrap_or_default(),
        Node::Array(_) => Vec::new(),
    };
    for node in
        [root.clone()].into_iter().chain(below.into_iter().filter_map(|(_, node)| accepted(node))).take(MOST_NODES)
    {
        show_attributes(node.attrs());
        match &node {
            Node::Group(group) => visit_group(group),
            Node::Array(array) => drop(visit_array(array)),
        }
    }
}

fn visit_group(group: &Group) {
    accepted(group.dimensions());
    accepted(group.get("m1/m2"));
    let Some(view) = accepted(group.netcdf_view()) else { return };
    for variable in view.variables.iter().take(MOST_NODES) {
        let rank = variable.array.shape().map_or(0, <[u64]>::len);
        assert_eq!(variable.dims.len(), rank, "the dimensions of {:?}", variable.name);
        read(&variable.array, &vec![Index::At(-1); rank]);
    }
}

fn visit_array(array: &Array) -> Option<()> {
    accepted(array.dims());
    accepted(array.fill_value());
    let (shape, dtype) = (array.shape()?, accepted(array.dtype())?);
    let _ = (dtype.to_string(), array.notes(), accepted(dtype.to_descr()));
    // The first and the last corner, each as large as is affordable.
    let mut room = MOST_ELEMENTS.min(MOST_BYTES / dtype.size().max(1) as u64);
    let mut lens = Vec::new();
    for len in shape.iter().rev() {
        lens.insert(0, room.min(*len) as i64);
        room /= (lens[0] as u64).max(1);
    }
    let last = |len: &i64| Index::Slice { start: None, stop: Some(-1 - len), step: -2 };
    read(array, &lens.iter().map(last).collect::<Vec<_>>());
    let corner: Vec<Index> = lens.iter().map(|len| Index::from(..*len)).collect();
    let values = read(array, &corner)?;
    if let DataType::Compound { fields, .. } = dtype {
        read(&accepted(array.field(&fields.last()?.name))?, &corner);
    }
    if values.count() > 0 && dtype.number().is_some() {
        accepted(Array::read_physical(&[(array, &corner)]));
        // One element on its own takes another way through the engine, and must be the same. Chunked members of
        // groups are exempt, because only checksums vouch for the order of HDF5's newer indexes.
        let alone = read(array, &lens.iter().map(|len| Index::At(len - 1)).collect::<Vec<_>>())?;
        let is_exempt = array.chunks().is_some() && array.path() != "/";
        assert!(is_exempt || values.bytes.ends_with(&alone.bytes), "{array:?}");
    }
    Some(())
}

fn read(array: &Array, index: &[Index]) -> Option<Values> {
    array.dtype().ok().filter(|dtype| dtype.size() as u64 <= MOST_BYTES)?;
    accepted(array.read(index)).inspect(show)
}

fn show_attributes(attributes: Result<Attributes>) {
    for (_, attribute) in accepted(attributes).iter().flat_map(|attributes| attributes.iter()) {
        if let Some(Attribute::Values(values)) = accepted(attribute.as_ref().map_err(Clone::clone)) {
            show(values);
        }
    }
}

/// Formats the first element, as the command does.
fn show(values: &Values) {
    assert_eq!(values.bytes.len() as u64, values.count() * values.dtype.size() as u64);
    if (1..=256).contains(&values.dtype.size()) && values.count() > 0 {
        let _ = Cell::new(values, &values.dtype, &values.bytes).to_string();
    }
}
