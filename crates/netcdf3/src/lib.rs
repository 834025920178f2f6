//! Classic NetCDF files (CDF-1, 2 and 5) as arrays of pieces.

mod header;

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt, ready};
use header::{Header, Stop, VariableEntry};
use hyperslab_core::model::{
    ArrayInfo, ArrayNode, Attribute, Attributes, ByteOrder, Conversion, Dimension, GroupNode, MAX_RANK, Node, Piece,
    Selection, Source, Values, byte_len, c_strides,
};
use hyperslab_core::storage::Object;
use hyperslab_core::{Error, Result, ResultExt};

/// Nearly every header is shorter than this.
const FIRST_GUESS: u64 = 64 << 10;

/// The file's one group, or `None` if it is not classic NetCDF.
pub async fn open(object: &Object) -> Result<Option<Node>> {
    if !matches!(*object.read_up_to(0, 4).await?, [b'C', b'D', b'F', 1 | 2 | 5]) {
        return Ok(None);
    }
    let mut len = FIRST_GUESS;
    let header = loop {
        match header::parse(&object.read_up_to(0, len).await?) {
            Ok(header) => break header,
            Err(Stop::Needs(needed)) if needed <= object.len() => len = needed.max(len.saturating_mul(4)),
            Err(Stop::Needs(_)) => {
                return Err(Error::corrupt("truncated or damaged: it ends within its NetCDF header"));
            }
            Err(Stop::Fails(error)) => return Err(error),
        }
    };
    Ok(Some(Node::Group(Arc::new(File::new(object, header)?))))
}

struct File {
    names: Vec<String>,
    variables: HashMap<String, Result<Arc<Variable>>>,
    dimensions: Vec<Dimension>,
    attributes: Attributes,
}

struct Variable {
    object: Object,
    info: ArrayInfo,
    dims: Vec<String>,
    attributes: Attributes,
    begin: u64,
    strides: Vec<u64>,
}

impl File {
    fn new(object: &Object, header: Header) -> Result<Self> {
        let Header { records, mut dimensions, attributes, variables } = header;
        let is_record = |entry: &&VariableEntry| entry.axes.first().is_some_and(|axis| dimensions[*axis].unlimited);
        let in_records: Vec<&VariableEntry> = variables.iter().filter(is_record).collect();
        // The header's own sizes overflow for large variables, so they are worked out from the shapes.
        let slab_len = |entry: &VariableEntry| {
            byte_len(&entry.axes[1..].iter().map(|axis| dimensions[*axis].len).collect::<Vec<_>>(), entry.dtype.size())
        };
        let record_len = match *in_records {
            // A lone record variable is not padded.
            [only] => slab_len(only)?,
            _ => in_records.iter().try_fold(0, |sum: u64, entry| {
                Ok::<_, Error>(sum.saturating_add(slab_len(entry)?.next_multiple_of(4)))
            })?,
        };
        let start = in_records.iter().map(|entry| entry.begin).min().unwrap_or(u64::MAX);
        // A file that was written as a stream does not say how many records it has.
        let records = records.unwrap_or(object.len().saturating_sub(start).checked_div(record_len).unwrap_or(0));
        if records > 1
            && let Some(last) = in_records.iter().max_by_key(|entry| entry.begin)
            && (last.begin - start).saturating_add(slab_len(last)?) > record_len
        {
            let cause = format_args!("its NetCDF header is damaged: {:?} reaches into the next record", last.name);
            return Err(Error::corrupt(cause));
        }
        dimensions.iter_mut().filter(|dimension| dimension.unlimited).for_each(|dimension| dimension.len = records);

        let names = variables.iter().map(|entry| entry.name.clone()).collect();
        let open = |entry: VariableEntry| (entry.name.clone(), Variable::new(object, entry, &dimensions, record_len));
        Ok(Self { names, variables: variables.into_iter().map(open).collect(), dimensions, attributes })
    }
}

impl Variable {
    fn new(object: &Object, entry: VariableEntry, dimensions: &[Dimension], record_len: u64) -> Result<Arc<Self>> {
        let axes: Vec<&Dimension> = entry.axes.iter().map(|axis| &dimensions[*axis]).collect();
        if axes.len() > MAX_RANK {
            return Err(Error::unsupported(format_args!("{} dimensions; the limit is {MAX_RANK}", axes.len())));
        }
        if axes.iter().skip(1).any(|axis| axis.unlimited) {
            return Err(Error::corrupt("the record dimension is not its first"));
        }
        let shape: Vec<u64> = axes.iter().map(|axis| axis.len).collect();
        let mut strides = c_strides(&shape, entry.dtype.size() as u64);
        if axes.first().is_some_and(|axis| axis.unlimited) {
            strides[0] = record_len;
        }
        if shape.first().is_some_and(|len| len.checked_mul(strides[0]).is_none_or(|len| len > i64::MAX as u64)) {
            return Err(Error::corrupt("its dimensions are larger than any file"));
        }
        Ok(Arc::new(Self {
            object: object.clone(),
            info: ArrayInfo { dtype: Ok(entry.dtype), shape: Some(shape), chunks: None },
            dims: axes.iter().map(|axis| axis.name.clone()).collect(),
            attributes: entry.attributes,
            begin: entry.begin,
            strides,
        }))
    }

    fn fill(&self) -> Result<Values> {
        let dtype = self.info.dtype.clone()?;
        let own = self.attributes.iter().find(|(name, _)| name == "_FillValue").map(|(_, value)| value);
        let bytes = match own {
            Some(Ok(Attribute::Values(own)))
                if own.bytes.len() == dtype.size() && own.dtype.number() == dtype.number() =>
            {
                own.bytes.to_vec()
            }
            _ => header::default_fill(&dtype),
        };
        Values::from_bytes(dtype, Vec::new(), &bytes)
    }
}

impl GroupNode for File {
    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        ready(Ok(self.names.clone())).boxed()
    }

    fn member<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Node>>> {
        ready(self.variables.get(name).cloned().transpose().map(|found| found.map(|v| Node::Array(v)))).boxed()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        ready(Ok(self.attributes.clone())).boxed()
    }

    fn dimensions(&self) -> BoxFuture<'_, Result<Vec<Dimension>>> {
        ready(Ok(self.dimensions.clone())).boxed()
    }
}

impl ArrayNode for Variable {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        async move {
            let conversion = Conversion::from_order(&self.info.dtype.clone()?, ByteOrder::Big);
            let shape = self.info.shape.as_deref().unwrap_or_default();
            let (origin, source) = (vec![0; shape.len()], Source::Plain(self.object.clone()));
            Ok(selection.piece((&origin, shape), &self.strides, source, self.begin, conversion).into_iter().collect())
        }
        .boxed()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        ready(Ok(self.attributes.clone())).boxed()
    }

    fn dims(&self) -> BoxFuture<'_, Result<Option<Vec<String>>>> {
        ready(Ok(Some(self.dims.clone()))).boxed()
    }

    fn fill_value(&self) -> BoxFuture<'_, Result<Option<Values>>> {
        ready(self.fill().at("_FillValue").map(Some)).boxed()
    }
}
