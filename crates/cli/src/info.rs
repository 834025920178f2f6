//! `hyperslab info`.

use clap::Args;
use hyperslab::{Array, Attribute, Cell, Error, Node, Result, shape_text};
use serde_json::{Map, Value, json};

use crate::Session;
use crate::source::Source;

/// Longer values are cut in the listing, and whole in JSON.
const MOST_LETTERS: usize = 100;

/// List the groups and arrays of a source, with shapes, types and attributes
#[derive(Args)]
#[command(after_help = "Examples:
  hyperslab info ATL03.h5
  hyperslab info s3://bucket/ATL03.h5 gt1l/heights/h_ph --json")]
pub(crate) struct Info {
    /// Print JSON, with the attributes of every member
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

impl Info {
    pub(crate) fn run(self, session: &Session) -> Result<()> {
        let node = self.source.open(session)?;
        let members = match &node {
            Node::Group(group) => group.walk()?,
            Node::Array(_) => Vec::new(),
        };
        let mut lines = Vec::new();
        if self.json {
            let mut document = to_json(node.path(), Ok(&node));
            if let Node::Group(_) = node {
                document["members"] = members.iter().map(|(path, member)| to_json(path, member.as_ref())).collect();
            }
            lines.extend(format!("{document:#}").lines().map(str::to_owned));
        } else {
            lines.push(format!("{}  {}", node.path(), describe(&node)));
            match node.attrs() {
                Ok(attributes) => lines.extend(attributes.iter().map(|(name, value)| attribute_line(name, value))),
                Err(error) => lines.push(format!("  attributes are unreadable: {}", error.cause())),
            }
            let width = members.iter().map(|(path, _)| path.chars().count()).max().unwrap_or(0).min(60);
            lines.extend(members.iter().map(|(path, member)| match member {
                Ok(member) => format!("{path:width$}  {}", describe(member)),
                Err(error) => format!("{path:width$}  unreadable: {}", error.cause()),
            }));
        }
        lines.iter().try_for_each(|line| session.terminal.print(line))
    }
}

fn describe(node: &Node) -> String {
    let Node::Array(array) = node else { return "group".to_owned() };
    let shape = match (array.shape(), array.dims().ok().flatten()) {
        (None, _) => "no values".to_owned(),
        (Some(shape), Some(names)) if !shape.is_empty() => {
            let axes: Vec<String> = names.iter().zip(shape).map(|(name, len)| format!("{name}: {len}")).collect();
            format!("({})", axes.join(", "))
        }
        (Some(shape), _) => shape_text(shape),
    };
    let dtype = array.dtype().map_or_else(|error| format!("unreadable: {}", error.cause()), ToString::to_string);
    let chunks = array.chunks().map_or_else(String::new, |chunks| format!("  chunks {}", shape_text(chunks)));
    format!("{shape}  {dtype}{chunks}")
}

fn attribute_line(name: &str, value: &Result<Attribute>) -> String {
    let text = match value {
        Ok(Attribute::Values(values)) => Cell::of(values).to_string(),
        Ok(Attribute::Empty(_)) => "no value".to_owned(),
        Ok(Attribute::Json(text)) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        Err(error) => format!("unreadable: {}", error.cause()),
    };
    match text.char_indices().nth(MOST_LETTERS) {
        Some((end, _)) => format!("  {name} = {}...", &text[..end]),
        None => format!("  {name} = {text}"),
    }
}

fn failure(error: &Error) -> Value {
    json!({ "error": error.cause() })
}

fn to_json(path: &str, node: Result<&Node, &Error>) -> Value {
    let node = match node {
        Ok(node) => node,
        Err(error) => return json!({ "path": path, "error": error.cause() }),
    };
    let mut document = match node {
        Node::Group(_) => json!({ "path": path, "kind": "group" }),
        Node::Array(array) => array_json(array),
    };
    let entry = |(name, value): &(String, Result<Attribute>)| {
        let value = match value {
            Ok(Attribute::Values(values)) => cell_json(&Cell::of(values)),
            Ok(Attribute::Empty(_)) => Value::Null,
            // Strict JSON has no NaN, so a document that holds one stays text.
            Ok(Attribute::Json(text)) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
            Err(error) => failure(error),
        };
        (name.clone(), value)
    };
    document["attrs"] =
        node.attrs().map_or_else(|e| failure(&e), |all| all.iter().map(entry).collect::<Map<_, _>>().into());
    document
}

fn array_json(array: &Array) -> Value {
    json!({
        "path": array.path(),
        "kind": "array",
        "shape": array.shape(),
        "dtype": array.dtype().map_or_else(|error| failure(&error), |dtype| dtype.to_string().into()),
        "chunks": array.chunks(),
        "dims": array.dims().map_or_else(|error| failure(&error), Value::from),
    })
}

fn cell_json(cell: &Cell<'_>) -> Value {
    match cell {
        Cell::Bool(value) => (*value).into(),
        Cell::List(cells) => cells.iter().map(cell_json).collect(),
        Cell::Record(fields) => fields.iter().map(|(name, cell)| (*name, cell_json(cell))).collect(),
        Cell::Integer(_) | Cell::Single(_) | Cell::Double(_) => {
            let text = cell.to_string();
            text.parse().map_or_else(|_| text.into(), Value::Number)
        }
        _ => cell.to_string().into(),
    }
}
