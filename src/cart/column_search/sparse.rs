//! A sparse column is searched in a smaller node: its stored rows, and rows that sum up the rest.

use fearless_simd::Simd;

use super::{ColumnSearch, NodeView, Reduced};
use crate::data::{KeyRange, SparseRows};
use crate::error::Result;
use crate::lanes::{LANES, PADDING};
use crate::memory::provide;
use crate::split::BARRED;

/// The rows of a node that a sparse column stores.
#[derive(Default)]
pub struct Stored {
    /// Their places in the node, and their positions in the column.
    pub places: Vec<u32>,
    positions: Vec<u32>,
}

/// The stored rows, sorted, and their keys. Every other row has the key `zero`.
#[derive(Clone, Copy)]
pub struct SparseKeys<'a> {
    pub rows: &'a [u32],
    pub keys: &'a [u32],
    pub zero: u32,
}

impl ColumnSearch {
    /// Searches the node shrunk to the rows that the column stores.
    #[inline(never)]
    pub(super) fn evaluate_sparse<S: Simd>(
        &mut self,
        simd: S,
        &NodeView { data, stats: whole, seed, .. }: &NodeView,
        sparse: &SparseRows,
        SparseKeys { rows, keys, zero }: SparseKeys,
    ) -> Result<f64> {
        let Stored { places, positions } = &mut self.stored;
        provide(places, rows.len())?;
        provide(positions, rows.len())?;
        let count = sparse.find(rows, places, positions);
        if count == 0 {
            return Ok(BARRED);
        }
        let mut stats = self.shrunk.take().unwrap_or_default();
        stats.shrink_from(whole, &places[..count])?;
        let (positions, len) = (&positions[..count], stats.sums.len);
        provide(&mut self.keys, len + PADDING)?;
        self.reduced = Reduced::Stored(count);
        let gain = if let (Some(seed), Some((_, values))) =
            (seed, data.table.sparse_column(self.column))
        {
            provide(&mut self.values, len + PADDING)?;
            gather_padded(&mut self.values, len, values, positions, 0.0);
            self.random_threshold(simd, data, &stats, seed)
        } else {
            let own = gather_padded(&mut self.keys, len, keys, positions, zero);
            let range @ KeyRange { low, high } = KeyRange::of(own);
            let missing = (high == data.columns[self.column].missing).then_some(high);
            if low == high {
                Ok(BARRED)
            } else {
                let high = self.highest_known(simd, &stats, range, missing);
                self.cut(simd, &stats, KeyRange { low, high }, missing.is_some())
            }
        };
        self.shrunk = Some(stats);
        gain
    }
}

/// Writes the `items` at `positions`, then `zero` up to `len`. It pads the last vector with the
/// first item, which changes neither the minimum nor the maximum.
#[inline(always)]
fn gather_padded<'o, T: Copy>(
    out: &'o mut [T],
    len: usize,
    items: &[T],
    positions: &[u32],
    zero: T,
) -> &'o [T] {
    let out = &mut out[..len.next_multiple_of(LANES)];
    out.iter_mut().zip(positions).for_each(|(out, &at)| *out = items[at as usize]);
    out[positions.len()..len].fill(zero);
    out[len..].fill(items[positions[0] as usize]);
    out
}
