//! Gradients and hessians as integers.
//!
//! They are scaled for each tree so that the root's sums fill up to 50 bits. So no sum overflows, and
//! every sum is exact in any order.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8, i64x2, i64x8, u32x8, u64x8};
use serde::{Deserialize, Serialize};

use super::packed::{GRADIENT_BITS, HESSIAN_BITS};
use crate::lanes::{LANES, power_of_two, round};

/// Rows whose cells are made at once, while the next as many are being fetched.
pub const BLOCK: usize = 32;

/// The sums of some rows: `[gradient, hessian << count_bits | rows]`. One instruction adds two
/// cells.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Cell(pub [i64; 2]);

impl Cell {
    /// The first integers of eight `cells`, and their second.
    #[inline(always)]
    pub fn deinterleave<S: Simd>(simd: S, cells: &[Self]) -> (i64x8<S>, i64x8<S>) {
        let (first, second) = bytemuck::cast_slice(cells).split_at(LANES);
        i64x8::from_slice(simd, first).deinterleave(i64x8::from_slice(simd, second))
    }
}

impl std::ops::Add for Cell {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self([self.0[0] + other.0[0], self.0[1] + other.0[1]])
    }
}

impl std::ops::Sub for Cell {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self([self.0[0] - other.0[0], self.0[1] - other.0[1]])
    }
}

/// How one tree's gradients and hessians become integers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Quantizer {
    /// The integer that a gradient of 1 becomes.
    pub gradient_scale: f64,
    pub hessian_scale: f64,
    pub count_bits: u32,
    /// Every row's hessian is taken as 1, which fits the gradient by least squares.
    pub constant_hessian: bool,
    /// The low bits that are rounded off each row's gradient and hessian, if it is
    /// [shortened](Self::shortened).
    pub dropped_bits: Option<[u32; 2]>,
}

impl Quantizer {
    /// The bounds are at least Σ |g| and Σ h, over the weighted gradients and hessians of all rows.
    pub fn new(
        rows: usize,
        gradient_bound: f64,
        hessian_bound: f64,
        constant_hessian: bool,
    ) -> Self {
        let count_bits = rows.ilog2() + 1;
        let scale = |bits: u32, bound: f64| power_of_two((1u64 << bits) as f64 / bound);
        Self {
            gradient_scale: scale(50, gradient_bound),
            hessian_scale: scale(50.min(62 - count_bits), hessian_bound),
            count_bits,
            constant_hessian,
            dropped_bits: None,
        }
    }

    /// The same units, with rows rounded so that they can be [packed](super::packed). No row's
    /// gradient or hessian may be larger than these `bounds`, which are powers of two.
    pub fn shortened(self, bounds: [f64; 2]) -> Self {
        let dropped = |scale: f64, bound: f64, kept: u32| {
            ((scale * bound) as u64).max(1).ilog2().saturating_sub(kept)
        };
        let gradient = dropped(self.gradient_scale, bounds[0], GRADIENT_BITS);
        let hessian = dropped(self.hessian_scale, bounds[1], HESSIAN_BITS);
        Self { dropped_bits: Some([gradient, hessian]), ..self }
    }

    /// The integers that a gradient and a hessian of 1 become, without their dropped bits.
    #[inline(always)]
    pub fn row_scales(&self) -> [f64; 2] {
        let [gradient, hessian] = self.dropped_bits.unwrap_or_default().map(|bits| 1u64 << bits);
        [self.gradient_scale / gradient as f64, self.hessian_scale / hessian as f64]
    }

    /// The number of rows in a cell.
    pub fn count(&self, cell: Cell) -> i64 {
        cell.0[1] & ((1 << self.count_bits) - 1)
    }

    /// The gradient and the hessian, still scaled.
    pub fn sums(&self, cell: Cell) -> [f64; 2] {
        [cell.0[0] as f64, (cell.0[1] >> self.count_bits) as f64]
    }
}

/// The rows of a leaf, and where to find what they add to a histogram.
#[derive(Clone, Copy)]
pub struct LeafGradients<'a> {
    pub rows: &'a [u32],
    /// The gradient and hessian of every row in the shard.
    pub gradients: &'a [[f32; 2]],
    pub weights: Option<&'a [f64]>,
    pub quantizer: Quantizer,
}

impl LeafGradients<'_> {
    /// The gradient and the hessian of each of some `rows` in turn.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, simd: S, rows: &[u32; LANES]) -> f32x16<S> {
        let len = self.gradients.len().min(u32::MAX as usize) as u32;
        assert!(u32x8::load_array(simd, *rows).simd_lt(len).all_true());
        let pairs = u64x8::from_fn(
            simd,
            #[inline(always)]
            // SAFETY: every row was just checked.
            |lane| bytemuck::cast(*unsafe { self.gradients.get_unchecked(rows[lane] as usize) }),
        );
        pairs.bitcast()
    }
}

/// The sum of all the rows.
#[inline(always)]
pub fn total<S: Simd>(simd: S, leaf: &LeafGradients) -> Cell {
    let (mut sum, mut cells) = (Cell::default(), [Cell::default(); BLOCK]);
    for rows in leaf.rows.chunks(BLOCK) {
        make_cells(simd, leaf, rows, &mut cells);
        cells[..rows.len()].iter().for_each(|cell| add(simd, &mut sum, cell));
    }
    sum
}

#[inline(always)]
pub fn add<S: Simd>(simd: S, bin: &mut Cell, cell: &Cell) {
    bin.0 = *(i64x2::load_array(simd, bin.0) + i64x2::load_array(simd, cell.0));
}

/// Weighs and quantises some rows' gradients and hessians, into a cell for each row.
#[inline(always)]
pub fn make_cells<S: Simd>(simd: S, leaf: &LeafGradients, rows: &[u32], cells: &mut [Cell]) {
    let Quantizer { count_bits, constant_hessian, dropped_bits, .. } = leaf.quantizer;
    let ([gradient, hessian], dropped) =
        (leaf.quantizer.row_scales(), dropped_bits.unwrap_or_default());
    let pair = |pair: [f64; 2]| f64x8::from_fn(simd, |lane| pair[lane % 2]);
    let factors = pair([gradient, if constant_hessian { 0.0 } else { hessian }]);
    let offsets = pair([0.0, if constant_hessian { hessian } else { 0.0 }]);
    let ones = i64x8::from_fn(simd, |lane| lane as i64 % 2);
    let floors = i64x8::from_fn(simd, |lane| [i64::MIN, 1][lane % 2]);
    let shifts =
        i64x8::from_fn(simd, |lane| [dropped[0], dropped[1] + count_bits][lane % 2].into());
    let (whole, rest) = rows.as_chunks::<LANES>();
    let last = std::array::from_fn(|at| *rest.get(at).unwrap_or(&rows[0]));
    let outs = bytemuck::cast_slice_mut::<_, [[i64; LANES]; 2]>(cells);
    for (at, out) in outs.iter_mut().enumerate().take(rows.len().div_ceil(LANES)) {
        let rows = whole.get(at).unwrap_or(&last);
        let (low, high) = leaf.gather(simd, rows).widen();
        let mut halves = [low * factors + offsets, high * factors + offsets];
        if let Some(weights) = leaf.weights {
            let weights = f64x8::from_fn(
                simd,
                #[inline(always)]
                |lane| weights[rows[lane] as usize],
            );
            halves = [halves[0] * weights.zip_low(weights), halves[1] * weights.zip_high(weights)];
        }
        // A hessian is at least 1, so that no gradient is divided by zero.
        let [low, high] = [round(halves[0]).max(floors), round(halves[1]).max(floors)];
        *out = [*((low << shifts) + ones), *((high << shifts) + ones)];
    }
}
