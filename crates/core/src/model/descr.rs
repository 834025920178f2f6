//! Types to and from NumPy's `descr`: a type code, or a list of `(name, descr)` and `(name, descr, shape)`.

use std::collections::HashSet;

use super::{ByteOrder, Conversion, DataType, Field, Literal, MAX_RANK};
use crate::{Error, Result};

/// NumPy keeps an element's size in a C `int`.
const MOST_SIZE: usize = i32::MAX as usize;

impl DataType {
    /// The type that `descr` describes, and the byte order that all its numbers share.
    pub fn from_descr(descr: &Literal) -> Result<(Self, ByteOrder)> {
        let mut order = None;
        Ok((parse(descr, &mut order)?, order.unwrap_or(ByteOrder::NATIVE)))
    }

    /// The `descr` of the bytes as they lie. Fields come in the order of their offsets, with padding between them.
    pub fn to_descr(&self) -> Result<Literal> {
        let refused = || Error::unsupported(format_args!("a NumPy type description of {self}"));
        let Self::Compound { size, fields } = self else { return self.code().map(Literal::Str).ok_or_else(refused) };
        let text = |text: &str| Literal::Str(text.to_owned());
        let padding = |len: usize| (len > 0).then(|| Literal::Tuple(vec![text(""), text(&format!("|V{len}"))]));
        let mut fields: Vec<&Field> = fields.iter().collect();
        fields.sort_by_key(|field| field.offset);
        let (mut entries, mut end) = (Vec::new(), 0);
        for field in fields {
            entries.extend(padding(field.offset.checked_sub(end).ok_or_else(refused)?));
            let (mut base, mut shape) = (&field.dtype, Vec::new());
            while let Self::Array { base: inner, shape: lens } = base {
                shape.extend_from_slice(lens);
                base = inner;
            }
            let titled = field.title.as_ref().map(|title| Literal::Tuple(vec![text(title), text(&field.name)]));
            let mut entry = vec![titled.unwrap_or_else(|| text(&field.name)), base.to_descr()?];
            entry.extend((!shape.is_empty()).then(|| Literal::from_shape(&shape)));
            entries.push(Literal::Tuple(entry));
            end = field.offset + field.dtype.size();
        }
        entries.extend(padding(size.saturating_sub(end)));
        Ok(Literal::List(entries))
    }
}

fn parse(descr: &Literal, shared_order: &mut Option<ByteOrder>) -> Result<DataType> {
    match descr {
        Literal::Str(code) => {
            let (dtype, order) = DataType::from_code(code).map_err(|_| Error::unsupported(format!("type {code:?}")))?;
            let swaps = |order| matches!(Conversion::from_order(&dtype, order), Conversion::Swap(_));
            if (swaps(ByteOrder::Big) || swaps(ByteOrder::Little)) && *shared_order.get_or_insert(order) != order {
                return Err(Error::unsupported("fields that differ in byte order"));
            }
            Ok(dtype)
        }
        Literal::List(entries) => {
            let (mut fields, mut names, mut size) = (Vec::new(), HashSet::new(), 0_usize);
            for entry in entries {
                let field = parse_field(entry, size, shared_order)?;
                size = size.saturating_add(field.dtype.size());
                if size > MOST_SIZE {
                    return Err(Error::unsupported("elements of 2 GiB or more"));
                }
                if field.name.is_empty() && matches!(field.dtype, DataType::Opaque(_)) {
                    continue;
                }
                if !names.insert(field.name.clone()) {
                    return Err(Error::corrupt(format_args!("two fields are named {:?}", field.name)));
                }
                fields.push(field);
            }
            Ok(DataType::Compound { size, fields: fields.into() })
        }
        _ => Err(malformed(descr)),
    }
}

fn parse_field(entry: &Literal, offset: usize, shared_order: &mut Option<ByteOrder>) -> Result<Field> {
    use Literal::{Str, Tuple};
    let Tuple(parts) = entry else { return Err(malformed(entry)) };
    let (label, descr, shape) = match &parts[..] {
        [label, descr] => (label, descr, Some(Vec::new())),
        [label, descr, shape] => (label, descr, shape.to_shape()),
        _ => return Err(malformed(entry)),
    };
    let (title, name) = match label {
        Str(name) => (None, name.clone()),
        Tuple(pair) if let [Str(title), Str(name)] = &pair[..] => (Some(title.clone()), name.clone()),
        _ => return Err(malformed(entry)),
    };
    let shape = shape.filter(|shape| shape.len() <= MAX_RANK).ok_or_else(|| malformed(entry))?;
    let base = parse(descr, shared_order)?;
    let dtype = if shape.is_empty() { base } else { DataType::Array { base: base.into(), shape: shape.into() } };
    Ok(Field { name, title, offset, dtype })
}

fn malformed(part: &Literal) -> Error {
    Error::corrupt(format_args!("{:.80} does not describe a type", part.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Result<(DataType, ByteOrder)> {
        DataType::from_descr(&Literal::parse(text)?)
    }

    #[test]
    fn titles_shapes_padding_and_nesting_come_back() {
        let text = "[(('Time [ns], (start)', 't'), '<i8'), ('', '|V3'), ('d', '<i2', (110,)), ('p', [('x', '|b1')])]";
        let (dtype, order) = parsed(text).unwrap();
        assert_eq!((dtype.size(), order), (232, ByteOrder::Little));
        assert_eq!(dtype.to_descr().unwrap().to_string(), text);
    }

    #[test]
    fn the_byte_order_is_that_of_the_wide_fields() {
        assert_eq!(parsed("[('a', '|u1'), ('b', '>f4')]").unwrap().1, ByteOrder::Big);
    }

    #[test]
    fn refuses_what_it_cannot_lay_out() {
        for (text, cause) in [
            ("[('a', '<i4'), ('b', '>i4')]", "byte order"),
            ("[('a', '<i4'), ('a', '<i4')]", "two fields"),
            ("[('a', '<i8', (4294967296, 4294967296))]", "2 GiB"),
            ("[('a', '|O')]", "|O"),
            ("[('a',)]", "does not describe"),
        ] {
            assert!(parsed(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
