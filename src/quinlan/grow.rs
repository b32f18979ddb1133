//! Divide and conquer: test the cases, and grow a subtree on each branch's.

use super::cases::{Case, Counts, Division, Part};
use super::constants::{LEAST_SAVING, NEARLY};
use super::node::{Node, Test, descend};
use super::{Algorithm, Learner};
use crate::error::Result;
use crate::job::Job;
use crate::learner::Sample;
use crate::memory::collect;

/// Cases in a node below which its subtrees are not worth sharing among threads.
const LEAST_SHARED_CASES: usize = 512;

/// What holds for one tree.
#[derive(Clone, Copy)]
pub struct Grower<'a> {
    pub learner: &'a Learner<'a>,
    pub job: &'a Job<'a>,
    /// Whether this one tree should use all of the job's threads.
    pub spread: bool,
    pub columns: &'a [u32],
    /// The training rows, with repeats.
    pub rows: f64,
    pub min_cases: f64,
    /// Whether a test needs about the mean gain.
    pub gain_floor: bool,
    /// Infinite, except in C5.0's later trials.
    pub leaves_per_case: f64,
    pub progress_per_case: f64,
}

impl<'a> Grower<'a> {
    pub fn new(
        learner: &'a Learner,
        sample: &Sample,
        columns: &'a [u32],
        spread: bool,
        job: &'a Job,
    ) -> Self {
        let rows = sample.counts.iter().map(|&count| u64::from(count)).sum::<u64>() as f64;
        Self {
            learner,
            job,
            spread,
            columns,
            rows,
            min_cases: learner.params.min_cases * learner.costs.least_factor(),
            gain_floor: true,
            leaves_per_case: f64::INFINITY,
            progress_per_case: 1.0 / rows,
        }
    }

    pub fn algorithm(&self) -> Algorithm {
        self.learner.params.algorithm
    }

    pub fn count(&self, cases: &[Case]) -> Counts {
        Counts::of(cases, self.learner.classes)
    }

    /// A finished tree. Cases up to the weight `trimmed` count only in pruning.
    pub fn tree(&self, cases: &mut [Case], trimmed: f64) -> Result<Node> {
        let (params, costs) = (self.learner.params, &self.learner.costs);
        let mut growing = collect(cases.iter().copied())?;
        growing.retain(|case| case.weight > trimmed * costs.factor(case.class));
        let mut root = self.grow(&mut growing, 0)?;
        drop(growing);
        if params.prune {
            let first_trial = self.leaves_per_case == f64::INFINITY;
            self.prune(&mut root, cases, self.algorithm() == Algorithm::C50 && first_trial)?;
        }
        if params.global_pruning && params.costs.is_none() {
            self.prune_globally(&mut root, cases)?;
        }
        if self.algorithm() == Algorithm::C50 {
            self.learner.merge_leaves(&mut root);
        }
        if params.soft_thresholds {
            self.soften(&mut root, cases)?;
        }
        Ok(root)
    }

    /// A tree on cases that are in order of row, without the subtrees that save no errors.
    pub fn grow(&self, cases: &mut [Case], depth: usize) -> Result<Node> {
        self.grow_counted(self.count(cases), Part { known: cases, unknown: &[], share: 0.0 }, depth)
    }

    fn grow_counted(&self, counts: Counts, part: Part, depth: usize) -> Result<Node> {
        let mut node = Node::leaf(counts);
        let too_deep = self.learner.params.max_depth.is_some_and(|most| depth >= most);
        if !too_deep && !self.is_settled(&node.counts) && !part.is_swamped() {
            part.with(|cases| {
                node.test = self.choose(cases, &node.counts)?;
                let Some(test) = &node.test else { return Ok(()) };
                node.children = self.grow_branches(test, cases, depth)?;
                Ok(())
            })?;
        }
        if node.is_leaf() {
            self.job.advance(node.counts.total * self.progress_per_case);
            return Ok(node);
        }
        let own = node.errors;
        node.errors = node.children.iter().map(|child| child.errors).sum();
        match self.algorithm() {
            Algorithm::C45 if node.errors >= own - LEAST_SAVING => node.cut_back(),
            Algorithm::C50 if node.errors >= NEARLY * own => {
                return Ok(Node::leaf(std::mem::take(&mut node.counts)));
            }
            _ => {}
        }
        Ok(node)
    }

    pub fn grow_branches(
        &self,
        test: &Test,
        cases: &mut [Case],
        depth: usize,
    ) -> Result<Vec<Node>> {
        let division = self.learner.divide(cases, test, |_| 0.0)?;
        self.each_branch(&division, cases, std::iter::repeat(()), |(), counts, part| {
            self.grow_counted(counts, part, depth + 1)
        })
    }

    /// Works on each branch, with its item, its classes and its cases.
    pub fn each_branch<I: Send, T: Send>(
        &self,
        division: &Division,
        cases: &mut [Case],
        items: impl Iterator<Item = I>,
        work: impl Fn(I, Counts, Part) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let shared = self.spread && cases.len() >= LEAST_SHARED_CASES;
        let mut parts = division.parts(cases).peekable();
        let unknown = &self.count(parts.peek().map_or(&[], |part| part.unknown));
        descend(|| {
            self.job.map_if(shared, parts.zip(items), |(part, item)| {
                work(item, part.counts(unknown, self.learner.classes), part)
            })
        })
    }
}
