//! Sums that come out the same however the rows are divided among shards.
//!
//! They are fixed-point: each term is cut into three limbs of 50 bits, from 2^80 down to 2^-70.
//! Callers scale their terms to be near 1.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8};

use crate::lanes::ROUNDER;

const STEP: f64 = (1u64 << 50) as f64;
const TOP_UNIT: f64 = (1u64 << 30) as f64;
/// The most by which a term is rounded.
pub const RESOLUTION: f64 = TOP_UNIT / STEP / STEP;
/// Lanes cannot overflow before twice this many additions.
const MOST_PENDING: usize = 1 << 12;

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ExactSum([i128; 3]);

impl ExactSum {
    pub fn value(self) -> f64 {
        self.0.iter().fold(0.0, |sum, &limb| sum * STEP + limb as f64) * RESOLUTION
    }
}

impl std::ops::Add for ExactSum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }
}

/// Adds up vectors of terms.
#[derive(Clone, Copy)]
pub struct Accumulator<S: Simd> {
    limbs: [i64x8<S>; 3],
    pending: usize,
    settled: ExactSum,
}

impl<S: Simd> Accumulator<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { limbs: [i64x8::splat(simd, 0); 3], pending: 0, settled: ExactSum::default() }
    }

    /// Adds a few vectors of terms.
    #[inline(always)]
    pub fn add(&mut self, count: usize, terms: impl Fn(usize) -> f64x8<S>) {
        // Adding one of these rounds a term to its limb's unit, and leaves the limb in the low bits.
        let rounders = [TOP_UNIT, TOP_UNIT / STEP, RESOLUTION].map(|unit| ROUNDER * unit);
        let mut limbs = self.limbs;
        for at in 0..count {
            let mut rest = terms(at).max(-STEP * TOP_UNIT).min(STEP * TOP_UNIT);
            for (limb, rounder) in limbs.iter_mut().zip(rounders) {
                let rounded = rest + rounder;
                *limb += rounded.bitcast::<i64x8<S>>();
                rest -= rounded - rounder;
            }
        }
        for (limb, rounder) in limbs.iter_mut().zip(rounders) {
            *limb -= (rounder.to_bits() as i64).wrapping_mul(count as i64);
        }
        (self.limbs, self.pending) = (limbs, self.pending + count);
        if self.pending >= MOST_PENDING {
            *self = Self { settled: self.finish(), ..Self::new(limbs[0].token()) };
        }
    }

    #[inline(always)]
    pub fn finish(self) -> ExactSum {
        self.settled
            + ExactSum(self.limbs.map(|lanes| lanes.iter().map(|&lane| i128::from(lane)).sum()))
    }
}
