//! The best cut of a node's keys: rows with a key at or under the cut go left.
//!
//! Three routes lead to the sums left of every cut. Keys that span few values are counted into
//! buckets. In a tiny node every pair of rows is compared, which has no branch to mispredict.
//! Otherwise the rows are sorted.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, u32x16};

use super::cuts::{BARRED, Cuts, term};
use super::medians::Links;
use super::monotone::Constraint;
use super::statistics::{Form, Statistics};
use crate::data::sort::{Sorter, entry, key, position};
use crate::error::Result;
use crate::lanes::{LANES, PADDING, to_floats, vectors, widen};
use crate::memory::provide;

const MOST_PAIRED: usize = 96;
/// Up to this many rows are sorted by counting the keys under each.
const MOST_COUNTED: usize = 128;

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
    #[inline(always)]
    pub fn best_gain<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        keys: &[u32],
        range: [u32; 2],
    ) -> Result<f64> {
        if self.constraint.is_some() || matches!(stats.form, Form::Medians | Form::Outputs) {
            return self.best_gain_in_general(simd, stats, keys, range);
        }
        self.make_cuts(simd, stats, keys, range, false)?;
        Ok(self.cuts.score(simd, stats, self.len, true))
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
        self.score_outputs(
            simd,
            stats,
            #[inline(always)]
            |sweep, stats, again| {
                sweep.make_cuts(simd, stats, keys, range, again)?;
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

    /// Gives each cut the sum of its outputs' gains, and returns the best. `make` makes one
    /// output's cuts, perhaps `again`, and counts them.
    #[inline(always)]
    pub(super) fn score_outputs<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        make: impl Fn(&mut Self, &Statistics, bool) -> Result<usize>,
    ) -> Result<f64> {
        simd.vectorize(
            #[inline(always)]
            || {
                let mut len = 0;
                for (at, (part, worth)) in stats.outputs().enumerate() {
                    len = make(self, part, at > 0)?;
                    let best = self.cuts.score(simd, part, len, true);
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
            },
        )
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
            _ if rows <= MOST_PAIRED && rows * rows < 24 * span + 16 * rows => Route::Pairs,
            _ if span <= 5 * rows => Route::Buckets,
            _ => Route::Sorted,
        };
        match self.route {
            Route::Buckets => {
                self.count(stats, keys, low, span)?;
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
    pub(super) fn count(
        &mut self,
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

/// Adds each value to the bucket that its key and class name.
#[inline(always)]
fn add(
    buckets: &mut [i64],
    keys: &[u32],
    classes: &[u32],
    values: &[i64],
    name: impl Fn(usize, usize) -> usize,
) {
    let (whole, rest) = keys.as_chunks::<LANES>();
    for ((keys, classes), values) in
        whole.iter().zip(classes.as_chunks::<LANES>().0).zip(values.as_chunks::<LANES>().0)
    {
        for lane in 0..LANES {
            buckets[name(keys[lane] as usize, classes[lane] as usize)] += values[lane];
        }
    }
    for at in keys.len() - rest.len()..keys.len() {
        buckets[name(keys[at] as usize, classes[at] as usize)] += values[at];
    }
}

#[inline(always)]
fn plane_of(stats: &Statistics, plane: usize) -> &[i64] {
    if plane == 0 { &stats.cells } else { &stats.sums }
}

/// For each row, the sum of `plane` over the rows whose keys are no greater.
#[inline(always)]
fn by_pairs<S: Simd>(simd: S, keys: &[u32], plane: &[i64], out: &mut [i64]) {
    #[inline(always)]
    fn block<S: Simd, const VECTORS: usize>(
        simd: S,
        keys: &[u32],
        plane: &[i64],
        start: usize,
        out: &mut [i64],
    ) {
        // A key in both halves of a lane orders as the key does, and is one load to broadcast.
        let own = &keys[start..start + VECTORS * LANES];
        let mut mine = [i64x8::splat(simd, 0); VECTORS];
        let mut sums = mine;
        for (mine, keys) in mine.iter_mut().zip(own.as_chunks().0) {
            let keys = widen(simd, keys);
            *mine = keys << 32 | keys;
        }
        for (&key, &value) in keys.iter().zip(plane) {
            let key: i64x8<S> = u32x16::splat(simd, key).bitcast();
            for (sum, mine) in sums.iter_mut().zip(mine) {
                *sum = key.simd_le(mine).select(*sum + value, *sum);
            }
        }
        for (sum, out) in sums.iter().zip(vectors(&mut out[start..], VECTORS * LANES)) {
            *out = **sum;
        }
    }
    for start in (0..plane.len()).step_by(PADDING) {
        match plane.len() - start {
            ..=8 => block::<S, 1>(simd, keys, plane, start, out),
            9..=16 => block::<S, 2>(simd, keys, plane, start, out),
            _ => block::<S, 4>(simd, keys, plane, start, out),
        }
    }
}

/// Makes keys distinct with their positions; a row's place is then the number of keys under it.
#[inline(always)]
fn sort_by_counting<S: Simd>(simd: S, keys: &[u32], rows: usize, low: u32, sorted: &mut [u64]) {
    let mut distinct = [0; MOST_COUNTED];
    let padded = rows.next_multiple_of(PADDING);
    for ((out, key), at) in distinct[..padded].iter_mut().zip(&keys[..padded]).zip(0..) {
        *out = key.wrapping_sub(low) << MOST_COUNTED.ilog2() | at;
    }
    for start in (0..rows).step_by(PADDING) {
        let first = u32x16::from_slice(simd, &distinct[start..start + 16]);
        let second = u32x16::from_slice(simd, &distinct[start + 16..start + 32]);
        let mut places = [u32x16::splat(simd, 0); 2];
        for &other in &distinct[..rows] {
            places[0] = first.simd_gt(other).select(places[0] + 1, places[0]);
            places[1] = second.simd_gt(other).select(places[1] + 1, places[1]);
        }
        let places = [*places[0], *places[1]];
        for (at, &place) in (start..rows).zip(places.as_flattened()) {
            sorted[place as usize] = entry(keys[at] - low, at);
        }
    }
}

/// The sums of terms beside each sorted row. A row changes only its own class's term, so the cost
/// does not grow with the classes. Each side is summed from its own end, which keeps a light side
/// clear of the heavy side's rounding.
#[inline(always)]
fn class_terms<S: Simd>(
    simd: S,
    stats: &Statistics,
    sorted: &[u64],
    running: &mut Vec<i64>,
    cuts: &mut Cuts,
) {
    let (rows, [lefts, rights]) = (sorted.len(), &mut cuts.terms);
    running.clear();
    running.resize(stats.totals.len(), 0);
    // Until the terms replace them: the row's weight, its class's up to it, and its class's total.
    let outs = cuts.cells.iter_mut().zip(&mut cuts.sums).zip(rights.iter_mut());
    for (&entry, ((own, so_far), total)) in sorted.iter().zip(outs) {
        let class = stats.classes[position(entry)] as usize;
        *own = stats.cells[position(entry)] >> stats.row_bits;
        running[class] += *own;
        (*so_far, *total) = (running[class], f64::from_bits(stats.totals[class] as u64));
    }
    let weights = vectors(&mut cuts.cells, rows).zip(vectors(&mut cuts.sums, rows));
    for ((own, so_far), (left, right)) in
        weights.zip(vectors(lefts, rows).zip(vectors(rights, rows)))
    {
        let own = to_floats(i64x8::load_array(simd, *own));
        let so_far = to_floats(i64x8::load_array(simd, *so_far));
        let rest = to_floats(f64x8::load_array(simd, *right).bitcast()) - so_far;
        *left = *(term(simd, stats.is_entropy(), so_far)
            - term(simd, stats.is_entropy(), so_far - own));
        *right =
            *(term(simd, stats.is_entropy(), rest + own) - term(simd, stats.is_entropy(), rest));
    }
    let (mut left_sum, mut right_sum) = (0.0, 0.0);
    for (left, right) in lefts[..rows].iter_mut().zip(rights[..rows].iter_mut().rev()) {
        left_sum += *left;
        *left = left_sum;
        right_sum += std::mem::replace(right, right_sum);
    }
}
