//! Histogram bins of 8 bytes, which are quicker to add to than cells of 16.
//!
//! A bin is `gradient | hessian | rows` in one integer. It holds a few thousand rows, and is then
//! flushed into a [`Cell`]. The sums are exactly those of adding cells, so packing changes no result.
//! It needs rows that fit: either their hessians are all equal, and take no bits, or they are
//! [shortened](super::cell::Quantizer::shortened).

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, i64x8, u64x8};

use super::cell::{Cell, LeafGradients};
use super::histogram::{COLUMN_CELLS, by_width};
use crate::boost::bins::RowBins;
use crate::error::Result;
use crate::lanes::{LANES, out_of_line, round};
use crate::memory::{prefetch, provide};

const COUNT_BITS: u32 = 12;
/// A shortened row's hessian is at most 2 to this power.
pub const HESSIAN_BITS: u32 = 13;
/// The size of its gradient is at most 2 to this power. That is what a signed bin has left, since the
/// count takes `COUNT_BITS`, and each of the two sums takes as many more than one row does.
pub const GRADIENT_BITS: u32 = 63 - 3 * COUNT_BITS - HESSIAN_BITS;
const MOST_ROWS: usize = (1 << COUNT_BITS) - 1;
/// Fewer rows save less than a flush costs.
const LEAST_ROWS: usize = 512;

/// The most bundles that one pass over the rows adds to. Their bins take 30 kB, which is about
/// the size of the first cache.
const PASS_BUNDLES: usize = 14;
/// The rows in a pass, if there are several passes. A single one needs to keep none in cache.
const TILE: usize = 256;
const TILE_OF_ONE_PASS: usize = 64;
/// A row is fetched this many rows before it is added.
pub const AHEAD: usize = 32;

/// Padded as [`COLUMN_CELLS`] is, by a cache line.
type Bins = [u64; 256 + LANES];

/// Where a bin's fields lie, and where they go in a [`Cell`].
#[derive(Clone, Copy)]
pub struct Packing {
    /// The first bit of the gradient, which runs to the top.
    gradient_at: u32,
    /// The first bit of the hessian, which runs up to the gradient. If hessians are equal, it is the
    /// count.
    hessian_at: u32,
    /// How far left each goes in a cell.
    shifts: [u32; 2],
}

impl Packing {
    /// `None` unless so many `rows` like those of a `leaf` can be packed, and are worth it.
    pub fn of(leaf: &LeafGradients, rows: usize) -> Option<Self> {
        let quantizer = &leaf.quantizer;
        if rows < LEAST_ROWS || leaf.weights.is_some() {
            return None;
        }
        if quantizer.constant_hessian {
            // The gradients of all rows together fill only 50 bits.
            let hessian = (quantizer.hessian_scale as u64).max(1).ilog2();
            let shifts = [0, hessian + quantizer.count_bits];
            return Some(Self { gradient_at: COUNT_BITS, hessian_at: 0, shifts });
        }
        quantizer.dropped_bits.map(|[gradient, hessian]| Self {
            gradient_at: 2 * COUNT_BITS + HESSIAN_BITS,
            hessian_at: COUNT_BITS,
            shifts: [gradient, hessian + quantizer.count_bits],
        })
    }

    /// Quantises some rows as [`make_cells`](super::cell::make_cells) does, into a bin for each.
    #[inline(always)]
    fn pack<S: Simd>(self, simd: S, leaf: &LeafGradients, rows: &[u32], out: &mut [u64]) {
        /// Floats near this one are spaced exactly 1 apart.
        const ROUNDER: f32 = (3 << 22) as f32;
        let scales = leaf.quantizer.row_scales();
        let factors = f32x16::from_fn(simd, |lane| scales[lane % 2] as f32);
        let floors = i32x16::from_fn(simd, |lane| [i32::MIN, 1][lane % 2]);
        let (whole, rest) = rows.as_chunks::<LANES>();
        let last = std::array::from_fn(|at| *rest.get(at).unwrap_or(&rows[0]));
        let outs = out[..rows.len().next_multiple_of(LANES)].as_chunks_mut().0;
        for (at, out) in outs.iter_mut().enumerate() {
            let pairs = leaf.gather(simd, whole.get(at).unwrap_or(&last));
            let fields = if leaf.quantizer.constant_hessian {
                let (low, high) = pairs.split();
                let (low, high) = low.unzip_low(high).widen();
                round(low.combine(high) * scales[0]).bitcast::<u64x8<S>>() << COUNT_BITS
            } else {
                let rounded = (pairs * factors + ROUNDER).bitcast::<i32x16<S>>();
                let pairs: u64x8<S> = (rounded - ROUNDER.to_bits() as i32).max(floors).bitcast();
                (pairs << (2 * COUNT_BITS + HESSIAN_BITS)) + (pairs >> 32 << COUNT_BITS)
            };
            *out = *(fields + 1);
        }
    }

    /// Eight bins as cells.
    #[inline(always)]
    fn unpack<S: Simd>(self, bins: u64x8<S>) -> (i64x8<S>, i64x8<S>) {
        let gradients = bins.bitcast::<i64x8<S>>() >> self.gradient_at << self.shifts[0];
        let hessians = (bins & ((1 << self.gradient_at) - 1)) >> self.hessian_at << self.shifts[1];
        gradients.interleave((hessians + (bins & MOST_ROWS as u64)).bitcast::<i64x8<S>>())
    }
}

#[derive(Default)]
pub struct PackedSums {
    /// For each bundle. All zero after a flush.
    bins: Vec<Bins>,
    /// The rows that have been added since then.
    rows: usize,
    /// Room for a tile's rows as bins, and for the numbers of the rows ahead of them.
    tile: Vec<u64>,
    ahead: Vec<u32>,
}

impl PackedSums {
    pub fn reserve(&mut self, bundles: usize) -> Result<()> {
        provide(&mut self.tile, TILE)?;
        provide(&mut self.ahead, TILE)?;
        provide(&mut self.bins, bundles)
    }

    /// Adds a leaf's rows to bundles with `sizes` joint bins each, and flushes into `cells` when full.
    #[inline(always)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        leaf: &LeafGradients,
        by_row: RowBins,
        sizes: &[usize],
        packing: Packing,
        cells: &mut [[Cell; COLUMN_CELLS]],
    ) {
        let passes = sizes.len().div_ceil(PASS_BUNDLES);
        let tile = if passes == 1 { TILE_OF_ONE_PASS } else { TILE };
        debug_assert!(leaf.weights.is_none());
        let mut start = 0;
        while start < leaf.rows.len() {
            if self.rows == MOST_ROWS {
                self.flush(simd, sizes, packing, cells);
            }
            let len = tile.min(leaf.rows.len() - start).min(MOST_ROWS - self.rows);
            let (rows, rest) = leaf.rows[start..].split_at(len);
            // Any row will do for fetching ahead, so the last tiles fill up with earlier ones.
            let next_tile = &leaf.rows[start + len.min(rest.len())..];
            let mut ahead = leaf.rows.get(start + AHEAD..).unwrap_or_default();
            if ahead.len() < len {
                self.ahead[..ahead.len()].copy_from_slice(ahead);
                ahead = &self.ahead;
            }
            packing.pack(simd, leaf, rows, &mut self.tile);
            for pass in 0..passes {
                let bundles = pass * sizes.len() / passes..(pass + 1) * sizes.len() / passes;
                let add_rows = by_width!(add_rows, bundles.len(); 1 2 3 4 5 6 7 8 9 10 11 12 13 14);
                let (by_row, bins) = (by_row.skip(bundles.start), &mut self.bins[bundles]);
                let next_tile = if pass + 1 == passes { next_tile } else { rows };
                add_rows([rows, ahead, next_tile], &self.tile, by_row, leaf.gradients, bins);
            }
            (start, self.rows) = (start + len, self.rows + len);
        }
    }

    /// Adds the bins to `cells`, and returns to zero.
    #[inline(always)]
    pub fn flush<S: Simd>(
        &mut self,
        simd: S,
        sizes: &[usize],
        packing: Packing,
        cells: &mut [[Cell; COLUMN_CELLS]],
    ) {
        if std::mem::take(&mut self.rows) == 0 {
            return;
        }
        out_of_line!(
            simd,
            for ((bins, cells), size) in self.bins.iter_mut().zip(cells).zip(sizes) {
                let bins = bins[..size.next_multiple_of(LANES)].as_chunks_mut().0;
                let cells = bytemuck::cast_slice_mut::<_, [[i64; LANES]; 2]>(&mut cells[..256]);
                for (bins, [first, second]) in bins.iter_mut().zip(cells) {
                    let (low, high) = packing.unpack(u64x8::load_array(simd, std::mem::take(bins)));
                    *first = *(i64x8::load_array(simd, *first) + low);
                    *second = *(i64x8::load_array(simd, *second) + high);
                }
            }
        )
    }
}

/// Adds each row to its bin in every bundle. It also starts fetching the bins of the rows `ahead`, and
/// the gradients of the `next_tile`.
#[inline(never)]
fn add_rows<const WIDTH: usize>(
    [rows, ahead, next_tile]: [&[u32]; 3],
    packed: &[u64],
    by_row: RowBins,
    gradients: &[[f32; 2]],
    bins: &mut [Bins],
) {
    let bins = &mut bins[..WIDTH];
    for (((&row, &ahead), &next), &packed) in rows.iter().zip(ahead).zip(next_tile).zip(packed) {
        by_row.prefetch(ahead);
        prefetch(gradients.as_ptr().wrapping_add(next as usize));
        let row = by_row.row::<WIDTH>(row);
        for bundle in 0..WIDTH {
            let bin = &mut bins[bundle][usize::from(row[bundle])];
            *bin = bin.wrapping_add(packed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::cell::{Quantizer, total};
    use super::*;
    use crate::lanes::dispatch;

    /// Every field is at its limit when all rows share one bin and have the largest values.
    #[test]
    fn full_bins_hold_the_sums_of_cells() {
        let rows = Vec::from_iter(0..3 * MOST_ROWS as u32 + 5);
        let (bytes, count) = (vec![7; rows.len()], rows.len() as f64);
        for pair in [[1.0, 0.25], [-1.0, 0.25], [-0.3, 0.21], [1e-9, 1e-9]] {
            let short =
                Quantizer::new(rows.len(), count, count / 4.0, false).shortened([1.0, 0.25]);
            for quantizer in [short, Quantizer::new(rows.len(), count, count, true)] {
                let gradients = &vec![pair; rows.len()];
                let leaf = LeafGradients { rows: &rows, gradients, weights: None, quantizer };
                let packing = Packing::of(&leaf, rows.len()).unwrap();
                let (mut sums, mut cells) =
                    (PackedSums::default(), [[Cell::default(); COLUMN_CELLS]]);
                sums.reserve(1).unwrap();
                let expected = dispatch!(simd => {
                    sums.add(simd, &leaf, RowBins::new(&bytes, 1), &[8], packing, &mut cells);
                    sums.flush(simd, &[8], packing, &mut cells);
                    total(simd, &leaf)
                });
                assert_eq!(cells[0][7].0, expected.0, "{pair:?}");
            }
        }
    }
}
