//! Candidate cuts, and their gains.
//!
//! With `L` and `R` a class's weights on the two sides, and `W` and `V` the sides' weights, the
//! children's risk is `sum(W ln W - L ln L) + ...` for entropy and `W - sum(L^2) / W + ...` for
//! Gini. So all that a cut needs is, for each side, the sum of one *term* per class.

use std::f64::consts::LOG2_E;
use std::ops::{Add, Div, Mul, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, mask64x8};

use super::monotone::Constraint;
use super::statistics::{Form, Statistics};
use crate::error::Result;
use crate::impurity::Impurity;
use crate::lanes::{LANES, PADDING, ln_lanes, out_of_line, to_floats, vectors, widen};
use crate::memory::provide;

/// The gain of a cut that is not allowed.
pub const BARRED: f64 = f64::NEG_INFINITY;
/// One vector of cuts in this many is scored in full, to set a floor for the rest.
const PROBE_EVERY: usize = 128;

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
                let mut left_term = term(simd, stats.is_entropy(), weight);
                let mut right_term = term(simd, stats.is_entropy(), total as f64 - weight);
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

    #[inline(always)]
    pub fn score_out_of_line<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        len: usize,
        only_best: bool,
    ) -> f64 {
        out_of_line!(simd, self.score(simd, stats, len, only_best))
    }

    /// Scores the first `len` cuts, and returns the best gain. If `only_best`, a cut that cannot
    /// tie with that may be given a gain of 0.
    #[inline(always)]
    pub fn score<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        len: usize,
        only_best: bool,
    ) -> f64 {
        let Self { cells, sums, terms: [lefts, rights] } = self;
        let (total, whole, risk) = (stats.sum as f64, stats.weight as f64, stats.risk);
        if stats.form == Form::Classes {
            return score_by(
                simd,
                stats,
                (cells, len),
                #[inline(always)]
                |at, Sides { w, v, .. }| {
                    let left = f64x8::from_slice(simd, &lefts[at..at + LANES]);
                    let right = f64x8::from_slice(simd, &rights[at..at + LANES]);
                    if stats.is_entropy() {
                        ((left - term(simd, true, w)) + (right - term(simd, true, v))) * LOG2_E
                            + risk
                    } else {
                        (left * v + right * w) / (w * v) - (whole - risk)
                    }
                },
            );
        }
        if stats.impurity == Impurity::Poisson
            || matches!(stats.form, Form::Medians | Form::Outputs)
        {
            return score_values(simd, stats, (cells, len), sums, lefts);
        }
        if !stats.is_entropy() {
            return score_by(
                simd,
                stats,
                (cells, len),
                #[inline(always)]
                |at, Sides { cell, w, v, .. }| {
                    let left = left_sums(stats, cell, sums, at);
                    squared_gain(left, total - left, w, v)
                },
            );
        }
        // A few cuts set a floor, and logarithms are then taken only where a bound reaches it.
        let mut floor = BARRED;
        if only_best && len >= PROBE_EVERY {
            for at in (PROBE_EVERY / 2..len).step_by(PROBE_EVERY) {
                let cell = i64x8::from_slice(simd, &cells[at..at + LANES]);
                let Sides { w, v, allowed, .. } = Sides::of(simd, stats, cell, len - at);
                let gains = information_gain(simd, stats, left_sums(stats, cell, sums, at), w, v);
                floor = allowed.select(gains, f64x8::splat(simd, floor)).reduce_max().max(floor);
            }
        }
        let (floor, bound) = (floor - 2.0 * stats.tolerance, Bound::new(total / whole));
        score_by(
            simd,
            stats,
            (cells, len),
            #[inline(always)]
            |at, Sides { cell, w, v, allowed }| {
                let left = left_sums(stats, cell, sums, at);
                match floor <= 0.0 || (bound.at(left, w, v).simd_ge(floor) & allowed).any_true() {
                    true => information_gain(simd, stats, left, w, v),
                    false => f64x8::splat(simd, 0.0),
                }
            },
        )
    }

    /// Voids the first `len` cuts where their sides' means break a constraint.
    #[inline(always)]
    pub fn constrain<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        len: usize,
        rule: Constraint,
    ) {
        for (cells, at) in vectors(&mut self.cells, len).zip((0..).step_by(LANES)) {
            let Sides { cell, w, v, .. } =
                Sides::of(simd, stats, i64x8::load_array(simd, *cells), len);
            let left = left_sums(stats, cell, &self.sums, at);
            let [left, right] = [*(left / w), *((stats.sum as f64 - left) / v)];
            *cells =
                std::array::from_fn(|at| cells[at] * i64::from(rule.allows(left[at], right[at])));
        }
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

/// The squared gap between the sides' means, times `W V / (W + V)`.
#[inline(always)]
pub fn squared_gain<T>(left: T, right: T, w: T, v: T) -> T
where
    T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Div<Output = T>,
{
    let gap = left * v - right * w;
    gap * gap / (w * v * (w + v))
}

/// The sums left of a vector of cuts, which starts `at` some position.
#[inline(always)]
fn left_sums<S: Simd>(stats: &Statistics, cell: i64x8<S>, sums: &[i64], at: usize) -> f64x8<S> {
    to_floats(match stats.form {
        Form::Packed => cell >> stats.tally_bits,
        _ => i64x8::from_slice(cell.token(), &sums[at..at + LANES]),
    })
}

/// Scores by Poisson deviance, or by `gains` that have been found already.
#[inline(never)]
fn score_values<S: Simd>(
    simd: S,
    stats: &Statistics,
    cells: (&mut [i64], usize),
    sums: &[i64],
    gains: &[f64],
) -> f64 {
    let (total, inverse) = (stats.sum as f64, stats.weight as f64 / stats.sum as f64);
    out_of_line!(simd, {
        score_by(
            simd,
            stats,
            cells,
            #[inline(always)]
            |at, Sides { cell, w, v, .. }| {
                if matches!(stats.form, Form::Medians | Form::Outputs) {
                    return f64x8::from_slice(simd, &gains[at..at + LANES]);
                }
                let left = left_sums(stats, cell, sums, at);
                let (right, factor) = (total - left, inverse / (w * v));
                let gain = left * ln_lanes(simd, left * v * factor)
                    + right * ln_lanes(simd, right * w * factor);
                // A side without events would predict that none can happen.
                left.min(right).simd_gt(0.0).select(gain, f64x8::splat(simd, BARRED))
            },
        )
    })
}

/// The gain in entropy of two classes, of which one weighs `left` on the left.
#[inline(always)]
fn information_gain<S: Simd>(
    simd: S,
    stats: &Statistics,
    left: f64x8<S>,
    w: f64x8<S>,
    v: f64x8<S>,
) -> f64x8<S> {
    let right = stats.sum as f64 - left;
    let left = term(simd, true, left) + term(simd, true, w - left);
    let right = term(simd, true, right) + term(simd, true, v - right);
    ((left - term(simd, true, w)) + (right - term(simd, true, v))) * LOG2_E + stats.risk
}

/// An upper bound on [`information_gain`]. A class on a side has `1 + x` times its expected weight,
/// and `(1 + x) ln(1 + x) - x` is at most `x^2 / 2 - x^3 / 6 + x^4 / 3`.
struct Bound {
    share: f64,
    factors: [f64; 3],
}

impl Bound {
    /// For a node in which one class has this `share`.
    #[inline(always)]
    fn new(share: f64) -> Self {
        let [p, q] = [1.0 / share, 1.0 / (1.0 - share)];
        let factors = [(p + q) / 2.0, (q * q - p * p) / 6.0, (p * p * p + q * q * q) / 3.0];
        Self { share, factors: factors.map(|factor| factor * LOG2_E) }
    }

    #[inline(always)]
    fn at<S: Simd>(&self, left: f64x8<S>, w: f64x8<S>, v: f64x8<S>) -> f64x8<S> {
        let (excess, [second, third, fourth]) = (left - w * self.share, self.factors);
        let scaled = excess / (w * v);
        let (a, b) = (scaled * v, scaled * w);
        excess * (a + b) * ((a - b) * third + ((a - b) * (a - b) + a * b) * fourth + second)
    }
}

/// A vector of cuts: their cells, their sides' weights, and whether the limits allow them.
struct Sides<S: Simd> {
    cell: i64x8<S>,
    w: f64x8<S>,
    v: f64x8<S>,
    allowed: mask64x8<S>,
}

impl<S: Simd> Sides<S> {
    /// Only the first `len` lanes can be cuts.
    #[inline(always)]
    fn of(simd: S, stats: &Statistics, cell: i64x8<S>, len: usize) -> Self {
        let w = to_floats((cell & stats.tally_mask()) >> stats.row_bits);
        let (v, lanes) =
            (stats.weight as f64 - w, i64x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]));
        let mut allowed = w.min(v).simd_ge(stats.min_weight as f64) & lanes.simd_lt(len as i64);
        if stats.min_rows > 0 {
            let rows = cell & ((1 << stats.row_bits) - 1);
            allowed &= rows.min(stats.count - rows).simd_ge(stats.min_rows);
        }
        Self { cell, w, v, allowed }
    }
}

/// Replaces `len` cells with `gain(position, sides)` where the limits allow.
#[inline(always)]
fn score_by<S: Simd>(
    simd: S,
    stats: &Statistics,
    (cells, len): (&mut [i64], usize),
    gain: impl Fn(usize, Sides<S>) -> f64x8<S>,
) -> f64 {
    let barred = f64x8::splat(simd, BARRED);
    let mut best = barred;
    for (out, at) in vectors(cells, len).zip((0..).step_by(LANES)) {
        let sides = Sides::of(simd, stats, i64x8::load_array(simd, *out), len - at);
        let gains = sides.allowed.select(gain(at, sides), barred);
        best = best.max(gains);
        *out = *gains.bitcast::<i64x8<S>>();
    }
    best.reduce_max()
}
