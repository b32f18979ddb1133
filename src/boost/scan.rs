//! The best split in a histogram (Chen and Guestrin 2016).
//!
//! A leaf with gradient `G` and hessian `H` takes the step `v = -G / (H + l2)`, and *scores*
//! `G^2 / (H + l2)`. Under a monotone constraint the step is held within bounds, and scores
//! `-v (2 G + v (H + l2))`. Everything here is in the integers of the tree's grid.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8};
use serde::Deserialize;

use super::binning::{Column, Scale};
use super::histogram::{Cell, Grid};
use super::lists::{Rule, Split};
use crate::lanes::{LANES, ln, out_of_line, to_floats};
use crate::random::Random;
use crate::split::{BARRED, MOST_TRUSTED_LEVELS};

/// Scores within this share of each other are tied, and the first wins.
const TIE: f64 = 1e-11;
/// One of many levels needs this many events, expected or seen, to be ordered by its own step.
/// Otherwise a rare class's few rows would each pick out their level.
const LEAST_EVENTS: f64 = 2.5;
/// With fewer levels, their counts tell nothing that their subsets do not.
const LEAST_COUNTED_LEVELS: usize = 5;

/// How a column's cut or subset is found, if not as the best of all.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// Each numeric column offers one cut, at random.
    pub random_thresholds: bool,
    /// A column of up to this many levels parts one level from the rest.
    pub singly: usize,
    /// Common levels may also be parted from rare ones.
    pub by_count: bool,
    /// Added to a level's hessian when the levels are put in order, which draws it to the leaf's
    /// mean.
    pub level_l2: f64,
    /// Subsets of many levels are not charged for what chance would gain.
    pub trusts_levels: bool,
    /// A round grows one tree, on a random mix of the classes' gradients, and every class takes a
    /// step in its leaves (Iosipoi and Vakhrushev 2022). The model holds a copy for each class.
    pub vector_leaves: bool,
}

/// What every split of one tree must keep to.
#[derive(Clone, Copy)]
pub struct Limits {
    pub grid: Grid,
    pub l2: f64,
    pub min_rows: i64,
    pub min_hessian: f64,
    pub search: Search,
    /// [`Search::level_l2`], on the grid.
    pub level_brake: f64,
    /// The hessian that a few levels need to be judged on their own.
    pub min_small_subset: f64,
    /// What a count of 1 adds to a gradient, or 0 if the target is not a count.
    pub event: f64,
    /// The mean gain from setting one level apart, if levels are unrelated to the gradient.
    pub chance_gain: f64,
}

#[derive(Clone)]
pub struct Candidate {
    pub column: usize,
    pub rule: Rule,
    /// Whether missing values go right, if the leaf has any.
    pub missing_right: Option<bool>,
    pub left: Cell,
    /// The children's scores, less what chance would add.
    pub merit: f64,
}

impl Candidate {
    pub fn split(self, leaf: usize) -> Split {
        Split {
            leaf,
            column: self.column,
            rule: self.rule,
            missing_right: self.missing_right.unwrap_or(true),
        }
    }

    fn of_levels(
        column: usize,
        sides: [Vec<u32>; 2],
        missing: usize,
        left: Cell,
        merit: f64,
    ) -> Self {
        let missing_right =
            sides.iter().position(|side| side.contains(&(missing as u32))).map(|side| side == 1);
        // Until it is known which child is heavier, missing values are taken to go right.
        let [first, second] = sides;
        let rule = if missing_right == Some(false) {
            Rule::Subset(second, first)
        } else {
            Rule::Subset(first, second)
        };
        Self { column, rule, missing_right, left, merit }
    }
}

/// One bin of a column's cumulative cells.
#[inline(always)]
fn own(cells: &[Cell], bin: usize) -> Cell {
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
    pub best: Option<Candidate>,
}

impl Limits {
    pub fn step(&self, cell: Cell, [low, high]: [f64; 2]) -> f64 {
        let [gradient, hessian] = self.grid.sums(cell);
        let step = if hessian >= self.min_hessian { -gradient / (hessian + self.l2) } else { 0.0 };
        step.clamp(low, high)
    }
}

impl Scan<'_> {
    pub fn own_score(&self) -> f64 {
        let ([gradient, hessian], step) =
            (self.limits.grid.sums(self.total), self.limits.step(self.total, self.bounds));
        -step * (2.0 * gradient + step * (hessian + self.limits.l2))
    }

    pub fn floor(&self) -> f64 {
        let score = self.best.as_ref().map_or_else(|| self.own_score(), |best| best.merit);
        score + TIE * score.abs()
    }

    pub fn offer(&mut self, candidate: Candidate) {
        if candidate.merit > self.floor() {
            self.best = Some(candidate);
        }
    }

    /// Considers a column, whose cumulative bins are `cells`. `direction` is its constraint.
    #[inline(always)]
    pub fn column<S: Simd>(
        &mut self,
        simd: S,
        (at, column): (usize, &Column),
        cells: &[Cell],
        direction: i8,
    ) {
        let search = self.limits.search;
        if let Scale::Levels { .. } = column.scale {
            return out_of_line!(simd, self.levels(simd, at, cells));
        }
        let cuts = &cells[..cells.len() - 1];
        let (mut tried, grid) = (0..cuts.len(), &self.limits.grid);
        if search.random_thresholds {
            // Among the cuts that leave each side some rows, and the one that parts off the
            // missing.
            let known = grid.count(cuts[cuts.len() - 1]);
            let [low, high] =
                [1, known].map(|rows| cuts.partition_point(|&cut| grid.count(cut) < rows));
            let choices = high.saturating_sub(low) + usize::from(known < grid.count(self.total));
            let cut = (low + Random::new(self.seed, 3 + column.position as u64).below(choices))
                .min(cuts.len() - 1);
            tried = cut..cut + 1;
        }
        let missing = self.total - cuts[cuts.len() - 1];
        let any_missing = self.limits.grid.count(missing) > 0;
        // The last cut parts the missing values from the rest, which no constraint forbids.
        let last = cuts.len() - 1..cuts.len();
        let ways = [(&tried, true, direction), (&tried, false, direction), (&last, true, 0)];
        let count = if any_missing { 2 + usize::from(direction != 0) } else { 1 };
        for &(tried, right, direction) in &ways[..count] {
            let extra = if right { Cell::default() } else { missing };
            let found = self.best_cut(simd, &cuts[tried.clone()], extra, direction, self.floor());
            if let Some((cut, merit)) = found.map(|(cut, merit)| (tried.start + cut, merit)) {
                let (rule, missing_right) = (Rule::Cut(cut as u32), any_missing.then_some(right));
                let left = cuts[cut] + extra;
                self.best = Some(Candidate { column: at, rule, missing_right, left, merit });
            }
        }
    }

    #[inline(always)]
    fn levels<S: Simd>(&mut self, simd: S, column: usize, cells: &[Cell]) {
        let search = self.limits.search;
        if search.by_count && cells.len() > LEAST_COUNTED_LEVELS {
            self.by_count(simd, column, cells);
        }
        if cells.len() > search.singly + 1 {
            self.subset(simd, column, cells)
        } else {
            self.singly(simd, column, cells)
        }
    }

    /// Bins are in order of falling count, and missing values and new levels are the rarest.
    #[inline(always)]
    fn by_count<S: Simd>(&mut self, simd: S, column: usize, cells: &[Cell]) {
        if let Some((cut, merit)) = self.best_cut(simd, cells, Cell::default(), 0, self.floor()) {
            let sides = [(0..=cut as u32).collect(), vec![cells.len() as u32 - 1]];
            self.best =
                Some(Candidate::of_levels(column, sides, cells.len() - 1, cells[cut], merit));
        }
    }

    #[inline(always)]
    fn singly<S: Simd>(&mut self, simd: S, column: usize, cells: &[Cell]) {
        let (each, missing) =
            (Vec::from_iter((0..cells.len()).map(|bin| own(cells, bin))), cells.len() - 1);
        if let Some((bin, merit)) = self.best_cut(simd, &each, Cell::default(), 0, self.floor()) {
            let rest =
                if bin == missing { 0..missing as u32 } else { missing as u32..missing as u32 + 1 };
            let sides = [vec![bin as u32], rest.collect()];
            self.best = Some(Candidate::of_levels(column, sides, missing, each[bin], merit));
        }
    }

    /// The best subset is a cut of the levels in order of their own steps (Fisher 1958).
    #[inline(always)]
    fn subset<S: Simd>(&mut self, simd: S, column: usize, cells: &[Cell]) {
        let grid = &self.limits.grid;
        let own = |bin: usize| own(cells, bin);
        let present = (0..cells.len()).filter(|&bin| grid.count(own(bin)) > 0);
        let trusted = cells.len() - 1 <= MOST_TRUSTED_LEVELS as usize;
        let least = if trusted { 0.0 } else { LEAST_EVENTS * self.limits.event };
        let per_hessian = grid.scales[0] / grid.scales[1];
        let (brake, [gradient, hessian]) = (self.limits.level_brake, grid.sums(self.total));
        let mean = gradient / hessian.max(1.0);
        let mut order = Vec::with_capacity(cells.len());
        order.extend(present.map(|bin| {
            let [gradient, hessian] = grid.sums(own(bin));
            let rare = gradient.abs() + hessian * per_hessian < least;
            let [gradient, hessian] =
                if rare { grid.sums(self.total) } else { [gradient, hessian] };
            // The low bits of the ratio make room for the bin, so that one integer sorts both.
            crate::data::ordered((gradient + mean * brake) / (hessian + brake).max(1.0)) & !0xFFFF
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
                sum = sum + own(bin(key) as usize);
                sum
            })
            .collect();
        let charged = !trusted && !self.limits.search.trusts_levels;
        let chance = if charged { (order.len() - 1) as f64 * self.limits.chance_gain } else { 0.0 };
        let mut found = self
            .best_cut(simd, &cuts, Cell::default(), 0, self.floor() + chance)
            .map(|(cut, score)| (cut, score - chance));
        // There are fewer ways to pick a few levels, so chance gains less from them: about twice
        // the logarithm of that number.
        let strict = Limits {
            min_hessian: self.limits.min_hessian.max(self.limits.min_small_subset),
            ..*self.limits
        };
        let few = Scan { limits: &strict, best: None, ..*self };
        let last = cuts.len() - 1;
        for size in (0..).map(|power| 1 << power).take_while(|&size| size < last) {
            let ways = size as f64 * (1.0 + ln(cuts.len() as f64 / size as f64));
            let charge = 2.0 * ways * self.limits.chance_gain;
            if charge >= chance {
                break;
            }
            for start in [0, last - size] {
                let floor = found.map_or_else(|| self.floor(), |found| found.1) + charge;
                let better =
                    few.best_cut(simd, &cuts[start..start + size], Cell::default(), 0, floor);
                found = better.map(|(cut, score)| (start + cut, score - charge)).or(found);
            }
        }
        let Some((cut, merit)) = found else { return };
        let (left, right) = order.split_at(cut + 1);
        let sides = [left, right].map(|keys| keys.iter().map(bin).collect());
        self.best = Some(Candidate::of_levels(column, sides, cells.len() - 1, cuts[cut], merit));
    }

    /// The first of the best cuts and its score, if that is above `floor`. Each cut's left side is
    /// its cell plus `extra`.
    #[inline(always)]
    fn best_cut<S: Simd>(
        &self,
        simd: S,
        cuts: &[Cell],
        extra: Cell,
        direction: i8,
        floor: f64,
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
        let mut best = self.scores(simd, last, extra, direction);
        for cuts in whole {
            best = best.max(self.scores(simd, cuts, extra, direction));
        }
        let best = best.reduce_max();
        if best <= floor {
            return None;
        }
        for (vector, cuts) in whole.iter().chain([last]).enumerate() {
            let hits = self
                .scores(simd, cuts, extra, direction)
                .simd_ge(best - TIE * best.abs())
                .to_bitmask();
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
    ) -> f64x8<S> {
        let Limits { grid, l2, min_rows, min_hessian, .. } = *self.limits;
        let [first, second]: [[i64; LANES]; 2] = bytemuck::cast(*cuts);
        let (gradients, tallies) =
            i64x8::load_array(simd, first).deinterleave(i64x8::load_array(simd, second));
        let (gradients, tallies) = (gradients + extra.0[0], tallies + extra.0[1]);
        let ([gradient, hessian], rows) =
            (grid.sums(self.total), tallies & ((1 << grid.count_bits) - 1));
        let (left_g, left_h) = (to_floats(gradients), to_floats(tallies >> grid.count_bits));
        let (right_g, right_h) = (gradient - left_g, hessian - left_h);
        let mut allowed = rows.min(grid.count(self.total) - rows).simd_ge(min_rows)
            & left_h.min(right_h).simd_ge(min_hessian);
        let (left_h, right_h) = (left_h + l2, right_h + l2);
        let [low, high] = self.bounds;
        let scores = if direction == 0 && high - low == f64::INFINITY && low == -high {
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
