//! JSON as Python writes it, in which `NaN`, `Infinity` and integers of any length stand bare.
//!
//! serde_json has no place for those, so they travel through it as marked strings.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyperslab_core::json::{NOT_FINITE, tokens};
use hyperslab_core::model::{Cell, MAX_RANK};
use hyperslab_core::{Error, Result};
use serde_json::Value;

const MARK: &str = "\0bare ";
/// The start of a marked string in JSON text.
const QUOTED_MARK: &str = r#""\u0000bare "#;

fn needs_marking(word: &str) -> bool {
    let digits = word.strip_prefix('-').unwrap_or(word);
    let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    NOT_FINITE.contains(&word) || (is_integer && word.parse::<i64>().is_err() && word.parse::<u64>().is_err())
}

/// Copies JSON text, and lets `change` replace each string (with its quotes) and each bare word.
fn rewrite(text: &str, change: impl Fn(&str) -> Option<String>) -> String {
    tokens(text).map(|token| change(token).map_or(Cow::Borrowed(token), Cow::Owned)).collect()
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Value> {
    let invalid = |cause: &dyn std::fmt::Display| Error::corrupt(format_args!("this is not valid JSON: {cause}"));
    let text = str::from_utf8(bytes).map_err(|error| invalid(&error))?;
    let marked = rewrite(text, |word| needs_marking(word).then(|| format!("{QUOTED_MARK}{word}\"")));
    serde_json::from_str(&marked).map_err(|error| invalid(&error))
}

pub(crate) fn to_text(value: &Value) -> String {
    let unmark = |token: &str| {
        let word = token.strip_prefix(QUOTED_MARK)?.strip_suffix('"')?;
        needs_marking(word).then(|| word.to_owned())
    };
    rewrite(&value.to_string(), unmark)
}

/// The word for a float that is not finite.
pub(crate) fn word_for(value: f64) -> Option<&'static str> {
    match value {
        f64::INFINITY => Some("Infinity"),
        f64::NEG_INFINITY => Some("-Infinity"),
        _ => value.is_nan().then_some("NaN"),
    }
}

/// A float as Python writes it.
pub(crate) fn from_float(value: f64) -> Value {
    word_for(value).map_or(value.into(), |word| format!("{MARK}{word}").into())
}

/// A number, or one of the words for a float, bare or in quotes.
pub(crate) fn to_float(value: &Value) -> Option<f64> {
    let word = value.as_str().map(|text| text.strip_prefix(MARK).unwrap_or(text));
    value.as_f64().or_else(|| word.filter(|word| needs_marking(word))?.parse().ok())
}

/// A value of any type. `float` says how floats are written.
pub(crate) fn from_cell(cell: &Cell<'_>, float: &dyn Fn(f64) -> Value) -> Value {
    match cell {
        Cell::Bool(value) => (*value).into(),
        Cell::Integer(value) => serde_json::Number::from_i128(*value).into(),
        Cell::Single(value) => float((*value).into()),
        Cell::Double(value) => float(*value),
        Cell::Complex(parts) => parts.iter().map(|part| from_cell(part, float)).collect(),
        Cell::Text(text) => text.as_ref().into(),
        Cell::Opaque(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Cell::List(cells) => cells.iter().map(|cell| from_cell(cell, float)).collect(),
        Cell::Record(fields) => fields.iter().map(|(name, cell)| (*name, from_cell(cell, float))).collect(),
    }
}

/// The error for a field that is absent or makes no sense.
pub(crate) fn bad(field: &str, value: &Value) -> Error {
    match value {
        Value::Null => Error::corrupt(format_args!("its metadata has no {field}")),
        _ => Error::corrupt(format_args!("its metadata has an invalid {field}: {:.100}", to_text(value))),
    }
}

/// The field `name` of `object`, as a list of lengths of at least `least`.
pub(crate) fn lengths(object: &Value, name: &str, least: u64) -> Result<Vec<u64>> {
    let length = |value: &Value| value.as_u64().filter(|len| (least..=i64::MAX as u64).contains(len));
    let lengths = object[name].as_array().and_then(|list| list.iter().map(length).collect::<Option<Vec<_>>>());
    match lengths {
        Some(lengths) if lengths.len() > MAX_RANK => Err(Error::unsupported(format!("over {MAX_RANK} dimensions"))),
        _ => lengths.ok_or_else(|| bad(name, &object[name])),
    }
}

/// The name and configuration of a version 3 extension, which may be a name alone.
pub(crate) fn named<'a>(field: &str, value: &'a Value) -> Result<(&'a str, &'a Value)> {
    let name = value.as_str().or_else(|| value["name"].as_str()).ok_or_else(|| bad(field, value))?;
    Ok((name, &value["configuration"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_words_and_their_quoted_twins_come_back_as_they_were() {
        let text = r#"{"NaN":[NaN,"NaN",-Infinity,1e+300,123456789012345678901234],"a\\":"\" NaN é","b":null}"#;
        let value = parse(text.as_bytes()).unwrap();
        assert_eq!(to_text(&value), text);
        assert_eq!(to_float(&value["NaN"][2]), Some(f64::NEG_INFINITY));
    }
}
