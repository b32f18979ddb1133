//! A cheap test that rules out most thresholds before they are scored.
//!
//! Let a cut's left side have the gradient `g`, and let its two sides have the hessians `a` and `b`,
//! each with L2 added. With `S = a + b` the same for every cut, the score is
//! `G² / S + (g - a G / S)² S / (a b)`. Comparing that with a given score needs no division.
//! Constraints only lower a score, so the test holds under them too.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{i64x8, u64x8};

use super::scan::{CLEAR_MARGIN, Scan};
use crate::boost::shard::Cell;
use crate::lanes::{LANES, to_floats};

/// L2 is rounded down to an integer of at most this, which keeps `a` and `b` exact. That can only
/// raise a score.
const MOST_L2: f64 = (1u64 << 49) as f64;

/// The range of some cumulative `cuts` outside which none can become the best of a `scan`. Each
/// cut's left side is its cell plus `extra`.
#[inline(always)]
pub fn promising_cuts<S: Simd>(simd: S, scan: &Scan, cuts: &[Cell], extra: Cell) -> Range<usize> {
    if cuts.len() < LANES {
        return 0..cuts.len();
    }
    let (quantizer, min_rows) = (&scan.limits.quantizer, scan.limits.min_rows);
    let first_with = |rows: i64| {
        let rows = rows - quantizer.count(extra);
        cuts.partition_point(|&cut| quantizer.count(cut) < rows)
    };
    let (mut start, mut end) =
        (first_with(min_rows), first_with(quantizer.count(scan.total) - min_rows + 1));

    let ([gradient, hessian], l2) =
        (quantizer.sums(scan.total), scan.limits.l2.min(MOST_L2) as i64);
    let whole = hessian + 2.0 * l2 as f64;
    let (mean, least) = (gradient / whole, scan.score_to_beat());
    // The margin is also far above the rounding error of the test.
    let needed = (least - CLEAR_MARGIN * least.abs() - gradient * mean) / whole;
    let extra_hessian = (extra.0[1] >> quantizer.count_bits) + l2;
    let test = Test {
        mean,
        whole,
        needed,
        extra: [extra.0[0], extra_hessian],
        count_bits: quantizer.count_bits,
    };
    while start < end && !test.passes(simd, &cuts[start.min(cuts.len() - LANES)..]) {
        start += LANES;
    }
    while start + LANES < end && !test.passes(simd, &cuts[end - LANES..]) {
        end -= LANES;
    }
    start.min(end)..end
}

/// A cut passes if `(g - a mean)² ≥ needed × a × (whole - a)`.
struct Test {
    mean: f64,
    whole: f64,
    needed: f64,
    /// What a cut's cell lacks of `g` and of `a`.
    extra: [i64; 2],
    count_bits: u32,
}

impl Test {
    /// Whether any of the first eight `cuts` does.
    #[inline(always)]
    fn passes<S: Simd>(&self, simd: S, cuts: &[Cell]) -> bool {
        let (gradients, packed) = Cell::deinterleave(simd, &cuts[..LANES]);
        let hessians: i64x8<S> = (packed.bitcast::<u64x8<S>>() >> self.count_bits).bitcast();
        let (g, a) = (to_floats(gradients + self.extra[0]), to_floats(hessians + self.extra[1]));
        let excess = g - a * self.mean;
        (excess * excess).simd_ge(a * self.needed * (self.whole - a)).any_true()
    }
}
