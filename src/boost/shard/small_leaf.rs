//! A leaf with too few rows to repay a histogram. Its columns are summed one at a time, straight from
//! its rows.
//!
//! That spares the passes over a histogram's empty bins, the columns that the leaf may not test, and
//! the histogram's memory. It finds the same splits, so remote shards can do without it.

use std::ops::Range;

use fearless_simd::Simd;

use super::cell::{Cell, make_cells};
use super::state::{Shard, TreeGradients};
use crate::boost::bins::{Binning, Column, DenseBins, MOST_BUNDLES};
use crate::error::Result;
use crate::lanes::{LANES, ones};
use crate::memory::provide;

/// Up to this many bins, it is quicker to visit them all than to find those with rows.
const FEW_BINS: usize = 32;

/// A column's cumulative cells.
#[derive(Clone, Copy)]
pub struct ColumnSums<'a> {
    pub cells: &'a [Cell],
    /// The bin of each cell, if empty ones are left out. Three never are, since a scan relies on them:
    /// the first, the last of known values, and that of missing values.
    pub bins: Option<&'a [u8]>,
}

#[derive(Default)]
pub struct SmallLeaf {
    rows: usize,
    /// The dense groups that it has been loaded for.
    pub groups: Range<usize>,
    /// A cell for each row.
    cells: Vec<Cell>,
    /// Each row's joint bins, for each of those in turn.
    joint_bins: Vec<[u16; MOST_BUNDLES]>,
    /// The sum in each bin. All zero between columns.
    sums: Vec<Cell>,
    cumulative: Vec<Cell>,
    bins: Vec<u8>,
}

impl SmallLeaf {
    /// Copies a `leaf`'s rows from all `shards`, with their bins in some dense `groups`.
    #[inline(always)]
    pub(super) fn load<S: Simd>(
        &mut self,
        simd: S,
        shards: &[&Shard],
        leaf: usize,
        groups: Range<usize>,
        gradients: TreeGradients,
        binning: &Binning,
    ) -> Result<()> {
        self.rows = shards.iter().map(|shard| shard.sampled.leaf(leaf).len()).sum();
        provide(&mut self.cells, self.rows + LANES)?;
        provide(&mut self.joint_bins, self.rows * groups.len())?;
        let bins = binning.dense_groups[groups.clone()]
            .iter()
            .map(|group| group.bundles[0])
            .fold(256, usize::max);
        provide(&mut self.sums, bins)?;
        provide(&mut self.cumulative, bins)?;
        provide(&mut self.bins, 256)?;
        let mut start = 0;
        for shard in shards.iter().filter(|shard| !shard.sampled.leaf(leaf).is_empty()) {
            let leaf = shard.leaf_gradients(leaf, gradients);
            make_cells(
                simd,
                &leaf,
                leaf.rows,
                &mut self.cells[start..][..leaf.rows.len().next_multiple_of(LANES)],
            );
            for (group, out) in shard.data.binned.dense[groups.clone()]
                .iter()
                .zip(self.joint_bins.chunks_mut(self.rows))
            {
                for (&row, out) in leaf.rows.iter().zip(&mut out[start..]) {
                    match group {
                        // This may read on into later rows, or into the padding.
                        DenseBins::Narrow { by_row, start, stride, .. } => {
                            let bytes = &by_row[start + row as usize * stride..][..MOST_BUNDLES];
                            out.iter_mut().zip(bytes).for_each(|(out, &bin)| *out = bin.into());
                        }
                        DenseBins::Wide(bins) => out[0] = bins[row as usize],
                    }
                }
            }
            start += leaf.rows.len();
        }
        self.groups = groups;
        Ok(())
    }

    /// Sums a `column` of a dense `group`.
    #[inline(always)]
    pub fn column(&mut self, group: usize, column: &Column) -> ColumnSums<'_> {
        let (len, bundle) = (column.cells.len(), column.bundle);
        let rows = self.joint_bins[(group - self.groups.start) * self.rows..][..self.rows]
            .iter()
            .zip(&self.cells);
        let (sums, mut sum) = (&mut self.sums[..], Cell::default());
        if len <= FEW_BINS || column.is_bundled || !column.is_narrow() || !column.is_numeric() {
            for (joint, &cell) in rows {
                let joint = usize::from(joint[bundle]);
                let bin = if column.is_bundled { joint / column.place_value % len } else { joint };
                sums[bin] = sums[bin] + cell;
            }
            for (out, own) in self.cumulative.iter_mut().zip(&mut sums[..len]) {
                sum = sum + std::mem::take(own);
                *out = sum;
            }
            return ColumnSums { cells: &self.cumulative[..len], bins: None };
        }
        let (sums, mut occupied) = (&mut sums[..256], [0; 4]);
        let mut occupy = |bin: u8| occupied[usize::from(bin / 64)] |= 1u64 << (bin % 64);
        [0, len - 2, len - 1].into_iter().for_each(|bin| occupy(bin as u8));
        for (joint, &cell) in rows {
            let bin = joint[bundle] as u8;
            sums[usize::from(bin)] = sums[usize::from(bin)] + cell;
            occupy(bin);
        }
        let (cumulative, bins, mut count) = (&mut self.cumulative[..256], &mut self.bins[..256], 0);
        for (word, first) in occupied.into_iter().zip((0..).step_by(64)) {
            for bin in ones(word).map(|bit| (first + bit) as u8) {
                sum = sum + std::mem::take(&mut sums[usize::from(bin)]);
                (cumulative[count], bins[count]) = (sum, bin);
                count += 1;
            }
        }
        ColumnSums { cells: &cumulative[..count], bins: Some(&bins[..count]) }
    }
}
