//! JSON as Python writes it. Each member keeps its text, so that `NaN` and integers of any length pass through.

use std::collections::BTreeMap;

use hyperslab_core::json::{NOT_FINITE, tokens};
use hyperslab_core::{Error, Result};
use serde_json::Value;

const INDENT: &str = "    ";

/// The members of a JSON object, each as its text.
#[derive(Clone)]
pub(crate) struct Members(pub BTreeMap<String, String>);

/// The members of an object, and the object as a value in which `NaN` and `Infinity` are null.
pub(crate) fn parse(text: &str) -> Result<(Members, Value)> {
    let invalid = |error: serde_json::Error| Error::corrupt(format_args!("this is not valid JSON: {error}"));
    let strict: String = tokens(text).map(|token| if NOT_FINITE.contains(&token) { "null" } else { token }).collect();
    let value: Value = serde_json::from_str(&strict).map_err(invalid)?;
    if !value.is_object() {
        return Err(Error::corrupt("this is not a JSON object"));
    }
    let (mut members, mut depth, mut start, mut key, mut at) = (BTreeMap::new(), 0, 0, None, 0);
    for token in tokens(text) {
        match (token.as_bytes()[0], depth) {
            (b'{', 0) => (start, depth) = (at + 1, 1),
            (b':', 1) => (key, start) = (Some(serde_json::from_str(&text[start..at]).map_err(invalid)?), at + 1),
            (b',' | b'}', 1) => {
                members.extend(key.take().map(|key| (key, text[start..at].trim().to_owned())));
                start = at + 1;
            }
            (b'{' | b'[', _) => depth += 1,
            (b'}' | b']', _) => depth -= 1,
            _ => {}
        }
        at += token.len();
    }
    Ok((Members(members), value))
}

impl Members {
    pub(crate) fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(key.to_owned(), indented(value.into(), 1));
    }

    /// Sets a list without ever holding all of it as values.
    pub(crate) fn set_list(&mut self, key: &str, items: impl Iterator<Item = Value>) {
        let items: Vec<_> = items.map(|item| format!("{INDENT}{INDENT}{}", indented(item, 2))).collect();
        self.0.insert(key.to_owned(), format!("[\n{}\n{INDENT}]", items.join(",\n")));
    }

    /// The object as strax lays it out: keys sorted, and indented by four.
    pub(crate) fn to_text(&self) -> String {
        let line = |(key, value): (&String, &String)| format!("{INDENT}{}: {value}", Value::from(key.as_str()));
        format!("{{\n{}\n}}", self.0.iter().map(line).collect::<Vec<_>>().join(",\n"))
    }
}

/// The text of a value that lies `depth` levels deep.
fn indented(mut value: Value, depth: usize) -> String {
    value.sort_all_objects();
    let widen = |line: &str| " ".repeat(line.len() - line.trim_start().len()) + line;
    format!("{value:#}").lines().map(widen).collect::<Vec<_>>().join(&format!("\n{}", INDENT.repeat(depth)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_keep_their_text() {
        let odd = r#"{"x": [NaN, -Infinity, 123456789012345678901234567890, "a\\", "}\", NaN"]}"#;
        let (mut members, value) = parse(&format!(r#"{{"b:": {odd}, "a": -1}}"#)).unwrap();
        assert_eq!(value["b:"]["x"][4], "}\", NaN");
        members.set("a", vec![2]);
        assert_eq!(members.to_text(), format!("{{\n    \"a\": [\n        2\n    ],\n    \"b:\": {odd}\n}}"));
    }

    #[test]
    fn refuses_what_is_no_object() {
        for text in ["", "[]", "{\"a\": NaNé}", "{\"a\": 1", &"{\"a\":".repeat(10_000)] {
            assert!(parse(text).is_err());
        }
    }
}
