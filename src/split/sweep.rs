//! The best cut of a node's keys: rows with a key at or under the cut go left.
//!
//! Three routes lead to the sums left of every cut. Keys that span few values are counted into
//! buckets. In a tiny node every pair of rows is compared, which has no branch to mispredict.
//! Otherwise the rows are sorted.

use fearless_simd::Simd;

use super::cuts::{BARRED, Cuts, squared_gain};
use super::medians::Links;
use super::monotone::Constraint;
use super::routes::{
    MOST_COUNTED, add, by_pairs, class_terms, plane_of, sort_by_counting, two_sums,
};
use super::statistics::{Form, Statistics};
use crate::data::sort::{Sorter, entry, key, position};
use crate::error::Result;
use crate::impurity::Impurity;
use crate::lanes::out_of_line;
use crate::memory::provide;

const MOST_PAIRED: usize = 96;

#[derive(Default)]
enum Route {
    #[default]
    Buckets,
    Pairs,
    Sorted,
}

#[derive(Default)]
pub struct Sweep {
    /// How the latest cuts were made, and how many there are.
    route: Route,
    len: usize,
    pub(super) cuts: Cuts,
    /// A bucket for each plane and key.
    pub(super) buckets: Vec<i64>,
    sorter: Sorter,
    running: Vec<i64>,
    links: Links,
    /// The gains of several outputs, as they are added up.
    totals: Vec<f64>,
    /// What the column's cuts must keep to.
    pub constraint: Option<Constraint>,
}

impl Sweep {
    /// Scores the cuts of `keys`, which has one for each row, from `low` to `high`, then padding.
    #[inline(never)]
    pub fn best_gain<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        keys: &[u32],
        range: [u32; 2],
    ) -> Result<f64> {
        if self.needs_general_search(stats) {
            return self.best_gain_in_general(simd, stats, keys, range);
        }
        self.make_cuts_out_of_line(simd, stats, keys, range, false)?;
        Ok(self.cuts.score_out_of_line(simd, stats, self.len, true))
    }

    /// [`Self::best_gain`], for the one caller whose nodes are so small that a call would show.
    #[inline(always)]
    pub fn best_gain_in_line<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        keys: &[u32],
        range: [u32; 2],
    ) -> Result<f64> {
        if self.needs_general_search(stats) {
            return self.best_gain_in_general(simd, stats, keys, range);
        }
        self.make_cuts(simd, stats, keys, range, false)?;
        Ok(self.cuts.score(simd, stats, self.len, true))
    }

    #[inline(always)]
    fn needs_general_search(&self, stats: &Statistics) -> bool {
        self.constraint.is_some() || matches!(stats.form, Form::Medians | Form::Outputs)
    }

    /// With a constraint, medians or several outputs, all of which are rare.
    #[inline(never)]
    fn best_gain_in_general<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        keys: &[u32],
        range: [u32; 2],
    ) -> Result<f64> {
        let squares = stats.impurity == Impurity::SquaredError;
        if stats.form == Form::Outputs && squares && range[1] - range[0] == 1 {
            return out_of_line!(simd, self.only_cut(simd, stats, keys, range[0]));
        }
        self.score_outputs(
            simd,
            stats,
            #[inline(always)]
            |sweep, stats, again| {
                sweep.make_cuts_out_of_line(simd, stats, keys, range, again)?;
                let (cuts, constraint) = (&mut sweep.cuts, sweep.constraint);
                if stats.form == Form::Medians {
                    let terms = cuts.terms.each_mut().map(|terms| &mut terms[..]);
                    let sorted = &sweep.sorter.entries[..stats.rows];
                    stats.medians.cuts(sorted, constraint, &mut sweep.links, terms)?;
                } else if let Some(constraint) = constraint {
                    cuts.constrain(simd, stats, sweep.len, constraint);
                }
                Ok(sweep.len)
            },
        )
    }

    /// Scores the one cut of two keys by several squared errors, without a vector for each.
    #[inline(always)]
    fn only_cut<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        keys: &[u32],
        low: u32,
    ) -> Result<f64> {
        (self.route, self.len) = (Route::Buckets, 1);
        self.cuts.provide(stats, 1)?;
        let tallies = two_sums(simd, keys, low, &stats.cells, stats.rows);
        let ([w, v], mut gain) = (tallies.map(|tally| stats.weight_of(tally) as f64), 0.0);
        for (part, worth) in stats.outputs() {
            let (plane, shift) = part.sums();
            let left = two_sums(simd, keys, low, plane, stats.rows)[0] >> shift;
            gain += worth * squared_gain(left as f64, (part.sum - left) as f64, w, v);
        }
        (self.cuts.cells[0], self.cuts.terms[0][0]) = (tallies[0], gain);
        Ok(self.cuts.score_out_of_line(simd, stats, 1, true))
    }

    /// Gives each cut the sum of its outputs' gains, and returns the best. `make` makes one
    /// output's cuts, perhaps `again`, and counts them.
    #[inline(always)]
    pub(super) fn score_outputs<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        make: impl Fn(&mut Self, &Statistics, bool) -> Result<usize>,
    ) -> Result<f64> {
        out_of_line!(simd, {
            let mut len = 0;
            for (at, (part, worth)) in stats.outputs().enumerate() {
                len = make(self, part, at > 0)?;
                let best = self.cuts.score_out_of_line(simd, part, len, true);
                if stats.form != Form::Outputs {
                    return Ok(best);
                }
                provide(&mut self.totals, len)?;
                let gains: &[f64] = bytemuck::cast_slice(&self.cuts.cells[..len]);
                for (total, gain) in self.totals.iter_mut().zip(gains) {
                    *total = if at > 0 { *total } else { 0.0 } + gain * worth.max(1e-300);
                }
            }
            self.cuts.cells[..len].copy_from_slice(bytemuck::cast_slice(&self.totals[..len]));
            Ok(self.totals[..len].iter().fold(BARRED, |best, &gain| best.max(gain)))
        })
    }

    #[inline(always)]
    fn make_cuts_out_of_line<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        keys: &[u32],
        range: [u32; 2],
        sorted: bool,
    ) -> Result<()> {
        out_of_line!(simd, self.make_cuts(simd, stats, keys, range, sorted))
    }

    /// The rows have been `sorted` already if that is their route.
    #[inline(always)]
    fn make_cuts<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        keys: &[u32],
        [low, high]: [u32; 2],
        sorted: bool,
    ) -> Result<()> {
        let (rows, span) = (stats.rows, (high - low) as usize + 1);
        self.len = rows;
        self.route = match stats.form {
            Form::Classes if span * stats.totals.len() <= 4 * rows => Route::Buckets,
            Form::Classes | Form::Medians => Route::Sorted,
            _ if span == 2 => Route::Buckets,
            _ if rows <= MOST_PAIRED && rows * rows < 24 * span + 16 * rows => Route::Pairs,
            _ if span <= 5 * rows => Route::Buckets,
            _ => Route::Sorted,
        };
        match self.route {
            Route::Buckets => {
                self.count(simd, stats, keys, low, span)?;
                self.sum_buckets(simd, stats, span, |at| at)
            }
            Route::Pairs => self.cuts.fill(
                simd,
                stats,
                rows,
                #[inline(always)]
                |plane, out| {
                    by_pairs(simd, keys, &plane_of(stats, plane)[..rows], out);
                },
            ),
            Route::Sorted => {
                if !sorted {
                    self.sort(simd, keys, rows, [low, high])?;
                }
                self.sum_sorted(simd, stats)
            }
        }
    }

    /// The key of the lowest of the scored cuts that ties with their best, `gain`.
    #[inline(always)]
    pub fn locate<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        keys: &[u32],
        low: u32,
        gain: f64,
    ) -> u32 {
        let (len, least) = (self.len, gain - stats.tolerance);
        match self.route {
            Route::Buckets => low + self.cuts.first(simd, len, least) as u32,
            Route::Sorted => low + key(self.sorter.entries[self.cuts.first(simd, len, least)]),
            Route::Pairs => self.cuts.lowest(simd, len, least, keys),
        }
    }

    /// How many different cuts were scored, within the limits. Counting may stop at `enough`.
    #[inline(always)]
    pub fn admissible(&self, stats: &Statistics, keys: &[u32], enough: usize) -> usize {
        let gains: &[f64] = bytemuck::cast_slice(&self.cuts.cells[..self.len]);
        let planes = if stats.form == Form::Classes { stats.totals.len() } else { 1 };
        let held = |at: usize| {
            (0..planes).fold(0, |any, plane| any | self.buckets[plane * (self.len + 1) + at]) != 0
        };
        let mut count = 0;
        for (gains, start) in gains.chunks(512).zip((0..).step_by(512)) {
            let allowed = (start..).zip(gains).filter(|cut| *cut.1 > BARRED).map(|cut| cut.0);
            count += match self.route {
                Route::Buckets if planes == 1 => {
                    let cuts = gains.iter().zip(&self.buckets[start..]);
                    cuts.filter(|&(&gain, &bucket)| (gain > BARRED) & (bucket != 0)).count()
                }
                Route::Buckets => allowed.filter(|&at| held(at)).count(),
                Route::Pairs => allowed.filter(|&at| !keys[..at].contains(&keys[at])).count(),
                Route::Sorted => allowed.count(),
            };
            if count >= enough {
                break;
            }
        }
        count
    }

    /// The gain of each scored cut in order of its key, if they were counted into buckets.
    pub(super) fn gains_by_key(&self) -> &[f64] {
        let len = if matches!(self.route, Route::Buckets) { self.len } else { 0 };
        bytemuck::cast_slice(&self.cuts.cells[..len])
    }

    /// Adds each row to the bucket of its key, in each plane.
    #[inline(always)]
    pub(super) fn count<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        keys: &[u32],
        low: u32,
        span: usize,
    ) -> Result<()> {
        let planes = match stats.form {
            Form::Packed | Form::Medians | Form::Outputs => 1,
            Form::Wide => 2,
            Form::Classes => stats.totals.len(),
        };
        provide(&mut self.buckets, planes * span)?;
        let buckets = &mut self.buckets[..planes * span];
        if span == 2 && stats.form != Form::Classes {
            for (plane, buckets) in buckets.as_chunks_mut().0.iter_mut().enumerate() {
                *buckets = two_sums(simd, keys, low, plane_of(stats, plane), stats.rows);
            }
            return Ok(());
        }
        buckets.fill(0);
        let keys = &keys[..stats.rows];
        if stats.classify && stats.form != Form::Packed {
            add(buckets, keys, &stats.classes, &stats.cells, |key, class| {
                class * span + key - low as usize
            });
            if stats.form == Form::Wide {
                // One addition for each row gave the two classes apart. The planes follow.
                let (cells, sums) = buckets.split_at_mut(span);
                for (cell, sum) in cells.iter_mut().zip(sums) {
                    (*cell, *sum) = (*cell + *sum, *sum >> stats.row_bits);
                }
            }
        } else {
            for plane in 0..planes {
                let buckets = &mut buckets[plane * span..][..span];
                add(buckets, keys, keys, plane_of(stats, plane), |key, _| key - low as usize);
            }
        }
        Ok(())
    }

    /// Makes a cut after each of the counted buckets but the last, taken in the given order.
    #[inline(always)]
    pub(super) fn sum_buckets<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        span: usize,
        order: impl Fn(usize) -> usize,
    ) -> Result<()> {
        (self.route, self.len) = (Route::Buckets, span - 1);
        self.cuts.fill(
            simd,
            stats,
            span - 1,
            #[inline(always)]
            |plane, out| {
                let (buckets, out) = (&self.buckets[plane * span..][..span], &mut out[..span]);
                let mut sum = 0;
                for (at, out) in out.iter_mut().enumerate() {
                    sum += buckets[order(at)];
                    *out = sum;
                }
            },
        )
    }

    #[inline(always)]
    fn sort<S: Simd>(
        &mut self,
        simd: S,
        keys: &[u32],
        rows: usize,
        [low, high]: [u32; 2],
    ) -> Result<()> {
        provide(&mut self.sorter.entries, rows + 1)?;
        provide(&mut self.sorter.spare, rows + 1)?;
        if rows <= MOST_COUNTED && high - low < u32::MAX / MOST_COUNTED as u32 {
            sort_by_counting(simd, keys, rows, low, &mut self.sorter.entries);
        } else {
            let entries = self.sorter.entries.iter_mut().zip(&keys[..rows]).enumerate();
            entries.for_each(|(at, (out, key))| *out = entry(key - low, at));
            self.sorter.sort(rows, high - low, || Ok(()))?;
        }
        Ok(())
    }

    /// A cut follows each row in order, and is void if the next row has the same key.
    #[inline(always)]
    fn sum_sorted<S: Simd>(&mut self, simd: S, stats: &Statistics) -> Result<()> {
        let (rows, sorted) = (stats.rows, &self.sorter.entries[..=stats.rows]);
        let accumulate = |plane: &[i64], out: &mut [i64]| {
            let mut sum = 0;
            for (pair, out) in sorted.windows(2).zip(out) {
                sum += plane[position(pair[0])];
                *out = std::hint::select_unpredictable(key(pair[0]) == key(pair[1]), 0, sum);
            }
        };
        if stats.form != Form::Classes {
            return self
                .cuts
                .fill(simd, stats, rows, |at, out| accumulate(plane_of(stats, at), out));
        }
        self.cuts.provide(stats, rows)?;
        class_terms(simd, stats, &sorted[..rows], &mut self.running, &mut self.cuts);
        accumulate(&stats.cells, &mut self.cuts.cells);
        Ok(())
    }
}
