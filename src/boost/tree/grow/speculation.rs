//! Which leaves to split together.
//!
//! One leaf is too little work for many threads, and on remote shards each request costs a round
//! trip. So the leaves that look likely to be split soon are split *speculatively*, in one batch, and
//! those that the tree never uses are merged back at the end. The tree is the same. A tree then takes
//! about as many batches as it is deep, and each is two or three parallel steps.

use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::Growth;
use crate::boost::shard::requests::MergeLeaves;
use crate::boost::shard::{LeafSpan, MIN_PARALLEL_WORK, histogram_work, small_leaf_work};
use crate::error::Result;

/// The most leaves that are split speculatively in one request.
const MAX_SPECULATIVE: usize = 64;
/// A batch that gives each thread this much work is not worth enlarging with splits that may be wasted.
const ENOUGH_WORK_PER_THREAD: usize = 8 * MIN_PARALLEL_WORK;
/// With less work than this for each thread, a wasted split costs less than a further batch.
const CHEAP_SPLIT: usize = MIN_PARALLEL_WORK / 2;

impl Growth<'_, '_> {
    /// The node to split `next`, and those worth splitting speculatively with it.
    pub(super) fn batch(&self, next: usize, splits_left: usize) -> SmallVec<usize, 1> {
        let (mut batch, binning) = (SmallVec::from([next]), self.shards.setting.binning);
        let work = |at: usize| {
            let rows = self.limits.quantizer.count(self.nodes[at].sums.total);
            if rows <= self.small_rows {
                let every_column = 2 * small_leaf_work(binning, rows as usize / 2);
                return (every_column as f64 * self.params.max_features) as usize;
            }
            // The smaller child has about a quarter of the rows.
            histogram_work(binning, rows as usize / 4)
        };
        let mut wanted = match (self.shards.is_remote(), self.shards.threads) {
            (true, _) => usize::MAX,
            (false, 1) => return batch,
            (false, threads) => (threads * ENOUGH_WORK_PER_THREAD).saturating_sub(work(next)),
        };
        // The next splits, if no better ones appear, are in the queue or under speculative splits.
        let mut queued = self.queue.iter().rev().map(|(key, &at)| (key.0, at)).peekable();
        let mut deeper = BinaryHeap::new();
        for turn in 0..splits_left.min(MAX_SPECULATIVE) {
            let next = queued.next_if(|own| Some(own) > deeper.peek()).or_else(|| deeper.pop());
            let Some((_, at)) = next.filter(|_| wanted > 0) else { break };
            let node = &self.nodes[at];
            let gain = node.best.as_ref().map_or(0.0, |(_, gain)| *gain);
            if !self.is_likely(gain, turn, splits_left, work(at)) {
                break;
            }
            match node.children {
                Some(first) => deeper
                    .extend((first..first + 2).filter_map(|at| Some((self.priority(at)?, at)))),
                None => {
                    batch.push(at);
                    wanted = wanted.saturating_sub(work(at));
                }
            }
        }
        batch
    }

    /// Whether to expect the split of a leaf that has this `turn` among the `splits_left`, and costs so
    /// much `work`. An early turn needs less of a gain. The factors, on the least gain in the tree
    /// before, gave the shortest critical paths in `benches/bench_cores.py`.
    fn is_likely(&self, gain: f64, turn: usize, splits_left: usize, work: usize) -> bool {
        let (early_turns, if_early, otherwise) = match self.shards.threads {
            _ if self.shards.is_remote() => (splits_left.div_ceil(2), 0.0, 1.1),
            threads if work / threads > CHEAP_SPLIT => (splits_left.div_ceil(6), 1.1, 1.5),
            _ => (splits_left.div_ceil(2), 0.8, 1.1),
        };
        self.params.max_leaf_nodes.is_none()
            || (turn < early_turns && gain >= if_early * self.likely_gain)
            || (self.likely_gain > 0.0 && gain >= otherwise * self.likely_gain)
    }

    /// Makes the shards' leaves those of the tree, whose nodes are `leaves`.
    pub(super) fn undo_speculation(&mut self, leaves: &[usize]) -> Result<()> {
        if !self.shards.is_remote() && self.shards.threads == 1 {
            return Ok(());
        }
        let span = |&at: &usize| {
            let mut rightmost = at;
            while let Some(first) = self.nodes[rightmost].children {
                rightmost = first + 1;
            }
            LeafSpan { first: self.nodes[at].shard_leaf, last: self.nodes[rightmost].shard_leaf }
        };
        self.shards.tell(&MergeLeaves(leaves.iter().map(span).collect()))
    }
}
