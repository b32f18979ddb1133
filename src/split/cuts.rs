//! Candidate cuts, and their gains.
//!
//! With `L` and `R` a class's weights on the two sides, and `W` and `V` the sides' weights, the
//! children's risk is `sum(W ln W - L ln L) + ...` for entropy and `W - sum(L^2) / W + ...` for
//! Gini. So all that a cut needs is, for each side, the sum of one *term* per class.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8};

use super::statistics::{Form, Statistics};
use crate::error::Result;
use crate::lanes::{LANES, PADDING, ln_lanes, to_floats, vectors, widen};
use crate::memory::provide;

/// The gain of a cut that is not allowed.
pub const BARRED: f64 = f64::NEG_INFINITY;

/// Sums over the rows to the left of each cut. A cut with a tally of zero is passed over.
#[derive(Default)]
pub struct Cuts {
    /// Sums of the rows' cells, which scoring replaces with the bits of the gains.
    pub cells: Vec<i64>,
    pub sums: Vec<i64>,
    /// The sums of terms on the left and on the right.
    pub terms: [Vec<f64>; 2],
}

#[inline(always)]
pub fn term<S: Simd>(simd: S, entropy: bool, weight: f64x8<S>) -> f64x8<S> {
    if entropy { weight * ln_lanes(simd, weight.max(1.0)) } else { weight * weight }
}

impl Cuts {
    #[inline(always)]
    pub fn provide(&mut self, stats: &Statistics, len: usize) -> Result<()> {
        provide(&mut self.cells, len + PADDING)?;
        if stats.form != Form::Packed {
            provide(&mut self.sums, len + PADDING)?;
            provide(&mut self.terms[0], len + PADDING)?;
            provide(&mut self.terms[1], len + PADDING)?;
        }
        Ok(())
    }

    /// Makes `len` cuts from a node's *planes*: its cells, its cells and sums, or each class's
    /// cells. `fill(plane, out)` writes a plane's sum to the left of each cut.
    #[inline(always)]
    pub fn fill<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        len: usize,
        mut fill: impl FnMut(usize, &mut [i64]),
    ) -> Result<()> {
        self.provide(stats, len)?;
        if stats.form != Form::Classes {
            fill(0, &mut self.cells);
            if stats.form == Form::Wide {
                fill(1, &mut self.sums);
            }
            return Ok(());
        }
        let [lefts, rights] = &mut self.terms;
        for (class, &total) in stats.totals.iter().enumerate() {
            fill(class, &mut self.sums);
            let terms = vectors(lefts, len).zip(vectors(rights, len));
            let tallies = vectors(&mut self.cells, len).zip(vectors(&mut self.sums, len));
            for ((left, right), (all, own)) in terms.zip(tallies) {
                let mut tally = i64x8::load_array(simd, *own);
                let weight = to_floats(tally >> stats.row_bits);
                let mut left_term = term(simd, stats.entropy, weight);
                let mut right_term = term(simd, stats.entropy, total as f64 - weight);
                if class > 0 {
                    tally += i64x8::load_array(simd, *all);
                    left_term += f64x8::load_array(simd, *left);
                    right_term += f64x8::load_array(simd, *right);
                }
                (*all, *left, *right) = (*tally, *left_term, *right_term);
            }
        }
        Ok(())
    }

    /// Scores the first `len` cuts, and returns the best gain.
    #[inline(always)]
    pub fn score<S: Simd>(&mut self, simd: S, stats: &Statistics, len: usize) -> f64 {
        let Self { cells, sums, terms: [lefts, rights] } = self;
        let (total, risk) = (stats.sum as f64, stats.risk);
        if stats.form == Form::Classes {
            let whole = stats.weight as f64;
            return score_by(
                simd,
                stats,
                cells,
                len,
                #[inline(always)]
                |at, _, w, v| {
                    let left = f64x8::from_slice(simd, &lefts[at..at + LANES]);
                    let right = f64x8::from_slice(simd, &rights[at..at + LANES]);
                    if stats.entropy {
                        ((left - term(simd, true, w)) + (right - term(simd, true, v))) * LOG2_E
                            + risk
                    } else {
                        (left * v + right * w) / (w * v) - (whole - risk)
                    }
                },
            );
        }
        score_by(
            simd,
            stats,
            cells,
            len,
            #[inline(always)]
            |at, cell, w, v| {
                let left = to_floats(match stats.form {
                    Form::Packed => cell >> stats.tally_bits,
                    _ => i64x8::from_slice(simd, &sums[at..at + LANES]),
                });
                let right = total - left;
                if stats.entropy {
                    let left = term(simd, true, left) + term(simd, true, w - left);
                    let right = term(simd, true, right) + term(simd, true, v - right);
                    ((left - term(simd, true, w)) + (right - term(simd, true, v))) * LOG2_E + risk
                } else {
                    // The squared gap between the means, times W V / (W + V).
                    let gap = left * v - right * w;
                    gap * gap / (w * v * stats.weight as f64)
                }
            },
        )
    }

    /// The first scored cut that gains at least `least`.
    #[inline(always)]
    pub fn first<S: Simd>(&mut self, simd: S, len: usize, least: f64) -> usize {
        for (vector, gains) in vectors(&mut self.cells, len).enumerate() {
            let gains: f64x8<S> = i64x8::load_array(simd, *gains).bitcast();
            let hits = gains.simd_ge(least).to_bitmask();
            if hits != 0 {
                return vector * LANES + hits.trailing_zeros() as usize;
            }
        }
        0
    }

    /// The lowest of `keys`, one for each scored cut, whose cut gains at least `least`.
    #[inline(always)]
    pub fn lowest<S: Simd>(&mut self, simd: S, len: usize, least: f64, keys: &[u32]) -> u32 {
        let mut lowest = i64x8::splat(simd, u32::MAX.into());
        for (gains, keys) in vectors(&mut self.cells, len).zip(keys.as_chunks().0) {
            let gains: f64x8<S> = i64x8::load_array(simd, *gains).bitcast();
            lowest = gains.simd_ge(least).select(lowest.min(widen(simd, keys)), lowest);
        }
        lowest.reduce_min() as u32
    }
}

/// Replaces cells with `gain(position, cells, left weight, right weight)` where the limits allow.
#[inline(always)]
fn score_by<S: Simd>(
    simd: S,
    stats: &Statistics,
    cells: &mut [i64],
    len: usize,
    gain: impl Fn(usize, i64x8<S>, f64x8<S>, f64x8<S>) -> f64x8<S>,
) -> f64 {
    let barred = f64x8::splat(simd, BARRED);
    let lanes = i64x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]);
    let tally_mask = stats.tally_mask();
    let mut best = barred;
    for (vector, out) in vectors(cells, len).enumerate() {
        let at = vector * LANES;
        let cell = i64x8::load_array(simd, *out);
        let left = to_floats((cell & tally_mask) >> stats.row_bits);
        let right = stats.weight as f64 - left;
        let mut allowed =
            left.min(right).simd_ge(stats.min_weight as f64) & lanes.simd_lt((len - at) as i64);
        if stats.min_rows > 0 {
            let rows = cell & ((1 << stats.row_bits) - 1);
            allowed &= rows.min(stats.rows as i64 - rows).simd_ge(stats.min_rows);
        }
        let gains = allowed.select(gain(at, cell, left, right), barred);
        best = best.max(gains);
        *out = *gains.bitcast::<i64x8<S>>();
    }
    best.reduce_max()
}
