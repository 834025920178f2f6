//! The Python literals in which NumPy describes types: in NPY headers and in strax metadata.

use std::fmt::{self, Write};

use crate::{Error, Result};

/// Each of 32 levels of types is a tuple in a list, and an NPY header has them in a dict.
const MOST_DEPTH: usize = 2 * 32 + 1;

/// A Python literal. It displays as ASCII text that Python's `ast.literal_eval` reads.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "these are Python's types")]
pub enum Literal {
    Bool(bool),
    Int(u64),
    Str(String),
    Tuple(Vec<Self>),
    List(Vec<Self>),
    Dict(Vec<(Self, Self)>),
}

impl Literal {
    /// Parses the whole of `text`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser { rest: text, is_too_deep: false };
        parser.value(0).filter(|_| parser.rest.trim().is_empty()).ok_or_else(|| {
            if parser.is_too_deep {
                return Error::unsupported("a type description with over 32 levels");
            }
            let (at, rest) = (text.len() - parser.rest.len(), parser.rest.chars().take(20).collect::<String>());
            Error::corrupt(format_args!("the type description cannot be read at byte {at}, before {rest:?}"))
        })
    }

    /// The value for `key`, if this is a dict that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Dict(entries) = self else { return None };
        entries.iter().find(|entry| matches!(&entry.0, Self::Str(name) if name == key)).map(|entry| &entry.1)
    }

    /// A tuple of lengths.
    pub fn from_shape(shape: &[u64]) -> Self {
        Self::Tuple(shape.iter().copied().map(Self::Int).collect())
    }

    /// The lengths, if this is one integer or a sequence of them.
    pub fn to_shape(&self) -> Option<Vec<u64>> {
        let len = |item: &Self| if let Self::Int(len) = item { Some(*len) } else { None };
        match self {
            Self::Tuple(items) | Self::List(items) => items.iter().map(len).collect(),
            _ => Some(vec![len(self)?]),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    is_too_deep: bool,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> Option<Literal> {
        let inner = |parser: &mut Self| parser.value(depth + 1);
        if depth > MOST_DEPTH {
            self.is_too_deep = true;
            None
        } else if self.eat("[") {
            Some(Literal::List(self.items("]", inner)?.0))
        } else if self.eat("(") {
            match self.items(")", inner)? {
                (mut items, false) if items.len() == 1 => items.pop(),
                (items, _) => Some(Literal::Tuple(items)),
            }
        } else if self.eat("{") {
            let entry = |parser: &mut Self| Some((inner(parser).filter(|_| parser.eat(":"))?, inner(parser)?));
            Some(Literal::Dict(self.items("}", entry)?.0))
        } else if self.eat("True") {
            Some(Literal::Bool(true))
        } else if self.eat("False") {
            Some(Literal::Bool(false))
        } else if self.eat("'") || self.eat("u'") {
            self.string('\'')
        } else if self.eat("\"") || self.eat("u\"") {
            self.string('"')
        } else {
            let rest = self.rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let number = self.rest[..self.rest.len() - rest.len()].parse().ok()?;
            // Python 2 marked long integers.
            self.rest = rest.strip_prefix('L').unwrap_or(rest);
            Some(Literal::Int(number))
        }
    }

    /// The items up to `close`, and whether a comma follows the last.
    fn items<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<(Vec<T>, bool)> {
        let (mut items, mut has_comma) = (Vec::new(), true);
        while !self.eat(close) {
            items.push(has_comma.then(|| item(self))??);
            has_comma = self.eat(",");
        }
        Some((items, has_comma))
    }

    fn string(&mut self, quote: char) -> Option<Literal> {
        let mut text = String::new();
        loop {
            text.push(match self.letter()? {
                letter if letter == quote => return Some(Literal::Str(text)),
                '\\' => match self.letter()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'x' => self.code_point(2)?,
                    'u' => self.code_point(4)?,
                    'U' => self.code_point(8)?,
                    letter @ ('\\' | '\'' | '"') => letter,
                    _ => return None,
                },
                letter => letter,
            });
        }
    }

    fn letter(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    fn code_point(&mut self, digits: usize) -> Option<char> {
        char::from_u32((0..digits).try_fold(0, |code, _| Some(code << 4 | self.letter()?.to_digit(16)?))?)
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |items: &[Self]| items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Self::Int(value) => write!(f, "{value}"),
            Self::Str(text) => {
                f.write_char('\'')?;
                text.chars().try_for_each(|letter| match letter {
                    '\\' | '\'' => write!(f, "\\{letter}"),
                    ' '..='~' => f.write_char(letter),
                    _ => write!(f, "\\U{:08x}", u32::from(letter)),
                })?;
                f.write_char('\'')
            }
            Self::Tuple(items) => write!(f, "({}{})", joined(items), if items.len() == 1 { "," } else { "" }),
            Self::List(items) => write!(f, "[{}]", joined(items)),
            Self::Dict(entries) => {
                let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key}: {value}")).collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_an_npy_header() {
        let header =
            Literal::parse("{'descr': u\"it's\", u'fortran_order': False, 'shape': (3L, (4),), }  \n").unwrap();
        assert_eq!(header.get("descr"), Some(&Literal::Str("it's".into())));
        assert_eq!(header.get("fortran_order"), Some(&Literal::Bool(false)));
        assert_eq!(header.get("shape").and_then(Literal::to_shape), Some(vec![3, 4]));
    }

    #[test]
    fn refuses_what_is_no_literal() {
        for text in ["", "(1 2)", "[1", "'a", "1 1", "-1", "f(1)", "{1}", "'\\ud800'", &"[".repeat(100_000)] {
            assert!(Literal::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_text_comes_back(text in any::<String>()) {
            let literal = Literal::List(vec![Literal::Tuple(vec![Literal::Str(text)]), Literal::from_shape(&[])]);
            prop_assert!(literal.to_string().is_ascii());
            prop_assert_eq!(Literal::parse(&literal.to_string()).unwrap(), literal);
        }
    }
}
