//! All the shards of one set of rows, whether they are in this process or in workers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::answers::{Histograms, TargetSummary};
use super::protocol::{Action, Registered, TRAINING_SET, VALIDATION_SET};
use super::remote::Channel;
use super::request::Context;
use super::requests::{SumSparse, SummarizeTargets};
use super::row_data::{RowData, Selection};
use super::scratch::{Histogram, Scratch};
use super::sparse_sums::{Entry, GroupLeaf, SparseEntries};
use super::state::{Shard, Snapshot, TreeGradients};
use super::sum_histograms::{Search, SmallSearches, SumHistograms, search_all};
use crate::boost::bins::Binning;
use crate::boost::objective::Loss;
use crate::error::Result;
use crate::job::Job;
use crate::learner::TrainingRows;
use crate::validation::Place;

/// What every set made from one table has in common.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub loss: Loss,
    pub weighted: bool,
    pub binning: &'a Binning,
    pub job: &'a Job<'a>,
}

pub struct Shards<'a> {
    pub setting: Setting<'a>,
    /// The number of rows in them all.
    pub rows: usize,
    executor: Executor<'a>,
    /// How many of the job's threads to divide its work for. The others have other rows or trees.
    pub threads: usize,
    scratch: Scratch,
}

enum Executor<'a> {
    Threads(Vec<Shard>),
    Workers { channel: &'a Channel<'a>, set: usize },
}

/// Where the histograms for a search come from.
pub enum Source<'a> {
    Built(Histograms),
    Rows(SumHistograms<'a>),
}

impl Source<'_> {
    pub fn leaves(&self) -> usize {
        match self {
            Self::Built(histograms) => histograms.0.len(),
            Self::Rows(request) => request.leaves.len(),
        }
    }
}

/// A copy of the raw scores of some [`Shards`].
#[derive(Default)]
pub struct SavedScores {
    /// One for each local shard.
    snapshots: Vec<Snapshot>,
    /// The number under which workers keep theirs.
    remote_id: Option<usize>,
}

impl<'a> Shards<'a> {
    /// Bins some `rows` into `count` shards in this process. They have `places` if there are folds.
    pub fn local(
        rows: &TrainingRows,
        places: &[Place],
        count: usize,
        setting: Setting<'a>,
    ) -> Result<Self> {
        let (len, Setting { loss, binning, job, .. }) = (rows.table.shape().0, setting);
        let ranges = (0..count).map(|at| at * len / count..(at + 1) * len / count);
        let shards = job.map(ranges, |range| {
            Shard::new(
                Arc::new(RowData::new(rows, places, range, 0, binning, job)?),
                loss.outputs(),
            )
        })?;
        Ok(Self::on_threads(shards, setting))
    }

    /// The training rows that workers hold.
    pub fn remote_training(channel: &'a Channel, rows: usize, setting: Setting<'a>) -> Self {
        Self::on_workers(channel, TRAINING_SET, rows, setting)
    }

    /// The caller's validation rows that workers hold.
    pub fn remote_validation(channel: &'a Channel, rows: usize, setting: Setting<'a>) -> Self {
        Self::on_workers(channel, VALIDATION_SET, rows, setting)
    }

    fn on_threads(shards: Vec<Shard>, setting: Setting<'a>) -> Self {
        let rows = shards.iter().map(Shard::rows).sum();
        let (executor, threads) = (Executor::Threads(shards), setting.job.threads);
        Self { setting, rows, executor, threads, scratch: Scratch::default() }
    }

    fn on_workers(channel: &'a Channel, set: usize, rows: usize, setting: Setting<'a>) -> Self {
        let executor = Executor::Workers { channel, set };
        Self { setting, rows, executor, threads: setting.job.threads, scratch: Scratch::default() }
    }

    /// Whether each answer costs a round trip, so that it pays to ask for several leaves at once.
    pub fn is_remote(&self) -> bool {
        matches!(self.executor, Executor::Workers { .. })
    }

    /// Runs a request on every shard, and merges their answers.
    pub fn ask<R: Registered>(&mut self, request: &R) -> Result<R::Answer> {
        let Setting { binning, job, .. } = self.setting;
        let context = Context { binning, job, scratch: &self.scratch, threads: self.threads };
        match &mut self.executor {
            Executor::Threads(shards) => request.run_all(shards, context),
            Executor::Workers { channel, set } => channel.ask(*set, request, context),
        }
    }

    /// Runs a request on every shard, for its effect alone. That costs no round trip.
    pub fn tell<R: Registered>(&mut self, request: &R) -> Result<()> {
        let Setting { binning, job, .. } = self.setting;
        let context = Context { binning, job, scratch: &self.scratch, threads: self.threads };
        match &mut self.executor {
            Executor::Threads(shards) => request.apply_all(shards, context),
            Executor::Workers { channel, set } => channel.tell(*set, request),
        }
    }

    /// Returns some leaves' histograms, and all that a `search` finds in their parts. That is also
    /// lent the same parts of their `parents`. There may be `small` leaves only with local rows as the
    /// source.
    pub fn search_histograms<T: Send>(
        &self,
        source: Source,
        parents: &mut [Histogram],
        search: Search<T>,
        small: SmallSearches<T>,
    ) -> Result<(Histograms, Vec<T>)> {
        let Setting { binning, job, .. } = self.setting;
        let context = Context { binning, job, scratch: &self.scratch, threads: self.threads };
        let mut histograms = match (source, &self.executor) {
            (Source::Rows(request), Executor::Threads(shards)) => {
                return request.sum_and_search(
                    &Vec::from_iter(shards),
                    parents,
                    search,
                    small,
                    context,
                );
            }
            (Source::Rows(request), Executor::Workers { channel, set }) => {
                channel.ask(*set, &request, context)?
            }
            (Source::Built(histograms), _) => histograms,
        };
        let found = search_all(&mut histograms, parents, search, context)?;
        Ok((histograms, found))
    }

    pub fn summarize_targets(&mut self) -> Result<TargetSummary> {
        self.ask(&SummarizeTargets { classes: self.setting.loss.classes().unwrap_or(1) })
    }

    /// The same rows, with scores of their own. The bins are shared, not copied.
    pub fn with_new_scores(&self) -> Result<Self> {
        self.derive(None)
    }

    /// A copy of some of the rows, with scores of their own.
    pub fn select(&self, selection: Selection) -> Result<Self> {
        let mut selected = self.derive(Some(selection))?;
        if self.is_remote() {
            selected.rows = selected.summarize_targets()?.class_counts.iter().sum::<u64>() as usize;
        }
        Ok(selected)
    }

    fn derive(&self, selection: Option<Selection>) -> Result<Self> {
        let setting @ Setting { binning, job, .. } = self.setting;
        match self.executor {
            Executor::Threads(ref shards) => {
                let derive = |shard: &Shard| shard.derive(selection, binning);
                Ok(Self::on_threads(job.map_if(selection.is_some(), shards, derive)?, setting))
            }
            Executor::Workers { channel, set } => {
                let new_set = channel.new_id();
                channel.queue(set, Action::Derive { new_set, selection })?;
                Ok(Self::on_workers(channel, new_set, self.rows, setting))
            }
        }
    }

    /// Replaces the `saved` scores with the current ones.
    pub fn save_scores(&self, saved: &mut SavedScores) -> Result<()> {
        match self.executor {
            Executor::Threads(ref shards) => {
                saved.snapshots = self.setting.job.map(shards, Shard::snapshot)?;
                Ok(())
            }
            Executor::Workers { channel, set } => {
                let snapshot = *saved.remote_id.get_or_insert_with(|| channel.new_id());
                channel.queue(set, Action::SaveScores { snapshot })
            }
        }
    }

    /// Sets the raw scores to `Σ weights[i] × saved[i]`. Those were saved from the same rows.
    pub fn set_weighted_sum(&mut self, saved: &[&SavedScores], weights: &[f64]) -> Result<()> {
        match &mut self.executor {
            Executor::Threads(shards) => {
                let set = |(at, shard): (usize, &mut Shard)| {
                    let snapshots = Vec::from_iter(saved.iter().map(|own| &own.snapshots[at]));
                    shard.set_weighted_sum(&snapshots, weights);
                    Ok(())
                };
                self.setting.job.map(shards.iter_mut().enumerate(), set).map(drop)
            }
            Executor::Workers { channel, set } => {
                let ids = saved.iter().map(|own| own.remote_id.expect("scores were saved"));
                let (snapshots, weights) = (ids.collect(), weights.to_vec());
                channel.queue(*set, Action::SetWeightedSum { snapshots, weights })
            }
        }
    }

    /// Makes some `parts` of the sparse columns ready to be read. From workers they are all fetched
    /// in one round trip, while local shards need nothing done.
    pub fn fetch_sparse(
        &mut self,
        parts: impl Iterator<Item = GroupLeaf>,
        gradients: TreeGradients,
    ) -> Result<SparseLeaves> {
        let mut lists = BTreeMap::new();
        let parts = if self.is_remote() { parts.collect() } else { Vec::new() };
        if !parts.is_empty() {
            let request = SumSparse { parts, gradients };
            let answer = self.ask(&request)?.0.into_iter().map(|list| list.entries);
            lists.extend(request.parts.into_iter().zip(answer));
        }
        Ok(SparseLeaves { lists, gradients })
    }

    /// The entries of all shards, for one of the parts that were [`fetched`](Self::fetch_sparse).
    pub fn sparse_entries<'s>(
        &'s self,
        fetched: &'s SparseLeaves,
        part: GroupLeaf,
    ) -> SparseEntries<'s> {
        match &self.executor {
            Executor::Threads(shards) => SparseEntries::of_shards(shards, part, fetched.gradients),
            Executor::Workers { .. } => {
                SparseEntries::of_list(&fetched.lists[&part], fetched.gradients.quantizer)
            }
        }
    }
}

/// See [`Shards::fetch_sparse`].
pub struct SparseLeaves {
    lists: BTreeMap<GroupLeaf, Vec<Entry>>,
    gradients: TreeGradients,
}

/// What only shards in this process can do. These panic for remote ones.
impl Shards<'_> {
    fn local_shards(&mut self) -> &mut [Shard] {
        match &mut self.executor {
            Executor::Threads(shards) => shards,
            Executor::Workers { .. } => unreachable!("the rows must be in this process"),
        }
    }

    /// The same rows, which have to [borrow](Self::swap_outputs) any output that they work on.
    pub fn without_scores(&mut self) -> Result<Self> {
        let empty = |shard: &Shard| Shard::without_scores(shard.data.clone(), shard.outputs.len());
        let shards = self.local_shards().iter().map(empty).collect::<Result<_>>()?;
        Ok(Self::on_threads(shards, self.setting))
    }

    /// Lends some outputs' scores and gradients to `other`, or takes them back.
    pub fn swap_outputs(&mut self, other: &mut Self, outputs: Range<usize>) {
        let pairs = self.local_shards().iter_mut().zip(other.local_shards());
        pairs.for_each(|(own, other)| own.swap_outputs(other, outputs.clone()));
    }

    /// Sets the raw scores to `scores[row * outputs + output]`, by rows of the whole table.
    pub fn set_scores(&mut self, scores: &[f64]) {
        let outputs = self.setting.loss.outputs();
        for shard in self.local_shards() {
            shard.set_scores(|row, output| scores[row * outputs + output]);
        }
    }

    /// The targets and the first output's raw scores, for a caller's loss. That sees every row at
    /// once, so they must be in one shard.
    pub fn targets_and_scores(&mut self) -> (&[f64], &[f64]) {
        let [shard] = self.local_shards() else { unreachable!("the rows must be in one shard") };
        (shard.data.targets(), &shard.outputs[0].scores[..shard.rows()])
    }
}
