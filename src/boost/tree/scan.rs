//! The best split in one column's histogram (Chen and Guestrin 2016).
//!
//! A leaf with gradient `G` and hessian `H` takes the step `v = -G / (H + l2)`, and its *score* is
//! `G² / (H + l2)`. Under a monotone constraint the step is held within bounds, and the score is
//! `-v (2 G + v (H + l2))`. A split's gain is its children's scores less the leaf's own. Everything
//! here is in the tree's quantised units.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};

use super::grown::LeafSums;
use super::limits::Limits;
use super::params::ColumnMask;
use super::screen::promising_cuts;
use crate::boost::bins::Column;
use crate::boost::shard::{BinTest, Cell, ColumnSums, Split};
use crate::lanes::{LANES, out_of_line, to_floats};
use crate::random::Random;
use crate::split::monotone::UNBOUNDED;
use crate::split::{BARRED, CategoryPenalty, MOST_TRUSTED_LEVELS};

/// Scores within this share of each other are tied, and the first wins.
const TIE: f64 = 1e-11;
/// A score that is this share under another is not linked to it by any chain of ties.
pub const CLEAR_MARGIN: f64 = 1e-6;
/// The parts of a column whose best scores are kept apart.
const CHUNKS: usize = 4;
/// Rare categories are smoothed: in a column of many levels, one with fewer rows of the minority
/// class than this (seen or expected) is sorted by its leaf's G / H, not by its own. Otherwise each
/// row of a rare class would pick out its level.
const MIN_EVENTS: f64 = 2.5;
/// With fewer levels, splitting by frequency finds nothing that subsets do not.
const MIN_LEVELS_BY_FREQUENCY: usize = 5;

#[derive(Clone)]
pub struct SplitCandidate {
    pub column: usize,
    pub test: BinTest,
    /// Whether missing values go right, if the leaf has any.
    pub missing_right: Option<bool>,
    pub left: Cell,
    /// The children's scores, less any category penalty.
    pub score: f64,
}

impl SplitCandidate {
    pub fn into_split(self, leaf: usize) -> Split {
        Split {
            leaf,
            column: self.column,
            test: self.test,
            missing_right: self.missing_right.unwrap_or(true),
        }
    }

    /// A split whose two `sides` have these bins.
    fn of_levels(
        column: usize,
        sides: [Vec<u32>; 2],
        missing: usize,
        left: Cell,
        score: f64,
    ) -> Self {
        let missing_right =
            sides.iter().position(|side| side.contains(&(missing as u32))).map(|side| side == 1);
        // Until it is known which child is heavier, missing values are taken to go right.
        let [first, second] = sides;
        let test = if missing_right == Some(false) {
            BinTest::Subset { listed: second, rest: first }
        } else {
            BinTest::Subset { listed: first, rest: second }
        };
        Self { column, test, missing_right, left, score }
    }
}

fn above_ties(score: f64) -> f64 {
    score + TIE * score.abs()
}

/// One bin of a column's cumulative cells.
#[inline(always)]
fn bin_sums(cells: &[Cell], bin: usize) -> Cell {
    cells[bin] - if bin > 0 { cells[bin - 1] } else { Cell::default() }
}

/// One leaf's search, over some of the columns.
#[derive(Clone)]
pub struct Scan<'a> {
    pub limits: &'a Limits,
    pub total: Cell,
    /// The least and greatest step.
    pub bounds: [f64; 2],
    pub seed: u64,
    pub best: Option<SplitCandidate>,
    /// No split can win with this score: the leaf's own, or one clearly under another column's.
    pub floor: f64,
}

/// A split that may be the best for one `side` of a `family` in a batch.
pub struct Offer {
    pub family: usize,
    pub side: usize,
    pub split: SplitCandidate,
}

/// A leaf that may be split: the start of its scan, and which columns it may test, unless all.
pub struct LeafSearch<'a> {
    pub scan: Scan<'a>,
    pub allowed: Option<ColumnMask>,
}

impl LeafSearch<'_> {
    #[inline]
    pub fn allows(&self, column: &Column) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed[column.rank])
    }
}

impl<'a> Scan<'a> {
    pub fn new(limits: &'a Limits, LeafSums { total, bounds }: LeafSums, seed: u64) -> Self {
        let scan = Self { limits, total, bounds, seed, best: None, floor: 0.0 };
        Self { floor: above_ties(scan.unsplit_score()), ..scan }
    }

    pub fn unsplit_score(&self) -> f64 {
        let ([gradient, hessian], step) =
            (self.limits.quantizer.sums(self.total), self.limits.step(self.total, self.bounds));
        -step * (2.0 * gradient + step * (hessian + self.limits.l2))
    }

    /// The score that a split must exceed to become the best.
    pub fn score_to_beat(&self) -> f64 {
        self.best.as_ref().map_or(self.floor, |best| above_ties(best.score))
    }

    /// Hands over the best split so far. Later ones are still found if they could tie with it.
    pub fn take_best(&mut self) -> Option<SplitCandidate> {
        let best = self.best.take()?;
        self.floor = self.floor.max(best.score - CLEAR_MARGIN * best.score.abs());
        Some(best)
    }

    pub fn offer(&mut self, candidate: SplitCandidate) {
        if candidate.score > self.score_to_beat() {
            self.best = Some(candidate);
        }
    }

    /// Considers the column `at` this index, given its sums and its monotone `direction`.
    #[inline(always)]
    pub fn column<S: Simd>(
        &mut self,
        simd: S,
        at: usize,
        column: &Column,
        ColumnSums { cells, bins }: ColumnSums,
        direction: i8,
    ) {
        let search = self.limits.search;
        if !column.is_numeric() {
            return out_of_line!(simd, self.levels(simd, at, cells));
        }
        let cuts = &cells[..cells.len() - 1];
        let (mut tried, quantizer) = (0..cuts.len(), &self.limits.quantizer);
        let (bin_of, mut drawn) = (|cell: usize| bins.map_or(cell, |bins| bins[cell].into()), None);
        if search.random_thresholds {
            // It is drawn from the cuts that leave rows on both sides, including the one that sets
            // the missing values apart.
            let known = quantizer.count(cuts[cuts.len() - 1]);
            let [low, high] = [1, known]
                .map(|rows| bin_of(cuts.partition_point(|&cut| quantizer.count(cut) < rows)));
            let choices =
                high.saturating_sub(low) + usize::from(known < quantizer.count(self.total));
            let bin = (low + Random::new(self.seed, 3 + column.position as u64).below(choices))
                .min(column.cells.len() - 2);
            let cut =
                bins.map_or(bin, |bins| bins.partition_point(|&own| usize::from(own) <= bin) - 1);
            (tried, drawn) = (cut..cut + 1, Some(bin));
        }
        let missing = self.total - cuts[cuts.len() - 1];
        let any_missing = self.limits.quantizer.count(missing) > 0;
        // Missing values are tried on the right and on the left. The last cut splits them from the
        // rest, which no monotone constraint forbids.
        let last = cuts.len() - 1..cuts.len();
        let ways = [
            (&tried, drawn, true, direction),
            (&tried, drawn, false, direction),
            (&last, None, true, 0),
        ];
        let count = if any_missing { 2 + usize::from(direction != 0) } else { 1 };
        for &(tried, drawn, right, direction) in &ways[..count] {
            let extra = if right { Cell::default() } else { missing };
            let promising = promising_cuts(simd, self, &cuts[tried.clone()], extra);
            let tried = tried.start + promising.start..tried.start + promising.end;
            if tried.is_empty() {
                continue;
            }
            let found =
                self.best_cut(simd, &cuts[tried.clone()], extra, direction, self.score_to_beat());
            if let Some((cut, score)) = found.map(|(cut, score)| (tried.start + cut, score)) {
                let bin = drawn.unwrap_or_else(|| bin_of(cut));
                let (test, missing_right) =
                    (BinTest::Threshold(bin as u32), any_missing.then_some(right));
                let left = cuts[cut] + extra;
                self.best = Some(SplitCandidate { column: at, test, missing_right, left, score });
            }
        }
    }

    #[inline(always)]
    fn levels<S: Simd>(&mut self, simd: S, column: usize, cells: &[Cell]) {
        let search = self.limits.search;
        if search.by_frequency && cells.len() > MIN_LEVELS_BY_FREQUENCY {
            self.by_frequency(simd, column, cells);
        }
        if cells.len() > search.max_one_hot_levels + 1 {
            self.subset(simd, column, cells)
        } else {
            self.one_hot(simd, column, cells)
        }
    }

    /// Splits common levels from rare ones. The bins are in descending order of frequency, with
    /// missing values and unseen levels last.
    #[inline(always)]
    fn by_frequency<S: Simd>(&mut self, simd: S, column: usize, cells: &[Cell]) {
        if let Some((cut, score)) =
            self.best_cut(simd, cells, Cell::default(), 0, self.score_to_beat())
        {
            let sides = [(0..=cut as u32).collect(), vec![cells.len() as u32 - 1]];
            self.best =
                Some(SplitCandidate::of_levels(column, sides, cells.len() - 1, cells[cut], score));
        }
    }

    #[inline(always)]
    fn one_hot<S: Simd>(&mut self, simd: S, column: usize, cells: &[Cell]) {
        let (each, missing) =
            (Vec::from_iter((0..cells.len()).map(|bin| bin_sums(cells, bin))), cells.len() - 1);
        if let Some((bin, score)) =
            self.best_cut(simd, &each, Cell::default(), 0, self.score_to_beat())
        {
            let rest =
                if bin == missing { 0..missing as u32 } else { missing as u32..missing as u32 + 1 };
            let sides = [vec![bin as u32], rest.collect()];
            self.best = Some(SplitCandidate::of_levels(column, sides, missing, each[bin], score));
        }
    }

    /// The best subset is a cut of the levels sorted by G / H (Fisher 1958).
    #[inline(always)]
    fn subset<S: Simd>(&mut self, simd: S, column: usize, cells: &[Cell]) {
        let quantizer = &self.limits.quantizer;
        let sums_of = |bin: usize| bin_sums(cells, bin);
        let present = (0..cells.len()).filter(|&bin| quantizer.count(sums_of(bin)) > 0);
        let trusted = cells.len() - 1 <= MOST_TRUSTED_LEVELS as usize;
        let least = if trusted { 0.0 } else { MIN_EVENTS * self.limits.gradient_per_event };
        let per_hessian = quantizer.gradient_scale / quantizer.hessian_scale;
        let (smoothing, [gradient, hessian]) =
            (self.limits.level_smoothing, quantizer.sums(self.total));
        let mean = gradient / hessian.max(1.0);
        let mut order = Vec::with_capacity(cells.len());
        order.extend(present.map(|bin| {
            let [gradient, hessian] = quantizer.sums(sums_of(bin));
            let rare = gradient.abs() + hessian * per_hessian < least;
            let [gradient, hessian] =
                if rare { quantizer.sums(self.total) } else { [gradient, hessian] };
            // The low bits of the ratio make room for the bin, so that one integer sorts both.
            crate::data::ordered((gradient + mean * smoothing) / (hessian + smoothing).max(1.0))
                & !0xFFFF
                | bin as u64
        }));
        if order.len() < 2 {
            return;
        }
        order.sort_unstable();
        let bin = |key: &u64| u32::from(*key as u16);
        let mut sum = Cell::default();
        let cuts: Vec<_> = order
            .iter()
            .map(|key| {
                sum = sum + sums_of(bin(key) as usize);
                sum
            })
            .collect();
        let penalised = !trusted && !self.limits.search.no_category_penalty;
        let gain_per_level = if penalised { self.limits.chance_gain } else { 0.0 };
        let penalty = CategoryPenalty { levels: order.len(), gain_per_level };
        let chance = penalty.of_any_subset();
        let mut found = self
            .best_cut(simd, &cuts, Cell::default(), 0, self.score_to_beat() + chance)
            .map(|(cut, score)| (cut, score - chance));
        // Small subsets, at either end of the order, pay a lower penalty.
        let strict = Limits {
            min_hessian: self.limits.min_hessian.max(self.limits.min_small_subset_hessian),
            ..*self.limits
        };
        let few = Scan { limits: &strict, best: None, ..*self };
        let last = cuts.len() - 1;
        for size in (0..).map(|power| 1 << power).take_while(|&size| size < last) {
            let Some(charge) = penalty.of_small_subset(size, 2.0) else { break };
            for start in [0, last - size] {
                let score_to_beat =
                    found.map_or_else(|| self.score_to_beat(), |found| found.1) + charge;
                let better = few.best_cut(
                    simd,
                    &cuts[start..start + size],
                    Cell::default(),
                    0,
                    score_to_beat,
                );
                found = better.map(|(cut, score)| (start + cut, score - charge)).or(found);
            }
        }
        let Some((cut, score)) = found else { return };
        let (left, right) = order.split_at(cut + 1);
        let sides = [left, right].map(|keys| keys.iter().map(bin).collect());
        self.best =
            Some(SplitCandidate::of_levels(column, sides, cells.len() - 1, cuts[cut], score));
    }

    /// The best cut (the first, if several tie) and its score, if that is above `score_to_beat`.
    /// Each cut's left side is its cell plus `extra`.
    #[inline(always)]
    fn best_cut<S: Simd>(
        &self,
        simd: S,
        cuts: &[Cell],
        extra: Cell,
        direction: i8,
        score_to_beat: f64,
    ) -> Option<(usize, f64)> {
        let (whole, rest) = cuts.as_chunks::<LANES>();
        // The last vector overlaps the one before, or repeats a cut.
        let repeated;
        let (last, last_at) = match cuts.last_chunk::<LANES>() {
            Some(last) => (last, cuts.len() - LANES),
            None => {
                repeated = std::array::from_fn(|at| rest[at.min(rest.len() - 1)]);
                (&repeated, 0)
            }
        };
        // Without constraints, scores have a cheaper formula, which gets a loop of its own.
        let is_free = direction == 0 && self.bounds == UNBOUNDED;
        let (mut best, mut chunks) = (f64x8::splat(simd, BARRED), [[BARRED; LANES]; CHUNKS]);
        // Each chunk's best is noted, so that only one need be scored again to find the cut.
        let size = (whole.len() + 1).div_ceil(CHUNKS);
        for (own, chunk) in whole.chunks(size).zip(&mut chunks) {
            let mut most = f64x8::splat(simd, BARRED);
            if is_free {
                for cuts in own {
                    most = most.max(self.scores(simd, cuts, extra, 0, true));
                }
            } else {
                for cuts in own {
                    most = most.max(self.scores(simd, cuts, extra, direction, false));
                }
            }
            (*chunk, best) = (*most, best.max(most));
        }
        if !rest.is_empty() {
            best = best.max(self.scores(simd, last, extra, direction, is_free));
        }
        let best = best.reduce_max();
        if best <= score_to_beat {
            return None;
        }
        let tied = best - TIE * best.abs();
        let has_it =
            |chunk: &[f64; LANES]| f64x8::load_array(simd, *chunk).simd_ge(tied).to_bitmask() != 0;
        let first = chunks.iter().position(has_it).map_or(whole.len(), |chunk| chunk * size);
        for (cuts, vector) in whole[first..].iter().chain([last]).zip(first..) {
            let hits =
                self.scores(simd, cuts, extra, direction, is_free).simd_ge(tied).to_bitmask();
            if hits != 0 {
                return Some((
                    (vector * LANES).min(last_at) + hits.trailing_zeros() as usize,
                    best,
                ));
            }
        }
        None
    }

    #[inline(always)]
    fn scores<S: Simd>(
        &self,
        simd: S,
        cuts: &[Cell; LANES],
        extra: Cell,
        direction: i8,
        is_free: bool,
    ) -> f64x8<S> {
        let Limits { quantizer, l2, min_rows, min_hessian, .. } = *self.limits;
        let (gradients, packed) = Cell::deinterleave(simd, cuts);
        let (gradients, packed) = (gradients + extra.0[0], packed + extra.0[1]);
        let ([gradient, hessian], rows) =
            (quantizer.sums(self.total), packed & ((1 << quantizer.count_bits) - 1));
        let (left_g, left_h) = (
            to_floats(gradients),
            to_floats((packed.bitcast::<u64x8<S>>() >> quantizer.count_bits).bitcast()),
        );
        let (right_g, right_h) = (gradient - left_g, hessian - left_h);
        let mut allowed = rows.simd_gt(min_rows - 1)
            & rows.simd_lt(quantizer.count(self.total) - min_rows + 1)
            & left_h.min(right_h).simd_ge(min_hessian);
        let (left_h, right_h) = (left_h + l2, right_h + l2);
        let [low, high] = self.bounds;
        let scores = if is_free {
            (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h)
        } else {
            let left = (-left_g / left_h).max(low).min(high);
            let right = (-right_g / right_h).max(low).min(high);
            allowed &= ((right - left) * f64::from(direction)).simd_ge(0.0);
            -(left * (left_g * 2.0 + left * left_h) + right * (right_g * 2.0 + right * right_h))
        };
        allowed.select(scores, f64x8::splat(simd, BARRED))
    }
}
