//! Carrying out a split. Rows keep their order on each side, so they stay in the table's order.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{i64x8, u64x8};

use super::columns::{Choice, Offer};
use super::grow::Open;
use super::{Branch, Rule};
use crate::data::NodeRows;
use crate::lanes::{LANES, widen};
use crate::split::Statistics;

/// Writes `rows` back to `node`, those with `keys` above the offer's cut last.
#[inline(always)]
pub fn apply<S: Simd>(
    simd: S,
    node: &mut Open,
    rows: &NodeRows,
    stats: &Statistics,
    (offer, keys): (Offer, &[u32]),
) -> Branch {
    let Sides { rights, right_weight, below, above } = survey(simd, rows, stats, keys, offer.cut);
    let lefts = rows.len() - rights;
    let (mut left, mut right) = (0, lefts);
    for (row, &key) in rows.iter().zip(keys) {
        let goes_right = key > offer.cut;
        node.rows[select_unpredictable(goes_right, right, left)] = row;
        left += usize::from(!goes_right);
        right += usize::from(goes_right);
    }
    let missing_right = offer.missing_right.unwrap_or(stats.is_half_or_more(right_weight));
    let rule = match offer.choice {
        Choice::Between => Rule::Between(below, above),
        Choice::Threshold(threshold) => Rule::Threshold(threshold),
        Choice::Levels(sides) => {
            let mut listed = sides.into_iter().nth(usize::from(!missing_right)).unwrap_or_default();
            listed.sort_unstable();
            Rule::Subset(listed.into())
        }
    };
    let [start, middle, end] = [0, lefts, rows.len()].map(|at| (node.start + at) as u32);
    let gain = stats.settle(offer.gain, keys, offer.cut);
    let gain = if gain > stats.tolerance { gain * stats.unit } else { 0.0 };
    Branch { start, middle, end, column: offer.column as u32, rule, missing_right, gain }
}

struct Sides {
    rights: usize,
    right_weight: i64,
    /// The rows nearest to the cut on each side.
    below: u32,
    above: u32,
}

#[inline(always)]
fn survey<S: Simd>(simd: S, rows: &NodeRows, stats: &Statistics, keys: &[u32], cut: u32) -> Sides {
    let zero = i64x8::splat(simd, 0);
    let (mut rights, mut right_weight) = (zero, zero);
    let (mut below, mut above) = (u64x8::splat(simd, 0), u64x8::splat(simd, u64::MAX));
    let vectors = rows.heads().iter().zip(stats.cells()).zip(keys.as_chunks::<LANES>().0);
    for ((heads, cells), keys) in vectors {
        let (heads, keys) = (u64x8::load_array(simd, *heads), widen(simd, keys));
        let goes_right = keys.simd_gt(i64::from(cut)) & (heads >> 32).simd_gt(0);
        rights = goes_right.select(rights + 1, rights);
        right_weight += goes_right.select(i64x8::load_array(simd, *cells), zero);
        // Counting up from just over the cut and wrapping, the nearest keys come first and last.
        let distance = ((keys - i64::from(cut + 1)) << 32).bitcast::<u64x8<S>>();
        let tagged = distance | (heads & u64::from(u32::MAX));
        (below, above) = (below.max(tagged), above.min(tagged));
    }
    Sides {
        rights: rights.reduce_sum() as usize,
        right_weight: stats.weight_of(right_weight.reduce_sum()),
        below: below.reduce_max() as u32,
        above: above.reduce_min() as u32,
    }
}
