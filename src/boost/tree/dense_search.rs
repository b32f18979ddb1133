//! The best splits of sibling leaves among the dense columns. Each column's histogram is subtracted
//! and then scanned for both leaves while it is in cache.

use fearless_simd::Simd;

use super::params::Constraints;
use super::scan::{LeafSearch, Offer};
use crate::boost::bins::Binning;
use crate::boost::shard::{ColumnSums, HistogramPart, SmallLeaf};
use crate::memory::prefetch;

/// Searches a `part` of the summed leaf's histogram. Its parent's becomes its sibling's, and is
/// searched too.
///
/// Each column that comes close to the best so far makes an offer of its own. So which of them wins a
/// near tie does not depend on how the columns are divided among threads.
#[inline(always)]
pub fn search<S: Simd>(
    simd: S,
    part: HistogramPart,
    searches: &[Option<LeafSearch>; 2],
    binning: &Binning,
    constraints: &Constraints,
    offers: &mut Vec<Offer>,
) {
    let start = |side: usize| searches[side].as_ref().map(|search| search.scan.clone());
    let (mut scans, first) = ([start(0), start(1)], binning.cells_of(&part.columns).start);
    let found = offers.len();
    for (at, column) in part.columns.clone().zip(&binning.columns[part.columns]) {
        let cells = column.cells.start - first..column.cells.end - first;
        // The next column arrives from memory while this one is scanned.
        for ahead in (cells.end..cells.end + cells.len()).step_by(4) {
            prefetch(part.parent.as_ptr().wrapping_add(ahead));
        }
        let summed = &part.summed[cells.clone()];
        let sibling = part.parent.get_mut(cells).unwrap_or_default();
        sibling.iter_mut().zip(summed).for_each(|(cell, summed)| *cell = *cell - *summed);
        for (side, cells) in [summed, sibling].into_iter().enumerate() {
            if let (Some(scan), Some(search)) = (&mut scans[side], &searches[side])
                && search.allows(column)
            {
                scan.column(
                    simd,
                    at,
                    column,
                    ColumnSums { cells, bins: None },
                    constraints.direction(column),
                );
                offers.extend(scan.take_best().map(|split| Offer {
                    family: part.slot,
                    side,
                    split,
                }));
            }
        }
    }
    // Those that later columns have beaten clearly need go no further.
    let is_beaten = |offer: &mut Offer| {
        scans[offer.side].as_ref().is_some_and(|scan| offer.split.score < scan.floor)
    };
    offers.extract_if(found.., is_beaten).for_each(drop);
}

/// Searches one `side` of a `family` from its rows.
#[inline(always)]
pub fn search_small<S: Simd>(
    simd: S,
    leaf: &mut SmallLeaf,
    (family, side): (usize, usize),
    search: &LeafSearch,
    binning: &Binning,
    constraints: &Constraints,
    offers: &mut Vec<Offer>,
) {
    let (mut scan, found) = (search.scan.clone(), offers.len());
    for (number, group) in binning.dense_groups.iter().enumerate() {
        for (at, column) in group.columns.clone().zip(&binning.columns[group.columns.clone()]) {
            if search.allows(column) {
                scan.column(
                    simd,
                    at,
                    column,
                    leaf.column(number, column),
                    constraints.direction(column),
                );
                offers.extend(scan.take_best().map(|split| Offer { family, side, split }));
            }
        }
    }
    offers.extract_if(found.., |offer| offer.split.score < scan.floor).for_each(drop);
}
