//! The best splits of a batch's leaves among the dense columns.
//!
//! Each column that comes close to the best so far makes an offer of its own. So which of them wins a
//! near tie does not depend on how the columns are divided among threads.

use fearless_simd::Simd;

use super::params::Constraints;
use super::scan::{LeafSearch, Offer, Scan};
use crate::boost::bins::Binning;
use crate::boost::shard::{ColumnSums, HistogramPart, SmallLeaf};
use crate::memory::prefetch;

pub struct DenseSearch<'a> {
    /// For each family and side.
    pub searches: &'a [[Option<LeafSearch<'a>>; 2]],
    pub binning: &'a Binning,
    pub constraints: &'a Constraints,
}

/// One leaf's scan of some columns.
struct LeafScan<'a> {
    family: usize,
    side: usize,
    search: &'a LeafSearch<'a>,
    scan: Scan<'a>,
}

impl<'a> DenseSearch<'a> {
    /// Searches a `part` of the summed leaf's histogram. Its parent's becomes its sibling's, a column at
    /// a time, and is searched while that is in cache.
    #[inline(always)]
    pub fn histogram<S: Simd>(&self, simd: S, part: HistogramPart, offers: &mut Vec<Offer>) {
        let mut leaves = [self.start(part.slot, 0), self.start(part.slot, 1)];
        let (first_cell, first_offer) = (self.binning.cells_of(&part.columns).start, offers.len());
        for (at, column) in part.columns.clone().zip(&self.binning.columns[part.columns]) {
            let cells = column.cells.start - first_cell..column.cells.end - first_cell;
            // The next column arrives from memory while this one is scanned.
            for ahead in (cells.end..cells.end + cells.len()).step_by(4) {
                prefetch(part.parent.as_ptr().wrapping_add(ahead));
            }
            let summed = &part.summed[cells.clone()];
            let sibling = part.parent.get_mut(cells).unwrap_or_default();
            sibling.iter_mut().zip(summed).for_each(|(cell, summed)| *cell = *cell - *summed);
            for (leaf, cells) in leaves.iter_mut().zip([summed, sibling]) {
                if let Some(leaf) = leaf.as_mut().filter(|leaf| leaf.search.allows(column)) {
                    self.scan(simd, leaf, at, ColumnSums { cells, bins: None }, offers);
                }
            }
        }
        leaves.iter().flatten().for_each(|leaf| leaf.withdraw_beaten(offers, first_offer));
    }

    /// Searches one `side` of a `family` from its `rows`.
    #[inline(always)]
    pub fn small_leaf<S: Simd>(
        &self,
        simd: S,
        (family, side): (usize, usize),
        rows: &mut SmallLeaf,
        offers: &mut Vec<Offer>,
    ) {
        let (Some(mut leaf), first_offer) = (self.start(family, side), offers.len()) else {
            return;
        };
        for group in rows.groups.clone() {
            for at in self.binning.dense_groups[group].columns.clone() {
                let column = &self.binning.columns[at];
                if leaf.search.allows(column) {
                    self.scan(simd, &mut leaf, at, rows.column(group, column), offers);
                }
            }
        }
        leaf.withdraw_beaten(offers, first_offer);
    }

    #[inline(always)]
    fn start(&self, family: usize, side: usize) -> Option<LeafScan<'a>> {
        let search = self.searches[family][side].as_ref()?;
        Some(LeafScan { family, side, search, scan: search.scan.clone() })
    }

    #[inline(always)]
    fn scan<S: Simd>(
        &self,
        simd: S,
        leaf: &mut LeafScan,
        at: usize,
        sums: ColumnSums,
        offers: &mut Vec<Offer>,
    ) {
        let (family, side, column) = (leaf.family, leaf.side, &self.binning.columns[at]);
        leaf.scan.column(simd, at, column, sums, self.constraints.direction(column));
        offers.extend(leaf.scan.take_best().map(|split| Offer { family, side, split }));
    }
}

impl LeafScan<'_> {
    /// Drops its offers, from the `first` on, that later columns have clearly beaten.
    fn withdraw_beaten(&self, offers: &mut Vec<Offer>, first: usize) {
        let is_beaten =
            |own: &mut Offer| own.side == self.side && own.split.score < self.scan.floor;
        offers.extract_if(first.., is_beaten).for_each(drop);
    }
}
