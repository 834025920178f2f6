//! Cuts a piece into smaller ones.

use crate::Result;
use crate::model::{Axis, Piece};

/// Limits on a range of bytes that is read at once.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The longest range.
    pub len: u64,
    /// The longest run of unwanted bytes within it.
    pub gap: u64,
}

/// A read of this length is still in a core's own cache when it is used. A gap is worth about one system call.
pub(super) const DISK: Limits = Limits { len: 272 << 10, gap: 8 << 10 };

type Visit<'a> = dyn FnMut(&Piece) -> Result<()> + 'a;

fn extent(axis: &Axis) -> u64 {
    axis.from.last() - axis.from.first()
}

/// Visits parts of `piece` whose spans keep within `limits`, in the order in which they are stored.
pub(super) fn by_span(piece: &Piece, item_size: usize, limits: Limits, visit: &mut Visit<'_>) -> Result<()> {
    let span = piece.span(item_size);
    let len = span.end - span.start;
    if len <= limits.len.min(limits.gap) {
        return visit(piece);
    }
    let mut outermost_first: Vec<usize> = (0..piece.axes.len()).filter(|k| extent(&piece.axes[*k]) > 0).collect();
    outermost_first.sort_by_key(|k| std::cmp::Reverse(extent(&piece.axes[*k])));
    cut(&mut piece.clone(), &outermost_first, len, limits, visit)
}

/// `len` is the span of `piece`, in which only the axes `order` still have an extent.
fn cut(piece: &mut Piece, order: &[usize], len: u64, limits: Limits, visit: &mut Visit<'_>) -> Result<()> {
    let Some((&k, inner_order)) = order.split_first() else { return visit(piece) };
    let whole = piece.axes[k].clone();
    let row_len = len - extent(&whole);
    let rows_fit = row_len <= limits.len && !has_gap(piece, inner_order, row_len, limits.gap);
    let mut start = 0;
    while start < whole.from.len() {
        let (first, longest_step) = (whole.from.get(start), row_len.saturating_add(limits.gap));
        let same_bytes = whole.from.count_below(first + 1);
        let end = if rows_fit {
            let end = whole.from.count_below(first.saturating_add(limits.len - row_len).saturating_add(1));
            match whole.from.step() {
                Some(step) if step as u64 > longest_step => same_bytes,
                Some(_) => end,
                None => {
                    (start + 1..end).find(|n| whole.from.get(*n) - whole.from.get(n - 1) > longest_step).unwrap_or(end)
                }
            }
        } else {
            same_bytes
        };
        piece.axes[k] = whole.slice(start..end);
        if rows_fit { visit(piece) } else { cut(piece, inner_order, row_len, limits, visit) }?;
        start = end;
    }
    piece.axes[k] = whole;
    Ok(())
}

fn has_gap(piece: &Piece, order: &[usize], mut len: u64, gap: u64) -> bool {
    order.iter().map(|k| &piece.axes[*k]).any(|axis| {
        len -= extent(axis);
        let steps = || axis.from.iter().zip(axis.from.iter().skip(1)).map(|(a, b)| b - a);
        let longest = axis.from.step().map_or_else(|| steps().max().unwrap_or(0), |step| step as u64);
        longest > len.saturating_add(gap)
    })
}

/// Visits parts of `piece` that have at most `most` elements each, in C order.
pub(super) fn by_count(piece: &Piece, most: u64, visit: &mut Visit<'_>) -> Result<()> {
    let count = piece.count();
    let outermost = piece.axes.iter().position(|axis| axis.to.len() > 1);
    let Some(k) = outermost.filter(|_| count > most) else { return visit(piece) };
    let (whole, mut part) = (&piece.axes[k], piece.clone());
    let len = whole.to.len();
    let rows = (most / (count / len)).max(1);
    for start in (0..len).step_by(rows as usize) {
        part.axes[k] = whole.slice(start..len.min(start + rows));
        by_count(&part, most, visit)?;
    }
    Ok(())
}
