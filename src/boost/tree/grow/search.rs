//! The best split of each new leaf in a batch, from the offers of the dense and the sparse columns.

use super::Growth;
use crate::boost::shard::{Histogram, HistogramPart, Shards, SmallLeaf, SmallSearches, Source};
use crate::boost::tree::dense_search::DenseSearch;
use crate::boost::tree::params::TreeParams;
use crate::boost::tree::scan::{LeafSearch, Offer, Scan};
use crate::boost::tree::sparse_search::Family;
use crate::error::Result;
use crate::lanes::dispatch;

/// With about this many rows for each bin, the two ways to search a leaf's children cost the same.
const SMALL_ROWS_PER_BIN: f64 = 0.45;
/// Drawing fewer of the columns saves no more, since every row's bins are still copied.
const LEAST_DRAWN_SHARE: f64 = 0.25;

/// The children of a leaf with at most this many rows are searched from their rows. That skips the
/// columns that are not drawn, so it pays sooner if few are.
pub fn small_rows(shards: &Shards, params: &TreeParams) -> i64 {
    let binning = shards.setting.binning;
    let cells_per_column = (binning.cells / binning.dense_columns()).min(256);
    let rows =
        SMALL_ROWS_PER_BIN * cells_per_column as f64 / params.max_features.max(LEAST_DRAWN_SHARE);
    if shards.is_remote() { 0 } else { rows as i64 }
}

impl Growth<'_, '_> {
    /// Finds the best split of the root, or of each child in some families. The larger children
    /// inherit the histograms of their `parents`. The last families may have none, being small.
    pub(super) fn search(
        &mut self,
        families: &[Family],
        source: Source,
        mut parents: Vec<Histogram>,
    ) -> Result<()> {
        let (limits, params, binning) = (self.limits, self.params, self.shards.setting.binning);
        let searches = Vec::from_iter(families.iter().map(|family| {
            [0, 1].map(|side| {
                let node = &self.nodes[family.members().nth(side)?.node];
                self.may_split(node).then(|| LeafSearch {
                    scan: Scan::new(limits, node.sums, node.seed),
                    allowed: params.allowed_columns(&node.path, node.seed, &binning.positions),
                })
            })
        }));
        let constraints = &params.constraints;
        let dense = DenseSearch { searches: &searches, binning, constraints };
        let search_part = |part: HistogramPart, offers: &mut Vec<Offer>| dispatch!(simd => dense.histogram(simd, part, offers));
        let small = families.iter().enumerate().skip(source.leaves());
        let small = small.flat_map(|(at, family)| family.members().zip([(at, 0), (at, 1)]));
        let small = small.filter(|&(_, (at, side))| searches[at][side].is_some());
        let (leaves, places): (Vec<_>, Vec<_>) =
            small.map(|(id, place)| (id.shard_leaf, place)).unzip();
        let search = |at: usize, rows: &mut SmallLeaf, offers: &mut Vec<Offer>| dispatch!(simd => dense.small_leaf(simd, places[at], rows, offers));
        let small = SmallSearches { leaves: &leaves, search: &search };
        let (summed, mut offers) =
            self.shards.search_histograms(source, &mut parents, &search_part, small)?;
        offers.extend(self.sparse.search(
            self.shards,
            families,
            &searches,
            self.gradients,
            constraints,
        )?);

        offers.sort_unstable_by_key(|offer| {
            (offer.family, offer.side, binning.columns[offer.split.column].precedence())
        });
        let (mut offers, mut parents) = (offers.into_iter().peekable(), parents.into_iter());
        let mut summed = summed.0.into_iter();
        for (at, searches) in searches.into_iter().enumerate() {
            let each = families[at].members().zip(searches).zip([summed.next(), parents.next()]);
            for (side, ((id, search), histogram)) in each.enumerate() {
                let Some(LeafSearch { mut scan, .. }) = search else { continue };
                while let Some(offer) = offers.next_if(|own| (own.family, own.side) == (at, side)) {
                    scan.offer(offer.split);
                }
                if let Some(best) = scan.best.take() {
                    let (gain, node) =
                        (best.score - scan.unsplit_score(), &mut self.nodes[id.node]);
                    let is_large = limits.quantizer.count(node.sums.total) > self.small_rows;
                    (node.best, node.histogram) =
                        (Some((best, gain)), histogram.filter(|_| is_large));
                }
            }
        }
        Ok(())
    }
}
