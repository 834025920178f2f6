//! Takes apart JSON as Python writes it, which strict parsers refuse for its bare `NaN` and `Infinity`.

/// The bare words that stand for floats.
pub const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// All of `text` in parts: strings with their quotes, bare words and numbers, runs of space, and single marks.
pub fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '+' | '-' | '.');
    std::iter::from_fn(move || {
        let mut is_escaped = true;
        let closes = |byte: u8| {
            let closes = byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            closes
        };
        let end = match text.chars().next()? {
            '"' => text.bytes().position(closes).map(|at| at + 1),
            first if is_word(first) => text.find(|letter| !is_word(letter)),
            first if first.is_ascii_whitespace() => Some(text.len() - text.trim_ascii_start().len()),
            first => Some(first.len_utf8()),
        };
        let token;
        (token, text) = text.split_at(end.unwrap_or(text.len()));
        Some(token)
    })
}
