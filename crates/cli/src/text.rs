//! Tables and counts as lines of text.

/// A line for each row, with the columns aligned.
pub(crate) fn aligned<const N: usize>(table: &[[String; N]]) -> impl Iterator<Item = String> {
    let widths: [usize; N] = std::array::from_fn(|k| table.iter().map(|row| row[k].chars().count()).max().unwrap_or(0));
    table.iter().map(move |row| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    })
}

/// `1 array`, `2 arrays`.
pub(crate) fn counted(arrays: u64) -> String {
    format!("{arrays} array{}", if arrays == 1 { "" } else { "s" })
}
