//! Selections that are reversed, unsorted or repeat a position, in terms of the ascending ones that formats take.

use crate::Result;
use crate::model::{ArrayNode, Axis, Indices, Piece, Selection};

/// How the positions of an ascending axis map back to those that were asked for.
enum Order {
    Same,
    Reversed {
        len: u64,
    },
    /// Distinct position `n` goes to each of `places[starts[n]..starts[n + 1]]`.
    Scattered {
        starts: Vec<usize>,
        places: Vec<u64>,
    },
}

/// Like [`ArrayNode::pieces`], for any selection that is in bounds.
pub async fn pieces_in_any_order(array: &dyn ArrayNode, selection: &Selection) -> Result<Vec<Piece>> {
    if selection.is_empty() {
        return Ok(Vec::new());
    }
    if selection.axes.iter().all(Indices::is_ascending) {
        return array.pieces(selection).await;
    }
    let (axes, orders): (Vec<_>, Vec<_>) = selection.axes.iter().map(ascending).unzip();
    let mut pieces = array.pieces(&Selection { axes }).await?;
    for piece in &mut pieces {
        piece.axes.iter_mut().zip(&orders).for_each(|(axis, order)| order.restore(axis));
    }
    Ok(pieces)
}

fn ascending(positions: &Indices) -> (Indices, Order) {
    let len = positions.len();
    match positions.step() {
        _ if positions.is_ascending() => (positions.clone(), Order::Same),
        Some(step @ ..0) => (Indices::even(positions.last(), -step, len), Order::Reversed { len }),
        _ => {
            let mut pairs: Vec<(u64, u64)> = positions.iter().zip(0..).collect();
            pairs.sort_unstable_by_key(|pair| pair.0);
            let mut starts: Vec<usize> =
                (0..pairs.len()).filter(|n| *n == 0 || pairs[n - 1].0 != pairs[*n].0).collect();
            let distinct = starts.iter().map(|n| pairs[*n].0).collect();
            starts.push(pairs.len());
            (distinct, Order::Scattered { starts, places: pairs.into_iter().map(|pair| pair.1).collect() })
        }
    }
}

impl Order {
    fn restore(&self, axis: &mut Axis) {
        match self {
            Self::Same => {}
            Self::Reversed { len } => axis.to = Indices::even(len - 1, -1, *len).take(&axis.to),
            Self::Scattered { starts, places } => {
                let pairs = axis.from.iter().zip(axis.to.iter()).flat_map(|(from, n)| {
                    places[starts[n as usize]..starts[n as usize + 1]].iter().map(move |to| (from, *to))
                });
                *axis = Axis::from_pairs(pairs.collect());
            }
        }
    }
}
