//! A run of rows, and all that boosting does to rows.
//!
//! A shard applies splits and leaf values, and returns summaries that merge exactly. Its draws are
//! keyed by a row's number in the whole table, so the model does not depend on the shards.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::binning::Binning;
use super::exact::{Accumulator, Exact};
use super::histogram::{self, Cell, Grid, Source};
use super::lists::{Lists, Split};
use super::loss::{Scaled, softmax};
use super::stored::Stored;
use super::thin_entries::Entries;
use crate::error::Result;
use crate::job::{Job, Spares, lock};
use crate::lanes::{LANES, dispatch, exp, ln_lanes};
use crate::memory::{check_room, collect, provide, zeroed_in_huge_pages};
use crate::model::Link;
use crate::random::Random;

/// Gradients and hessians are capped here, which keeps their sums on the grid of [`Exact`].
const LARGEST: f64 = (1u64 << 25) as f64;

/// Vectors of rows whose gradients are computed together.
const BLOCK: usize = 32;

/// Sums over rows: the weighted loss, then for each output the square of the weighted gradient, and
/// the weighted hessian.
pub type Totals = Vec<Exact>;

/// A number that each row has.
#[derive(Clone, Serialize, Deserialize)]
pub enum Measure<'a> {
    One,
    IsClass(usize),
    /// The target less `origin`, in units.
    Target {
        origin: f64,
        unit: f64,
    },
    Residual,
    /// In this unit.
    ResidualSize(f64),
    /// The residual less its leaf's centre, in units and held within `limit`.
    Clipped {
        centres: Cow<'a, [f64]>,
        unit: f64,
        limit: f64,
    },
    Hessian(usize),
    /// The prediction under a log link, in the unit that has this logarithm.
    Prediction(f64),
    /// How far a class's raw score is above the greatest of the others'.
    Lead(usize),
}

/// What a shard is told to do. None has an answer.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order<'a> {
    /// Give every row these raw scores.
    Start(Vec<f64>),
    /// Put in one leaf a share of the rows, drawn by a seed. The rest ride along.
    Sample(f64, u64),
    /// Add a finished tree to the raw scores. The fitted rows have been split already.
    Add { output: usize, splits: Cow<'a, [Split]>, values: Cow<'a, [f64]> },
    /// Renumber the fitted leaves: see [`Lists::regroup`].
    Regroup(Vec<[usize; 2]>),
    /// Give the output after the last the sum of the gradients times these, and of the hessians.
    Project(Vec<f32>),
    /// Keep the raw scores under a number.
    Keep(usize),
    /// Make the raw scores the sum of those kept, times these weights.
    Mix(Vec<f64>),
}

/// Every row's numbers for one output, in whole vectors.
#[derive(Clone, Default)]
pub struct Output {
    pub raw: Vec<f64>,
    gradients: Vec<[f32; 2]>,
}

pub struct Shard {
    pub stored: Arc<Stored>,
    /// Those that another shard has [on loan](Self::trade) are empty.
    pub outputs: Vec<Output>,
    /// The gradients of the output after the last.
    mixed: Vec<[f32; 2]>,
    /// The rows that the tree is fitted to, and those that only follow it.
    pub fitted: Lists,
    riders: Option<Lists>,
}

impl Shard {
    pub fn new(stored: Arc<Stored>, outputs: usize) -> Result<Self> {
        let (len, mut shard) = (stored.target.len(), Self::without_scores(stored, outputs)?);
        // A system that lends memory it lacks refuses only a single request that could never fit.
        check_room::<[f64; 2]>(len.saturating_mul(outputs))?;
        for output in &mut shard.outputs {
            (output.raw, output.gradients) =
                (zeroed_in_huge_pages(len)?, zeroed_in_huge_pages(len)?);
        }
        Ok(shard)
    }

    pub fn without_scores(stored: Arc<Stored>, outputs: usize) -> Result<Self> {
        let mut fitted = Lists::new(stored.binned.rows)?;
        fitted.reset(stored.binned.rows, |_| true);
        let outputs = collect(std::iter::repeat_n(Output::default(), outputs))?;
        Ok(Self { stored, outputs, mixed: Vec::new(), fitted, riders: None })
    }

    /// Lends some outputs to another shard of the same rows, or takes them back.
    pub fn trade(&mut self, other: &mut Self, outputs: Range<usize>) {
        self.outputs[outputs.clone()].swap_with_slice(&mut other.outputs[outputs]);
    }

    /// Sets each raw score to `score(row of the table, output)`.
    pub fn start(&mut self, score: impl Fn(usize, usize) -> f64) {
        let stored = &self.stored;
        for (output, Output { raw, .. }) in self.outputs.iter_mut().enumerate() {
            let rows = raw[..stored.binned.rows].iter_mut().enumerate();
            rows.for_each(|(row, raw)| *raw = score(stored.number(row), output));
        }
    }

    pub fn obey(&mut self, order: &Order, binning: &Binning) -> Result<()> {
        match order {
            Order::Start(base) => self.start(|_, output| base[output]),
            Order::Sample(share, seed) => self.sample(*share, *seed)?,
            Order::Add { output, splits, values } => {
                self.add_tree(*output, splits, values, binning)
            }
            Order::Regroup(leaves) => self.fitted.regroup(leaves),
            Order::Project(signs) => {
                provide(&mut self.mixed, self.stored.target.len())?;
                self.mixed.fill([0.0; 2]);
                for (own, sign) in self.outputs.iter().zip(signs) {
                    let pairs = self.mixed.iter_mut().zip(&own.gradients);
                    pairs.for_each(|(sum, own)| *sum = [sum[0] + own[0] * sign, sum[1] + own[1]]);
                }
            }
            Order::Keep(id) => {
                let each = self.outputs.iter().map(|own| collect(own.raw.iter().copied()));
                lock(&self.stored.kept).insert(*id, each.collect::<Result<_>>()?);
            }
            Order::Mix(weights) => {
                for (output, Output { raw, .. }) in self.outputs.iter_mut().enumerate() {
                    raw.fill(0.0);
                    for (kept, weight) in lock(&self.stored.kept).values().zip(weights) {
                        let pairs = raw.iter_mut().zip(&kept[output]);
                        pairs.for_each(|(raw, kept)| *raw += weight * kept);
                    }
                }
            }
        }
        Ok(())
    }

    fn sample(&mut self, share: f64, seed: u64) -> Result<()> {
        let (stored, len) = (&self.stored, self.stored.binned.rows);
        if share >= 1.0 {
            self.fitted.reset(len, |_| true);
            return Ok(());
        }
        let riders = self.riders.take().map_or_else(|| Lists::new(len), Ok)?;
        if share <= 0.0 {
            self.fitted.reset(0, |_| false);
            self.riders.insert(riders).reset(len, |_| true);
            return Ok(());
        }
        let drawn = |row| Random::new(seed, stored.number(row) as u64).unit() < share;
        self.fitted.reset(len, drawn);
        self.riders.insert(riders).reset(len, |row| !drawn(row));
        Ok(())
    }

    pub fn split(&mut self, split: &Split, binning: &Binning) {
        self.fitted.apply(split, &self.stored.binned, binning);
    }

    pub fn source(&self, leaf: usize, output: usize, grid: Grid) -> Source<'_> {
        let gradients = self.outputs.get(output).map_or(&self.mixed, |own| &own.gradients);
        let weights = self.stored.weights.as_deref();
        Source { rows: self.fitted.leaf(leaf), gradients, weights, grid }
    }

    pub fn thin_entries(
        &self,
        [group, leaf]: [usize; 2],
        output: usize,
        grid: Grid,
    ) -> Entries<'_> {
        Entries::Here(&self.stored.binned.thin[group], self.source(leaf, output, grid))
    }

    /// Writes a leaf's histogram for an output. Its panels may be `shared` among threads.
    pub fn sum(
        &self,
        (leaf, output, grid): (usize, usize, Grid),
        binning: &Binning,
        scratch: &Spares<histogram::Scratch>,
        out: &mut [Cell],
        shared: bool,
        job: &Job,
    ) -> Result<()> {
        let source = self.source(leaf, output, grid);
        let panels = self.stored.binned.panels.iter().zip(&binning.panels).zip(binning.parts(out));
        job.map_if(shared, panels, |((panel, group), out)| {
            let panel = (panel, &binning.columns[group.columns.clone()], &group.slots[..]);
            scratch.with(
                |scratch| dispatch!(simd => histogram::sum(simd, &source, panel, scratch, out)),
            )
        })
        .map(drop)
    }

    /// The sum of each of some `outputs` in each leaf, output by output.
    pub fn leaf_cells(&self, outputs: usize, grid: Grid) -> Vec<Cell> {
        let leaves = self.fitted.leaves().len();
        let sources = (0..outputs * leaves).map(|at| self.source(at % leaves, at / leaves, grid));
        sources.map(|source| dispatch!(simd => histogram::total(simd, &source))).collect()
    }

    fn add_tree(&mut self, output: usize, splits: &[Split], values: &[f64], binning: &Binning) {
        if let Some(riders) = &mut self.riders {
            splits.iter().for_each(|split| riders.apply(split, &self.stored.binned, binning));
        }
        let raw = &mut self.outputs[output].raw[..];
        for lists in self.riders.iter().chain([&self.fitted]) {
            for (rows, value) in lists.leaves().zip(values) {
                rows.iter().for_each(|&row| raw[row as usize] += value);
            }
        }
    }

    /// Computes the gradients at the current scores, or takes those `given` as three arrays.
    pub fn differentiate(
        &mut self,
        loss: &Scaled,
        given: Option<&[Vec<f64>; 3]>,
        job: &Job,
    ) -> Result<Totals> {
        dispatch!(simd => self.differentiate_with(simd, loss, given, job))
    }

    #[inline(always)]
    fn differentiate_with<S: Simd>(
        &mut self,
        simd: S,
        loss: &Scaled,
        given: Option<&[Vec<f64>; 3]>,
        job: &Job,
    ) -> Result<Totals> {
        let (len, padded, outputs) =
            (self.stored.binned.rows, self.stored.target.len(), loss.loss.outputs());
        let (zero, lanes) = (f64x8::splat(simd, 0.0), f64x8::from_fn(simd, |lane| lane as f64));
        let (mut losses, mut sums) =
            (Accumulator::new(simd), vec![[Accumulator::new(simd); 2]; outputs]);
        let (mut y, mut weights) = ([zero; BLOCK], [zero; BLOCK]);
        let (mut scores, mut terms) = (vec![zero; BLOCK * outputs], [[zero; 3]; BLOCK]);
        let softmaxed = loss.loss.link() == Link::Softmax;
        for start in (0..padded).step_by(BLOCK * LANES) {
            if start % (16 * BLOCK * LANES) == 0 {
                job.check()?;
            }
            let size = BLOCK.min((padded - start) / LANES);
            let (y, weights, terms) = (&mut y[..size], &mut weights[..size], &mut terms[..size]);
            for (vector, scores) in scores.chunks_exact_mut(outputs).enumerate().take(size) {
                let at = start + vector * LANES;
                let load = |values: &[f64]| f64x8::from_slice(simd, &values[at..at + LANES]);
                let own = match &self.stored.weights {
                    Some(weights) => load(weights),
                    None => zero + 1.0,
                };
                weights[vector] = lanes.simd_lt((len - at) as f64).select(own, zero);
                y[vector] = load(&self.stored.target);
                for (score, output) in scores.iter_mut().zip(&self.outputs) {
                    *score = load(&output.raw);
                }
                if softmaxed {
                    terms[vector][0] = softmax(simd, y[vector], scores);
                } else if let Some(given) = given {
                    terms[vector] = [load(&given[0]), load(&given[1]), load(&given[2])];
                }
            }
            if !softmaxed && given.is_none() {
                loss.evaluate(simd, y, &scores[..size], terms);
            }
            if let Some(scale) = loss.tempered_beyond {
                for terms in &mut *terms {
                    terms[0] = ln_lanes(simd, (terms[0] * (1.0 / scale)).max(0.0) + 1.0);
                }
            }
            losses.add(
                size,
                #[inline(always)]
                |at| terms[at][0] * weights[at],
            );
            for (output, sums) in sums.iter_mut().enumerate() {
                let gradients = &mut self.outputs[output].gradients[start..][..size * LANES];
                let gradients = bytemuck::cast_slice_mut::<_, [f32; 2 * LANES]>(gradients);
                for (at, (terms, out)) in terms.iter_mut().zip(gradients).enumerate() {
                    if softmaxed {
                        let chance = scores[at * outputs + output];
                        terms[1] = y[at].simd_eq(output as f64).select(chance - 1.0, chance);
                        terms[2] = chance * (1.0 - chance);
                    }
                    let (gradient, hessian) =
                        (terms[1].max(-LARGEST).min(LARGEST), terms[2].min(LARGEST));
                    (terms[1], terms[2]) = (gradient, hessian);
                    *out = *gradient.zip_low(hessian).narrow(gradient.zip_high(hessian));
                }
                sums[0].add(
                    size,
                    #[inline(always)]
                    |at| (terms[at][1] * weights[at]) * (terms[at][1] * weights[at]),
                );
                if !loss.loss.is_flat() {
                    sums[1].add(
                        size,
                        #[inline(always)]
                        |at| terms[at][2] * weights[at],
                    );
                }
            }
        }
        Ok([losses].iter().chain(sums.as_flattened()).map(|sum| sum.finish()).collect())
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.stored.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    #[inline(always)]
    pub fn measure(&self, measure: &Measure, leaf: usize, row: usize) -> f64 {
        let residual = || self.stored.target[row] - self.outputs[0].raw[row];
        match *measure {
            Measure::One => 1.0,
            Measure::IsClass(class) => f64::from(self.stored.target[row] == class as f64),
            Measure::Target { origin, unit } => self.stored.target[row] / unit - origin / unit,
            Measure::Residual => residual(),
            Measure::ResidualSize(unit) => residual().abs() / unit,
            Measure::Clipped { ref centres, unit, limit } => {
                ((residual() - centres[leaf]) / unit).clamp(-limit, limit)
            }
            Measure::Hessian(output) => self.outputs[output].gradients[row][1].into(),
            Measure::Prediction(ln_unit) => exp(self.outputs[0].raw[row] - ln_unit),
            Measure::Lead(class) => self.lead(class, row),
        }
    }

    fn lead(&self, class: usize, row: usize) -> f64 {
        let score = |class: usize| match &self.outputs[..] {
            [only] => only.raw[row] * class as f64,
            each => each[class].raw[row],
        };
        let others = (0..self.outputs.len().max(2)).filter(|&other| other != class);
        score(class) - others.map(score).fold(f64::MIN, f64::max)
    }

    /// The weighted sum of a measure in each leaf.
    pub fn leaf_sums(&self, measure: &Measure) -> Vec<Exact> {
        let sum = |(leaf, rows): (usize, &[u32])| {
            dispatch!(simd => {
                let mut sum = Accumulator::new(simd);
                for rows in rows.chunks(LANES) {
                    let mut terms = [0.0; LANES];
                    for (term, row) in terms.iter_mut().zip(rows.iter().map(|&row| row as usize)) {
                        *term = self.weight(row) * self.measure(measure, leaf, row);
                    }
                    sum.add(1, |_| f64x8::load_array(simd, terms));
                }
                sum.finish()
            })
        };
        self.fitted.leaves().enumerate().map(sum).collect()
    }
}
