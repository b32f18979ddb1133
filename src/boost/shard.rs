//! A run of rows, and all that boosting does to rows.
//!
//! A shard applies splits and leaf values, and returns summaries that merge exactly. Its draws are
//! keyed by a row's number in the whole table, so the model does not depend on the shards.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8};

use super::Rows;
use super::binned::Binned;
use super::binning::Binning;
use super::exact::{Accumulator, Exact};
use super::histogram::{Grid, Source};
use super::lists::{Lists, Split};
use super::loss::{Scaled, softmax};
use crate::error::Result;
use crate::job::Job;
use crate::lanes::{LANES, LEVEL};
use crate::learner::Target;
use crate::memory::{collect, zeroed_in_huge_pages};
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
#[derive(Clone, Copy)]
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
        centres: &'a [f64],
        unit: f64,
        limit: f64,
    },
    Hessian(usize),
}

pub struct Shard {
    first: usize,
    pub binned: Binned,
    /// This and the next three have room for whole vectors of rows.
    pub target: Vec<f64>,
    weights: Option<Vec<f64>>,
    /// One output's rows, then the next's.
    pub raw: Vec<f64>,
    gradients: Vec<[f32; 2]>,
    /// The rows that the tree is fitted to, and those that only follow it.
    pub fitted: Lists,
    riders: Option<Lists>,
}

impl Shard {
    pub fn new(
        rows: &Rows,
        range: Range<usize>,
        outputs: usize,
        binning: &Binning,
        job: &Job,
    ) -> Result<Self> {
        let (len, padded) = (range.len(), range.len().next_multiple_of(LANES));
        let filled = |value: &dyn Fn(usize) -> f64| {
            collect((0..padded).map(|at| value(range.start + at.min(len - 1))))
        };
        let mut fitted = Lists::new(len)?;
        fitted.reset(len, |_| true);
        Ok(Self {
            first: range.start,
            binned: Binned::new(rows.table, range.clone(), binning, job)?,
            target: filled(&|row| match rows.target {
                Target::Classes(labels) => labels[row].into(),
                Target::Values(values) => values[row],
            })?,
            weights: rows.weights.map(|weights| filled(&|row| weights[row])).transpose()?,
            raw: zeroed_in_huge_pages(padded * outputs)?,
            gradients: zeroed_in_huge_pages(padded * outputs)?,
            fitted,
            riders: None,
        })
    }

    pub fn rows(&self) -> Range<usize> {
        self.first..self.first + self.binned.rows
    }

    fn output(&self, output: usize) -> Range<usize> {
        output * self.target.len()..(output + 1) * self.target.len()
    }

    /// Sets each raw score to `score(row of the table, output)`.
    pub fn start(&mut self, score: impl Fn(usize, usize) -> f64) {
        let rows = self.rows();
        for (output, raw) in self.raw.chunks_mut(self.target.len()).enumerate() {
            raw.iter_mut().zip(rows.clone()).for_each(|(raw, row)| *raw = score(row, output));
        }
    }

    /// Puts in one leaf a `share` of the rows, drawn by `seed`. The rest ride along.
    pub fn sample(&mut self, share: f64, seed: u64) -> Result<()> {
        let (first, len) = (self.first, self.binned.rows);
        if share >= 1.0 {
            self.fitted.reset(len, |_| true);
            return Ok(());
        }
        let drawn = |row| Random::new(seed, (first + row) as u64).unit() < share;
        self.fitted.reset(len, drawn);
        let riders = self.riders.take().map_or_else(|| Lists::new(len), Ok)?;
        self.riders.insert(riders).reset(len, |row| !drawn(row));
        Ok(())
    }

    pub fn source(&self, leaf: usize, output: usize, grid: Grid) -> Source<'_> {
        let gradients = &self.gradients[self.output(output)];
        Source { rows: self.fitted.leaf(leaf), gradients, weights: self.weights.as_deref(), grid }
    }

    /// Adds a finished tree to the raw scores. The fitted rows have been split already.
    pub fn add_tree(&mut self, output: usize, splits: &[Split], values: &[f64], binning: &Binning) {
        if let Some(riders) = &mut self.riders {
            splits.iter().for_each(|split| riders.apply(split, &self.binned, binning));
        }
        let range = self.output(output);
        let raw = &mut self.raw[range];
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
        dispatch!(*LEVEL, simd => self.differentiate_with(simd, loss, given, job))
    }

    #[inline(always)]
    fn differentiate_with<S: Simd>(
        &mut self,
        simd: S,
        loss: &Scaled,
        given: Option<&[Vec<f64>; 3]>,
        job: &Job,
    ) -> Result<Totals> {
        let (len, padded, outputs) = (self.binned.rows, self.target.len(), loss.loss.outputs());
        let (zero, lanes) = (f64x8::splat(simd, 0.0), f64x8::from_fn(simd, |lane| lane as f64));
        let (mut losses, mut sums) =
            (Accumulator::new(simd), vec![[Accumulator::new(simd); 2]; outputs]);
        let (mut y, mut weights) = ([zero; BLOCK], [zero; BLOCK]);
        let (mut scores, mut terms) = (vec![zero; BLOCK * outputs], [[zero; 3]; BLOCK]);
        let gradients = bytemuck::cast_slice_mut::<_, [f32; 2 * LANES]>(&mut self.gradients);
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
                let own = match &self.weights {
                    Some(weights) => load(weights),
                    None => zero + 1.0,
                };
                weights[vector] = lanes.simd_lt((len - at) as f64).select(own, zero);
                y[vector] = load(&self.target);
                for (output, score) in scores.iter_mut().enumerate() {
                    *score = load(&self.raw[output * padded..]);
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
            losses.add(
                size,
                #[inline(always)]
                |at| terms[at][0] * weights[at],
            );
            for (output, sums) in sums.iter_mut().enumerate() {
                let gradients = &mut gradients[(output * padded + start) / LANES..][..size];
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
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    #[inline(always)]
    pub fn measure(&self, measure: Measure, leaf: usize, row: usize) -> f64 {
        let residual = || self.target[row] - self.raw[row];
        match measure {
            Measure::One => 1.0,
            Measure::IsClass(class) => f64::from(self.target[row] == class as f64),
            Measure::Target { origin, unit } => self.target[row] / unit - origin / unit,
            Measure::Residual => residual(),
            Measure::ResidualSize(unit) => residual().abs() / unit,
            Measure::Clipped { centres, unit, limit } => {
                ((residual() - centres[leaf]) / unit).clamp(-limit, limit)
            }
            Measure::Hessian(output) => self.gradients[output * self.target.len() + row][1].into(),
        }
    }

    /// The weighted sum of a measure in each leaf.
    pub fn leaf_sums(&self, measure: Measure) -> Vec<Exact> {
        let sum = |(leaf, rows): (usize, &[u32])| {
            dispatch!(*LEVEL, simd => {
                let mut sum = Accumulator::new(simd);
                for rows in rows.chunks(LANES) {
                    let mut terms = [0.0; LANES];
                    for (term, &row) in terms.iter_mut().zip(rows) {
                        *term = self.weight(row as usize) * self.measure(measure, leaf, row as usize);
                    }
                    sum.add(1, |_| f64x8::load_array(simd, terms));
                }
                sum.finish()
            })
        };
        self.fitted.leaves().enumerate().map(sum).collect()
    }
}
