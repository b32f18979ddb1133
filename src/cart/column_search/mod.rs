//! The best split of one node by one column, or a random one.
//!
//! [`ColumnSearch::evaluate`] finds only how good the split is. Where it lies is worked out later,
//! by [`ColumnSearch::split`], for the winning column alone.

mod random;
mod sparse;

use fearless_simd::prelude::*;
use fearless_simd::u32x8;

use self::sparse::{SparseKeys, Stored};
use super::grown::ColumnSet;
use crate::data::{KeyRange, Keys, NodeRows, Ranked, SparseRows};
use crate::error::Result;
use crate::lanes::{LANES, PADDING, out_of_line, vectors};
use crate::memory::provide;
use crate::random::Random;
use crate::split::monotone::Bounds;
use crate::split::{
    AnyCriterion, BARRED, Buckets, CategoryPenalty, Criterion, LevelSides, MOST_TRUSTED_LEVELS,
    Screen, Statistics, SubsetGain, SubsetSearch, Sweep,
};

pub type NodeStatistics = Statistics<AnyCriterion>;

/// A node as each column's search sees it.
#[derive(Clone, Copy)]
pub struct NodeView<'a> {
    pub data: &'a Ranked<'a>,
    pub rows: &'a NodeRows,
    pub stats: &'a NodeStatistics,
    /// If the table is sparse, and the criterion can make use of that.
    pub sparse: Option<&'a SparseRows>,
    /// If given, each column's split is random, and not its best.
    pub seed: Option<u64>,
    /// Each column's monotone direction, and the bounds on the node's value.
    pub monotone: &'a [i8],
    pub bounds: Bounds,
}

pub struct ColumnSplit<'k> {
    pub column: usize,
    /// A key for each of the node's rows. Those above `cut` go right.
    pub keys: &'k [u32],
    pub cut: u32,
    pub kind: SplitKind,
    /// Whether missing values go right, if the node has any.
    pub missing_right: Option<bool>,
    pub gain: f64,
}

pub enum SplitKind {
    /// A threshold between the values on either side of the cut.
    Between,
    Threshold(f64),
    Levels(LevelSides),
}

/// What [`ColumnSearch::evaluate`] left in the keys and the sweep.
enum Found {
    /// Scored cuts of keys from `low` up.
    Cuts { low: u32, missing_right: Option<bool> },
    /// A cut that was found elsewhere, in a column with no missing values.
    Adopted { cut: u32 },
    /// Missing values were tried on the right and then on the left, and this `cut` of the first
    /// sweep is better. The keys are still those of the second, with missing values at `low`.
    MissingRight { low: u32, cut: u32 },
    /// A random threshold. Each key is its row's side.
    Threshold { threshold: f64, missing_right: Option<bool> },
    /// A subset of levels, and its category penalty.
    Subset { penalty: f64 },
}

impl Default for Found {
    fn default() -> Self {
        Self::Cuts { low: 0, missing_right: None }
    }
}

#[derive(Default)]
pub struct ColumnSearch {
    column: usize,
    gain: f64,
    found: Found,
    keys: Vec<u32>,
    values: Vec<f64>,
    sweep: Sweep,
    subsets: SubsetSearch,
    reduced: Reduced,
    /// The reduced node. The search's keys are then its own.
    shrunk: Option<Box<NodeStatistics>>,
    /// The keys of the whole node, if it was reduced.
    all_keys: Vec<u32>,
    stored: Stored,
    screen: Screen,
}

/// Whether a smaller node with the same best cut was searched.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Reduced {
    #[default]
    No,
    /// So many rows that a sparse column stores, followed by rows with the key of zero.
    Stored(usize),
    Screened,
}

impl ColumnSearch {
    /// The *merit* of the column's split: its gain, less any category penalty. [`BARRED`] if it has
    /// no split, or if it is clear early on that it cannot beat `floor`. A column that turns
    /// out to be `constant` is added to those.
    #[inline(always)]
    pub fn evaluate<S: Simd>(
        &mut self,
        simd: S,
        node: &NodeView,
        column: usize,
        floor: f64,
        constant: &mut ColumnSet,
    ) -> Result<f64> {
        let NodeView { data, rows, stats, sparse, seed, monotone, bounds } = *node;
        if sparse.is_some_and(|sparse| sparse.is_all_zeros(column)) {
            return Ok(BARRED);
        }
        let key_column = &data.columns[column];
        self.sweep.constraint = match monotone.get(column) {
            None | Some(0) => None,
            Some(&sign) => {
                stats.criterion.value_scale().map(|scale| scale.constraint(bounds, sign))
            }
        };
        (self.column, self.reduced) = (column, Reduced::No);
        if let (Some(sparse), Keys::Sparse { rows, keys, zero }) = (sparse, &key_column.keys) {
            return self.evaluate_sparse(
                simd,
                node,
                sparse,
                SparseKeys { rows, keys, zero: *zero },
            );
        }
        provide(&mut self.keys, rows.len() + PADDING)?;
        if let Some(seed) = seed.filter(|_| !key_column.categorical) {
            provide(&mut self.values, rows.len() + PADDING)?;
            let rows = rows.heads().as_flattened().iter().map(|&head| head as u32 as usize);
            data.table.gather(column, rows, &mut self.values);
            return self.random_threshold(simd, data, stats, seed);
        }
        let range @ KeyRange { low, high } = data.gather(simd, column, rows, &mut self.keys);
        if low == high {
            constant.insert(column);
            return Ok(BARRED);
        }
        if key_column.categorical {
            return out_of_line!(simd, self.subset(simd, node, high, floor));
        }
        let missing = (high == key_column.missing).then_some(high);
        let known = KeyRange { low, high: self.highest_known(simd, stats, range, missing) };
        if let Some(buckets) = Buckets::new(rows.len(), known, missing)
            && stats.criterion.has_two_classes(&stats.sums)
            && self.sweep.constraint.is_none()
        {
            return out_of_line!(simd, self.evaluate_screened(simd, stats, buckets, floor));
        }
        if missing.is_some() {
            return self.cut_with_missing(simd, stats, known);
        }
        self.found = Found::Cuts { low, missing_right: None };
        self.gain = stats.best_gain_in_line(simd, &self.keys, range, &mut self.sweep)?;
        Ok(self.gain)
    }

    /// Takes a `cut` and its `gain` as if [`Self::evaluate`] had found them.
    #[inline(always)]
    pub fn adopt<S: Simd>(
        &mut self,
        simd: S,
        node: &NodeView,
        column: usize,
        cut: u32,
        gain: f64,
    ) -> Result<()> {
        provide(&mut self.keys, node.rows.len() + PADDING)?;
        node.data.gather(simd, column, node.rows, &mut self.keys);
        (self.column, self.gain) = (column, gain);
        (self.found, self.reduced) = (Found::Adopted { cut }, Reduced::No);
        Ok(())
    }

    /// The highest of the gathered keys that is not `missing`.
    #[inline(always)]
    fn highest_known<S: Simd>(
        &self,
        simd: S,
        stats: &NodeStatistics,
        range: KeyRange,
        missing: Option<u32>,
    ) -> u32 {
        match missing {
            Some(_) => {
                range.second_highest(simd, &self.keys[..stats.sums.len.next_multiple_of(LANES)])
            }
            None => range.high,
        }
    }

    /// Searches only those cuts of the gathered keys that pass the [`Screen`].
    #[inline(always)]
    fn evaluate_screened<S: Simd>(
        &mut self,
        simd: S,
        whole: &NodeStatistics,
        buckets: Buckets,
        floor: f64,
    ) -> Result<f64> {
        let (mut stats, mut gain) = (self.shrunk.take().unwrap_or_default(), BARRED);
        if self.screen.shrink(
            simd,
            whole,
            &self.keys,
            buckets,
            floor,
            &mut self.sweep,
            &mut stats,
        )? {
            std::mem::swap(&mut self.keys, &mut self.all_keys);
            std::mem::swap(&mut self.keys, &mut self.screen.keys);
            self.reduced = Reduced::Screened;
            gain = self.cut(simd, &stats, buckets.range, buckets.missing.is_some())?;
        }
        self.shrunk = Some(stats);
        Ok(gain)
    }

    /// Whether the split that was evaluated last gains no more than its category penalty.
    #[inline(always)]
    pub fn could_be_chance(&self, stats: &NodeStatistics) -> bool {
        let Found::Subset { penalty } = self.found else { return false };
        penalty > 0.0 && self.gain - penalty <= stats.sums.risk.tolerance
    }

    /// The split that was evaluated last.
    #[inline(always)]
    pub fn split<S: Simd>(&mut self, simd: S, node: &NodeView) -> Result<ColumnSplit<'_>> {
        let NodeView { data, rows, stats, .. } = *node;
        let (column, gain) = (self.column, self.gain);
        let stats = self.shrunk.as_deref().filter(|_| self.reduced != Reduced::No).unwrap_or(stats);
        let missing = data.columns[column].missing;
        let keys = &mut self.keys[..stats.sums.len.next_multiple_of(LANES)];
        let (cut, kind, missing_right) = match self.found {
            Found::Cuts { low, missing_right } => (
                self.sweep.best_cut(simd, &stats.sums, keys, low, gain),
                SplitKind::Between,
                missing_right,
            ),
            Found::Adopted { cut } => (cut, SplitKind::Between, None),
            Found::MissingRight { low, cut } => {
                replace_and_shift(simd, keys, low, missing, -1);
                (cut, SplitKind::Between, Some(true))
            }
            Found::Threshold { threshold, missing_right } => {
                (0, SplitKind::Threshold(threshold), missing_right)
            }
            Found::Subset { .. } => {
                let sides = self.subsets.sides(&mut keys[..rows.len()])?;
                let missing_right = if sides.left.contains(&missing) {
                    Some(false)
                } else {
                    sides.right.contains(&missing).then_some(true)
                };
                (0, SplitKind::Levels(sides), missing_right)
            }
        };
        let split = ColumnSplit { column, keys: &self.keys, cut, kind, missing_right, gain };
        // The partition needs a key for every row.
        let padded = rows.len().next_multiple_of(LANES);
        match self.reduced {
            Reduced::No => return Ok(split),
            Reduced::Stored(count) => {
                provide(&mut self.all_keys, rows.len() + PADDING)?;
                let (all, places) = (&mut self.all_keys[..padded], &self.stored.places[..count]);
                all.fill(self.keys[count]);
                places.iter().zip(&self.keys).for_each(|(&at, &key)| all[at as usize] = key);
                let first = all[0];
                all[rows.len()..].fill(first);
            }
            Reduced::Screened => {
                if let Found::Cuts { low, missing_right: Some(false) } = self.found {
                    replace_and_shift(simd, &mut self.all_keys[..padded], missing, low, 1);
                }
            }
        }
        Ok(ColumnSplit { keys: &self.all_keys, ..split })
    }

    /// The best gain of any cut of the keys, of which those that are not missing lie in `known`.
    #[inline(always)]
    fn cut<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStatistics,
        known: KeyRange,
        has_missing: bool,
    ) -> Result<f64> {
        if has_missing {
            return self.cut_with_missing(simd, stats, known);
        }
        self.found = Found::Cuts { low: known.low, missing_right: None };
        self.sweep(simd, stats, known)
    }

    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, stats: &NodeStatistics, range: KeyRange) -> Result<f64> {
        self.gain = stats.best_gain(simd, &self.keys, range, &mut self.sweep)?;
        Ok(self.gain)
    }

    /// Sweeps twice: with missing values above all others, so that they go right, and then below.
    #[inline(always)]
    fn cut_with_missing<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStatistics,
        known: KeyRange,
    ) -> Result<f64> {
        out_of_line!(simd, {
            let (low, top) = (known.low, known.high + 1);
            let (range, padded) =
                (KeyRange { low, high: top }, stats.sums.len.next_multiple_of(LANES));
            for keys in vectors(&mut self.keys, padded) {
                *keys = *u32x8::load_array(simd, *keys).min(top);
            }
            let right = self.sweep(simd, stats, range)?;
            let cut = self.sweep.best_cut(simd, &stats.sums, &self.keys, low, right);
            replace_and_shift(simd, &mut self.keys[..padded], top, low, 1);
            let left = stats.best_gain_rotated(simd, &self.keys, range, &mut self.sweep)?;
            (self.found, self.gain) = if left <= right + stats.sums.risk.tolerance {
                (Found::MissingRight { low, cut }, right)
            } else if self.sweep.best_cut(simd, &stats.sums, &self.keys, low, left) > low {
                (Found::Cuts { low, missing_right: Some(false) }, left)
            } else {
                // The cut only separates missing values from the rest. A monotone constraint barred
                // that in the first sweep, but it is stored the same way.
                (Found::MissingRight { low, cut: top - 1 }, left)
            };
            Ok(self.gain)
        })
    }

    #[inline(always)]
    fn subset<S: Simd>(&mut self, simd: S, node: &NodeView, high: u32, floor: f64) -> Result<f64> {
        let NodeView { data, rows, stats, seed, .. } = *node;
        let levels = self.subsets.load(&mut self.keys[..rows.len()], high)?;
        let trusted = seed.is_some() || data.columns[self.column].missing <= MOST_TRUSTED_LEVELS;
        // A level that is unrelated to the target still gains risk / (n - 1), on average.
        let risk = stats.sums.risk;
        let gain_per_level = if trusted { 0.0 } else { risk.total / (rows.len() - 1) as f64 };
        let penalty = CategoryPenalty { levels, gain_per_level };
        if risk.total - penalty.of_any_subset() + risk.tolerance <= floor {
            return Ok(BARRED);
        }
        let random = seed.map(|seed| Random::new(seed, self.column as u64));
        let SubsetGain { gain, penalty } =
            self.subsets.choose(simd, stats, &self.keys, random, penalty, &mut self.sweep)?;
        (self.gain, self.found) = (gain, Found::Subset { penalty });
        Ok(gain - penalty)
    }
}

/// In whole vectors of `keys`, turns the key `from` into `to`, and adds `step` to the others.
#[inline(always)]
fn replace_and_shift<S: Simd>(simd: S, keys: &mut [u32], from: u32, to: u32, step: i32) {
    for out in keys.as_chunks_mut().0 {
        let keys = u32x8::load_array(simd, *out);
        *out = *keys.simd_eq(from).select(u32x8::splat(simd, to), keys + step as u32);
    }
}
