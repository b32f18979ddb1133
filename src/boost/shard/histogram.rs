//! The kernel that builds histograms: the sums of gradients and hessians in each bin.
//!
//! Histograms are cumulative within a column: they still add and subtract, and each cell is the left
//! side of a threshold.

use std::ops::Range;

use fearless_simd::i64x2;
use fearless_simd::prelude::*;

use super::cell::{BLOCK, Cell, LeafGradients, add, make_cells};
use super::packed::{AHEAD, PackedSums, Packing};
use crate::boost::bins::{Column, DenseBins, RowBins};
use crate::error::Result;
use crate::lanes::at_baseline;
use crate::memory::{prefetch, provide};

/// Not a multiple of 4 kB, or the same bin of every column would compete for one cache set.
pub const COLUMN_CELLS: usize = 260;

/// The copy of a `kernel` that is unrolled for so many `bundles`.
macro_rules! by_width {
    ($kernel:ident, $bundles:expr; $($width:literal)*) => {
        match $bundles {
            $($width => $kernel::<$width>,)*
            _ => unreachable!("there are no more bundles"),
        }
    };
}

pub(super) use by_width;

/// The sums of some rows in some bundles, before they are written to a histogram.
#[derive(Default)]
pub struct Sums {
    /// For each bundle, its joint bins, or one wide column's bins end to end. All zero between uses.
    bins: Vec<[Cell; COLUMN_CELLS]>,
    /// Sums that have yet to be added to those.
    packed: PackedSums,
    /// Room for the cells of some rows.
    block: [Cell; BLOCK],
}

impl Sums {
    /// Adds a leaf's rows to some `bundles` of a group, the first of which is the first here. They have
    /// `sizes` joint bins each. With a `packing`, [`Self::flush`] must follow the last rows.
    #[inline(always)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        leaf: &LeafGradients,
        group: &DenseBins,
        bundles: Range<usize>,
        sizes: &[usize],
        packing: Option<Packing>,
    ) {
        let (cells, bins) = (&mut self.block, &mut self.bins[..]);
        let by_row = match group {
            DenseBins::Narrow { by_row, start, stride, .. } => {
                RowBins::new(&by_row[*start..], *stride).skip(bundles.start)
            }
            DenseBins::Wide(own) => {
                let bins = bins.as_flattened_mut();
                for rows in leaf.rows.chunks(BLOCK) {
                    make_cells(simd, leaf, rows, cells);
                    for (&row, cell) in rows.iter().zip(&*cells) {
                        add(simd, &mut bins[usize::from(own[row as usize])], cell);
                    }
                }
                return;
            }
        };
        leaf.rows.iter().take(AHEAD).for_each(|&row| by_row.prefetch(row));
        if let Some(packing) = packing {
            return self.packed.add(simd, leaf, by_row, sizes, packing, bins);
        }
        let add_rows = by_width!(add_rows, bundles.len();
            1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
        );
        for (rows, start) in leaf.rows.chunks(BLOCK).zip((0..).step_by(BLOCK)) {
            let next = &leaf.rows[(start + BLOCK).min(leaf.rows.len() - rows.len())..];
            make_cells(simd, leaf, rows, cells);
            add_rows(rows, next, cells, by_row, leaf.gradients, bins);
        }
    }

    /// Completes the sums of rows that were added with a `packing`.
    #[inline(always)]
    pub fn flush<S: Simd>(&mut self, simd: S, sizes: &[usize], packing: Packing) {
        self.packed.flush(simd, sizes, packing, &mut self.bins);
    }

    /// Makes room for bundles with so many joint bins each.
    pub fn reserve(&mut self, bundles: &[usize]) -> Result<()> {
        self.packed.reserve(bundles.len())?;
        provide(&mut self.bins, bundles.len().max(bundles[0].div_ceil(COLUMN_CELLS)))
    }

    /// Writes some columns' cumulative cells to `out`, and returns to zero. Their `bundles` have so
    /// many joint bins each, and start at the `first` of their group.
    #[inline(always)]
    pub fn drain_into<S: Simd>(
        &mut self,
        simd: S,
        columns: &[Column],
        bundles: &[usize],
        first: usize,
        out: &mut [Cell],
    ) {
        let load = |cell: &Cell| i64x2::load_array(simd, cell.0);
        for column in columns {
            let start = (column.bundle - first) * COLUMN_CELLS;
            let bins = &mut self.bins.as_flattened_mut()[start..][..bundles[column.bundle - first]];
            let out = &mut out[column.cells.start - columns[0].cells.start..][..column.cells.len()];
            let mut sum = i64x2::splat(simd, 0);
            if !column.is_bundled {
                let mut drain = |out: &mut [Cell], bins: &mut [Cell]| {
                    for (out, bin) in out.iter_mut().zip(bins) {
                        sum += load(&std::mem::take(bin));
                        out.0 = *sum;
                    }
                };
                // Four cells are a cache line.
                let ((lines, rest), bins) = (out.as_chunks_mut::<4>(), bins.as_chunks_mut::<4>());
                for (out, bins) in lines.iter_mut().zip(bins.0) {
                    prefetch(out.as_ptr().wrapping_add(256));
                    drain(out, bins);
                }
                drain(rest, bins.1);
                continue;
            }
            // A bundled column's bin is the sum of the joint bins that contain it.
            let period = column.place_value * out.len();
            for (bin, out) in out.iter_mut().enumerate() {
                let mut start = bin * column.place_value;
                while let Some(run) = bins.get(start..start + column.place_value) {
                    sum += run.iter().fold(
                        i64x2::splat(simd, 0),
                        #[inline(always)]
                        |sum, bin| sum + load(bin),
                    );
                    start += period;
                }
                out.0 = *sum;
            }
        }
        // A bundle's first column has the place value 1.
        for column in columns.iter().filter(|column| column.is_bundled && column.place_value == 1) {
            let bundle = column.bundle - first;
            self.bins[bundle][..bundles[bundle]].fill(Cell::default());
        }
    }
}

/// Adds each row's cell to its bin in every bundle, and starts fetching the `next` rows.
#[inline(never)]
fn add_rows<const WIDTH: usize>(
    rows: &[u32],
    next: &[u32],
    cells: &[Cell; BLOCK],
    by_row: RowBins,
    gradients: &[[f32; 2]],
    bins: &mut [[Cell; COLUMN_CELLS]],
) {
    let bins = &mut bins[..WIDTH];
    // A cell is as wide as the vectors that every processor has.
    let each = rows.iter().zip(next).zip(cells);
    at_baseline!(simd => for ((&row, &next), cell) in each {
        by_row.prefetch(next);
        prefetch(gradients.as_ptr().wrapping_add(next as usize));
        let (row, cell) = (by_row.row::<WIDTH>(row), *cell);
        for column in 0..WIDTH {
            add(simd, &mut bins[column][usize::from(row[column])], &cell);
        }
    });
}
