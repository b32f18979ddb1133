//! Splitting one node: draw its columns, take the best offer, and part the rows.

use fearless_simd::{Simd, dispatch};

use super::columns::{Offer, Question, Searcher};
use super::grow::Open;
use super::partition::Partitioner;
use super::{Branch, Learner, Sample};
use crate::error::Result;
use crate::job::Job;
use crate::lanes::LEVEL;
use crate::random::Random;
use crate::split::{Objective, Statistics};

/// Rows read between checks for an interruption.
const WORK_PER_CHECK: usize = 1 << 18;
/// Cells in a node below which sharing out its columns costs more than it saves.
const LEAST_SHARED_CELLS: usize = 1 << 15;

#[derive(Default)]
pub struct Scratch {
    stats: Statistics,
    searcher: Searcher,
    partitioner: Partitioner,
    /// The sample's columns. A node shuffles some to the front, then puts them back.
    columns: Vec<u32>,
    swaps: Vec<usize>,
    work: usize,
    settled_rows: usize,
}

pub struct Search<'a> {
    pub learner: &'a Learner<'a>,
    pub sample: &'a Sample<'a>,
    pub job: &'a Job<'a>,
    pub objective: Objective<'a>,
    pub min_gain: f64,
    /// Nodes with this many rows share their work among threads.
    pub shared_rows: usize,
    pub progress_per_row: f64,
}

impl Search<'_> {
    pub fn with<T>(&self, work: impl FnOnce(&mut Scratch) -> Result<T>) -> Result<T> {
        self.learner.scratch.with(|scratch| {
            self.sample.columns.clone_into(&mut scratch.columns);
            let result = work(scratch)?;
            self.report(scratch)?;
            Ok(result)
        })
    }

    fn report(&self, scratch: &mut Scratch) -> Result<()> {
        scratch.work = 0;
        self.job.advance(std::mem::take(&mut scratch.settled_rows) as f64 * self.progress_per_row);
        self.job.check()
    }

    /// Splits a node, unless it is pure or a limit forbids it.
    #[inline]
    pub fn split(&self, node: &mut Open, scratch: &mut Scratch) -> Result<Option<Branch>> {
        let (params, rows) = (self.learner.params, node.rows.len());
        let allowed = rows >= params.min_samples_split
            && rows / 2 >= params.min_samples_leaf
            && params.max_depth.is_none_or(|limit| node.depth < limit);
        let branch = match allowed {
            true => dispatch!(*LEVEL, simd => self.split_with(simd, node, scratch))?,
            false => None,
        };
        scratch.settled_rows += if branch.is_none() { rows } else { 0 };
        Ok(branch)
    }

    #[inline(always)]
    fn split_with<S: Simd>(
        &self,
        simd: S,
        node: &mut Open,
        scratch: &mut Scratch,
    ) -> Result<Option<Branch>> {
        if !scratch.stats.summarise(node.rows, &self.objective)? {
            return Ok(None);
        }
        let best = self.best_offer(simd, node, scratch)?;
        while let Some(other) = scratch.swaps.pop() {
            scratch.columns.swap(scratch.swaps.len(), other);
        }
        let Scratch { stats, partitioner, .. } = scratch;
        match best {
            Some(offer) if (offer.gain + stats.tolerance) * stats.unit >= self.min_gain => {
                let gain = if offer.gain > stats.tolerance { offer.gain * stats.unit } else { 0.0 };
                partitioner
                    .apply(self.learner.data, node, self.sample.weights, offer, gain)
                    .map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Asks `max_features` columns, and more until one has a credible split.
    #[inline(always)]
    fn best_offer<S: Simd>(
        &self,
        simd: S,
        node: &Open,
        scratch: &mut Scratch,
    ) -> Result<Option<Offer>> {
        let (params, rows, available) = (self.learner.params, &*node.rows, scratch.columns.len());
        let wanted = params.max_features.min(available);
        // No two nodes of a tree have the same range, so it names the node's random stream.
        let mut random =
            Random::new(self.sample.seed, (node.start as u64) << 32 | rows.len() as u64);
        let seed = params.random_splits.then(|| random.bits());
        let shuffle = params.shuffle || wanted < available;
        let mut draw = |scratch: &mut Scratch, at: usize| {
            if shuffle {
                let other = at + random.below(available - at);
                scratch.columns.swap(at, other);
                scratch.swaps.push(other);
            }
            scratch.columns[at] as usize
        };
        let data = self.learner.data;
        let mut offers = Vec::new().into_iter();
        if rows.len() >= self.shared_rows && rows.len() * wanted >= LEAST_SHARED_CELLS {
            let columns: Vec<_> = (0..wanted).map(|at| draw(scratch, at)).collect();
            let question = Question { data, rows, stats: &scratch.stats, seed };
            let ask = |column| {
                self.learner.searchers.with(|searcher| {
                    simd.vectorize(
                        #[inline(always)]
                        || searcher.offer(simd, &question, column, f64::NEG_INFINITY),
                    )
                })
            };
            offers = self.job.map(columns, ask)?.into_iter();
        }
        let (tolerance, perfect) = (scratch.stats.tolerance, scratch.stats.risk);
        let mut best: Option<Offer> = None;
        let mut floor = f64::NEG_INFINITY;
        for at in 0..available {
            let enough = at >= wanted && best.as_ref().is_some_and(Offer::is_credible);
            if enough || floor >= perfect {
                break;
            }
            let offer = match offers.next() {
                Some(offer) => offer,
                None => {
                    scratch.work += rows.len();
                    if scratch.work >= WORK_PER_CHECK {
                        self.report(scratch)?;
                    }
                    let column = draw(scratch, at);
                    let question = Question { data, rows, stats: &scratch.stats, seed };
                    scratch.searcher.offer(simd, &question, column, floor)?
                }
            };
            if let Some(offer) = offer.filter(|offer| offer.merit > floor) {
                floor = offer.merit + tolerance;
                best = Some(offer);
            }
        }
        Ok(best)
    }
}
