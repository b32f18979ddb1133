//! The two traits that let any executor run any request.

use std::borrow::BorrowMut;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::scratch::Scratch;
use super::state::Shard;
use crate::boost::bins::Binning;
use crate::error::Result;
use crate::job::Job;

/// Additions to a histogram below which waking another thread costs more than it saves.
pub const MIN_PARALLEL_WORK: usize = 1 << 14;

/// What it costs, in the same unit, to hand out one more task and to collect its result.
const WORK_PER_TASK: usize = 1 << 10;
/// A thread with more work than this takes it as a few tasks, in case it is slower than the others.
const LONG_TASK: usize = 32 * MIN_PARALLEL_WORK;
const MOST_TASKS_PER_THREAD: usize = 4;

/// How many even tasks to make of some `work`. With n tasks it takes work / n + n × WORK_PER_TASK,
/// which is least at n = √(work / WORK_PER_TASK).
pub fn count_tasks(work: usize, threads: usize) -> usize {
    if threads == 1 || work < MIN_PARALLEL_WORK {
        return 1;
    }
    let each = (work / threads / LONG_TASK).clamp(1, MOST_TASKS_PER_THREAD);
    (threads * each).min((work / WORK_PER_TASK).isqrt())
}

/// What an executor provides to a request.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub binning: &'a Binning,
    pub job: &'a Job<'a>,
    pub scratch: &'a Scratch,
    /// How many of the job's threads to divide the work for.
    pub threads: usize,
}

/// Something that every shard does.
pub trait Request: Sync + Serialize + DeserializeOwned {
    type Answer: Answer;

    fn run(&self, shard: &mut Shard, context: Context) -> Result<Self::Answer>;

    /// Changes the shard as [`Self::run`] does, when nobody wants the answer. That is so when a
    /// lost worker's requests are replayed.
    fn apply(&self, shard: &mut Shard, context: Context) -> Result<()> {
        self.run(shard, context).map(drop)
    }

    /// Roughly what it costs on shards with so many `rows`, in additions to a histogram.
    fn work(&self, rows: usize) -> usize {
        8 * rows
    }

    /// The merged answer of all the shards in one process. Each thread merges as it goes, so that
    /// memory does not grow with the number of shards.
    fn run_all(&self, shards: &mut [impl AsShard], context: Context) -> Result<Self::Answer> {
        if let [shard] = shards {
            return self.run(shard.borrow_mut(), context);
        }
        let answers = map_runs(self, shards, context, |shards| {
            let each = shards.iter_mut().map(|shard| self.run(shard.borrow_mut(), context));
            merge_all(each, context)
        })?;
        merge_all(answers.into_iter().map(Ok), context)
    }

    /// [`Self::apply`], for all the shards in one process.
    fn apply_all(&self, shards: &mut [impl AsShard], context: Context) -> Result<()> {
        let apply = |shards: &mut [_]| {
            shards
                .iter_mut()
                .try_for_each(|shard| self.apply(BorrowMut::borrow_mut(shard), context))
        };
        map_runs(self, shards, context, apply).map(drop)
    }
}

/// A shard, or a reference to one.
pub trait AsShard: BorrowMut<Shard> + Send + Sync {}

impl<T: BorrowMut<Shard> + Send + Sync> AsShard for T {}

/// Maps a run of the shards for each task that a `request` is worth.
fn map_runs<S: AsShard, T: Send>(
    request: &impl Request,
    shards: &mut [S],
    context: Context,
    work: impl Fn(&mut [S]) -> Result<T> + Sync + Send,
) -> Result<Vec<T>> {
    let rows = shards.iter().map(|shard| shard.borrow().rows()).sum();
    let tasks = count_tasks(request.work(rows), context.threads);
    let size = shards.len().div_ceil(tasks).max(1);
    context.job.map_if(tasks > 1, shards.chunks_mut(size), work)
}

/// A summary of some rows. The default is that of no rows.
pub trait Answer: Default + Send {
    /// Adds the answer of other shards. The result must not depend on their order or grouping.
    fn merge(&mut self, other: Self, context: Context) -> Result<()>;

    fn into_bytes(self, context: Context) -> Result<Vec<u8>>;

    fn from_bytes(bytes: &[u8], context: Context) -> Result<Self>;
}

fn merge_all<A: Answer>(
    mut answers: impl Iterator<Item = Result<A>>,
    context: Context,
) -> Result<A> {
    let mut merged = answers.next().transpose()?.unwrap_or_default();
    answers.try_for_each(|answer| merged.merge(answer?, context))?;
    Ok(merged)
}
