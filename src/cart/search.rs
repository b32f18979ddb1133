//! Splitting one node: draw its columns, take the best offer, and part the rows.

use std::hint::select_unpredictable;

use fearless_simd::Simd;

use super::columns::{Question, Searcher};
use super::grow::Open;
use super::{Branch, Learner, partition};
use crate::data::{NodeRows, Presence};
use crate::error::Result;
use crate::job::Job;
use crate::lanes::{dispatch, out_of_line};
use crate::random::Random;
use crate::split::{BARRED, Objective, Statistics};

/// A small node assesses this many columns before it compares any, so that the processor overlaps
/// them instead of guessing at each comparison.
const BATCH: usize = 16;
const MOST_BATCHED_ROWS: usize = 128;
/// Rows read between checks for an interruption.
const WORK_PER_CHECK: usize = 1 << 18;
/// About how many of a large node's rows a sparse column stores.
const USUAL_STORED: usize = 256;
/// Cells in a node below which sharing out its columns costs more than it saves.
const LEAST_SHARED_CELLS: usize = 1 << 15;

#[derive(Default)]
pub struct Scratch {
    rows: NodeRows,
    stats: Statistics,
    presence: Presence,
    contest: Contest,
    work: usize,
    settled_rows: usize,
}

#[derive(Default)]
struct Contest {
    /// The sample's columns. A node shuffles some to the front, then puts them back.
    columns: Vec<u32>,
    swaps: Vec<usize>,
    batch: [Box<Searcher>; BATCH],
    winner: Box<Searcher>,
}

impl Contest {
    #[inline(always)]
    fn draw(&mut self, at: usize, random: &mut Option<Random>) -> usize {
        if let Some(random) = random {
            let other = at + random.below(self.columns.len() - at);
            self.columns.swap(at, other);
            self.swaps.push(other);
        }
        self.columns[at] as usize
    }

    #[inline(always)]
    fn put_back(&mut self) {
        while let Some(other) = self.swaps.pop() {
            self.columns.swap(self.swaps.len(), other);
        }
    }
}

/// The first of `merits` that beats `floor` and no later one beats. Raises `floor` past its ties.
#[inline(always)]
fn leader(merits: &[f64], floor: &mut f64, tolerance: f64) -> Option<usize> {
    let mut leader = usize::MAX;
    for (at, &merit) in merits.iter().enumerate() {
        (leader, *floor) =
            select_unpredictable(merit > *floor, (at, merit + tolerance), (leader, *floor));
    }
    (leader < merits.len()).then_some(leader)
}

/// Fills `merits` with those of the first `columns`, each assessed by a searcher of its own.
#[inline(always)]
fn assess_each<S: Simd>(
    simd: S,
    question: &Question,
    searchers: &mut [Box<Searcher>],
    columns: &[usize],
    floor: f64,
    merits: &mut [f64],
) -> Result<()> {
    out_of_line!(simd, {
        for ((merit, searcher), &column) in merits.iter_mut().zip(searchers).zip(columns) {
            *merit = searcher.assess(simd, question, column, floor)?;
        }
        Ok(())
    })
}

pub struct Search<'a> {
    pub learner: &'a Learner<'a>,
    /// The columns to choose among, and how many of them a node asks.
    pub columns: &'a [u32],
    pub max_features: usize,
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
            self.columns.clone_into(&mut scratch.contest.columns);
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
            && params.max_depth.is_none_or(|limit| node.depth < limit)
            && node.rows.iter().any(|row| row.target != node.rows[0].target);
        let branch = match allowed {
            true => dispatch!(simd => self.split_with(simd, node, scratch))?,
            false => None,
        };
        scratch.settled_rows += if branch.is_none() { rows } else { 0 };
        if scratch.work >= WORK_PER_CHECK {
            self.report(scratch)?;
        }
        Ok(branch)
    }

    #[inline(always)]
    fn split_with<S: Simd>(
        &self,
        simd: S,
        node: &mut Open,
        scratch: &mut Scratch,
    ) -> Result<Option<Branch>> {
        let Scratch { rows, stats, presence, contest, work, .. } = scratch;
        rows.load(node.rows)?;
        stats.summarise(simd, rows, &self.objective)?;
        let mut random = Random::new(node.seed, 0);
        let seed = self.learner.params.random_splits.then(|| random.bits());
        let (data, monotone) = (self.learner.data, &self.learner.params.monotone[..]);
        let presence = match &self.learner.pattern {
            Some(pattern) if stats.can_shrink() => {
                presence.load(pattern, rows, self.max_features)?;
                Some(&*presence)
            }
            _ => None,
        };
        let question =
            Question { data, rows, stats, presence, seed, monotone, bounds: node.bounds };
        let found = self.hold(simd, contest, &question, random, work)?;
        contest.put_back();
        if !found {
            return Ok(None);
        }
        let offer = contest.winner.offer(simd, &question)?;
        let enough = (offer.0.gain + stats.tolerance) * stats.unit >= self.min_gain;
        Ok(if enough { Some(partition::apply(simd, node, rows, stats, offer)) } else { None })
    }

    /// Asks `max_features` columns, and more until one has a split that is not doubtful. Returns
    /// whether the contest has a winner.
    #[inline(always)]
    fn hold<S: Simd>(
        &self,
        simd: S,
        contest: &mut Contest,
        question: &Question,
        random: Random,
        work: &mut usize,
    ) -> Result<bool> {
        let (params, stats, rows) = (self.learner.params, question.stats, question.rows.len());
        let available = contest.columns.len();
        let wanted = self.max_features.min(available);
        let mut random = (params.shuffle || wanted < available).then_some(random);
        let (mut asked, mut floor) = (0, BARRED);
        let cost = if question.presence.is_some() { rows.min(USUAL_STORED) } else { rows };
        let cost = cost * stats.effort();
        if rows >= self.shared_rows && cost * wanted >= LEAST_SHARED_CELLS {
            let columns: Vec<_> = (0..wanted).map(|at| contest.draw(at, &mut random)).collect();
            let assess = |searcher: &mut Box<Searcher>, column| {
                let (searchers, mut merit) = (std::slice::from_mut(searcher), [BARRED]);
                assess_each(simd, question, searchers, &[column], BARRED, &mut merit)?;
                Ok(merit[0])
            };
            let merits =
                self.job.map(columns.chunks(LEAST_SHARED_CELLS.div_ceil(8 * cost)), |columns| {
                    self.learner.searchers.with(|searcher| {
                        columns
                            .iter()
                            .map(|&column| assess(searcher, column))
                            .collect::<Result<Vec<_>>>()
                    })
                })?;
            if let Some(at) = leader(&merits.concat(), &mut floor, stats.tolerance) {
                assess(&mut contest.winner, columns[at])?;
            }
            asked = wanted;
        }
        // Any column that parts two rows does it perfectly, so those are asked one at a time.
        let batch = if rows > 2 && cost <= MOST_BATCHED_ROWS { BATCH } else { 1 };
        while asked < available && floor < stats.risk {
            if asked >= wanted && floor > BARRED && !contest.winner.is_doubtful(stats) {
                break;
            }
            let (mut columns, mut merits) = ([0; BATCH], [BARRED; BATCH]);
            let merits = &mut merits[..wanted.saturating_sub(asked).clamp(1, batch)];
            for (slot, column) in columns[..merits.len()].iter_mut().enumerate() {
                *column = contest.draw(asked + slot, &mut random);
            }
            assess_each(simd, question, &mut contest.batch, &columns, floor, merits)?;
            if let Some(slot) = leader(merits, &mut floor, stats.tolerance) {
                std::mem::swap(&mut contest.winner, &mut contest.batch[slot]);
            }
            asked += merits.len();
            *work += cost * merits.len();
            if *work >= 2 * WORK_PER_CHECK {
                self.job.check()?;
                *work = WORK_PER_CHECK;
            }
        }
        Ok(floor > BARRED)
    }
}
