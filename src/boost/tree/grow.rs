//! Leaf-wise growth: the leaf whose split gains most is split next (Shi 2007; Ke et al. 2017).
//!
//! Only the smaller child's histogram is built. Its sibling's is the parent's less that.
//!
//! One leaf is too little work for many threads, and on remote shards each request costs a round
//! trip. So the leaves that look likely to be split soon are split *speculatively*, in one batch, and
//! those that the tree never uses are merged back at the end. The tree is the same. A tree then takes
//! about as many batches as it is deep, and each is three parallel steps: partition, sum and scan.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use smallvec::SmallVec;

use super::dense_search::{self, Siblings};
use super::grown::{GrownTree, LeafSums, SplitStatistics};
use super::limits::Limits;
use super::params::TreeParams;
use super::scan::{LeafSearch, Scan, SplitCandidate};
use super::sparse_search::{Family, NodeId, SparseSearch};
use crate::boost::shard::requests::{MergeLeaves, SplitLeaves};
use crate::boost::shard::{
    Histogram, LeafSpan, MIN_PARALLEL_WORK, Shards, SumHistograms, TreeGradients, TreeOutput,
    histogram_work,
};
use crate::error::Result;
use crate::memory::push;
use crate::random::Random;
use crate::split::monotone::{UNBOUNDED, divide};

/// The most leaves that are split speculatively in one request.
const MAX_SPECULATIVE: usize = 64;
/// A batch that gives each thread this much work is not worth enlarging with splits that may be wasted.
const ENOUGH_WORK_PER_THREAD: usize = 16 * MIN_PARALLEL_WORK;
/// Up to this many threads, a wasted split costs more than a batch that leaves some of them idle.
const FEW_THREADS: usize = 4;

struct Node {
    sums: LeafSums,
    depth: usize,
    /// The seed of its random draws, which follows from the path to it.
    seed: u64,
    /// The distinct columns on its path, if interactions are constrained.
    path: Vec<usize>,
    /// The shards' number for it. Speculative splits make that differ from its number in the tree.
    shard_leaf: usize,
    /// Its best split, and that split's gain.
    best: Option<(SplitCandidate, f64)>,
    /// Kept while it may yet be split.
    histogram: Option<Histogram>,
    /// The first of its two children, once the shards have split it.
    children: Option<usize>,
}

/// Grows trees, and keeps its buffers from one to the next.
#[derive(Default)]
pub struct Grower {
    sparse: SparseSearch,
    nodes: Vec<Node>,
    /// By its first output, the least gain of a split in the latest tree, unquantised.
    least_gains: BTreeMap<usize, f64>,
}

impl Grower {
    /// Grows a tree on the rows that are sampled in the `shards`, and leaves them partitioned by
    /// it.
    pub fn grow(
        &mut self,
        shards: &mut Shards,
        output: TreeOutput,
        limits: &Limits,
        params: &TreeParams,
        seed: u64,
    ) -> Result<GrownTree> {
        let Self { sparse, nodes, least_gains } = self;
        let gradients = TreeGradients { output, quantizer: limits.quantizer };
        let least_gain = least_gains.entry(output.range(0).start).or_default();
        let unit = limits.quantizer.gradient_scale.powi(2) / limits.quantizer.hessian_scale;
        let (queue, likely_gain) = (BTreeMap::new(), *least_gain * unit);
        let growth =
            Growth { shards, gradients, limits, params, sparse, nodes, queue, likely_gain };
        let tree = growth.run(seed);
        nodes.clear();
        let gains = tree.iter().flat_map(|tree| &tree.statistics).map(|split| split.gain / unit);
        *least_gain = gains.reduce(f64::min).unwrap_or(0.0);
        tree
    }
}

/// One tree as it grows.
struct Growth<'g, 'a> {
    shards: &'g mut Shards<'a>,
    gradients: TreeGradients,
    limits: &'g Limits,
    params: &'g TreeParams,
    sparse: &'g mut SparseSearch,
    nodes: &'g mut Vec<Node>,
    /// From the priority and number of each leaf that has a split, to its node.
    queue: BTreeMap<(u64, Reverse<usize>), usize>,
    /// A leaf that gains this much will probably be split, since one was in the tree before.
    likely_gain: f64,
}

impl Growth<'_, '_> {
    fn run(mut self, seed: u64) -> Result<GrownTree> {
        let max_leaves = self.params.max_leaf_nodes.unwrap_or(usize::MAX);
        self.search_root(seed)?;
        // `leaves` has the node of each leaf.
        let (mut splits, mut statistics, mut leaves) = (Vec::new(), Vec::new(), vec![0]);
        self.enqueue(0, 0);
        while let Some(((_, Reverse(leaf)), at)) = self.queue.pop_last() {
            let splits_left = max_leaves - leaves.len() - 1;
            // Summing many rows checks for itself.
            if leaves.len() % 16 == 1 || self.shards.setting.binning.cells >= MIN_PARALLEL_WORK {
                self.shards.setting.job.check()?;
            }
            if self.nodes[at].children.is_none() {
                let batch = self.batch(at, splits_left);
                self.split(&batch, splits_left > 0)?;
            }
            let node = &mut self.nodes[at];
            let (Some((best, gain)), Some(first)) = (node.best.take(), node.children) else {
                unreachable!("a leaf in the queue has a split")
            };
            let saw_missing = best.missing_right.is_some();
            push(&mut statistics, SplitStatistics { gain, saw_missing })?;
            push(&mut splits, best.into_split(leaf))?;
            leaves[leaf] = first;
            push(&mut leaves, first + 1)?;
            self.enqueue(leaf, first);
            self.enqueue(leaves.len() - 1, first + 1);
            // Leaves too far down the queue ever to be split give up their histograms.
            while self.queue.len() > splits_left
                && let Some((_, at)) = self.queue.pop_first()
            {
                self.nodes[at].histogram = None;
            }
        }
        self.undo_speculation(&leaves)?;
        Ok(GrownTree {
            output: self.gradients.output,
            limits: *self.limits,
            splits,
            statistics,
            leaves: leaves.iter().map(|&at| self.nodes[at].sums).collect(),
            weights: Vec::new(),
        })
    }

    fn search_root(&mut self, seed: u64) -> Result<()> {
        let gradients = self.gradients;
        let request = SumHistograms { leaves: (&[0]).into(), gradients };
        let histogram = self.shards.ask(&request)?.0.remove(0);
        // Histograms are cumulative, so a column's last cell has every row.
        let total = histogram[self.shards.setting.binning.columns[0].cells.end - 1];
        self.nodes.push(Node {
            sums: LeafSums { total, bounds: UNBOUNDED },
            depth: 0,
            seed,
            path: Vec::new(),
            shard_leaf: 0,
            best: None,
            histogram: Some(histogram),
            children: None,
        });
        let root = Family::Root(self.id(0));
        self.sparse.prepare(self.shards, &[root], gradients)?;
        self.search(&[root])
    }

    fn id(&self, node: usize) -> NodeId {
        NodeId { node, shard_leaf: self.nodes[node].shard_leaf }
    }

    /// Gains are positive, so their bits sort as they do. Without a limit on leaves every split
    /// will be made, and going depth first holds the fewest histograms.
    fn priority(&self, at: usize) -> Option<u64> {
        let (node, limited) = (&self.nodes[at], self.params.max_leaf_nodes.is_some());
        node.best.as_ref().map(|(_, gain)| if limited { gain.to_bits() } else { node.depth as u64 })
    }

    fn enqueue(&mut self, leaf: usize, at: usize) {
        self.queue.extend(self.priority(at).map(|priority| ((priority, Reverse(leaf)), at)));
    }

    /// The node to split `next`, and those worth splitting speculatively with it.
    fn batch(&self, next: usize, splits_left: usize) -> SmallVec<usize, 1> {
        let (mut batch, binning) = (SmallVec::from([next]), self.shards.setting.binning);
        let work = |at: usize| {
            let rows = self.limits.quantizer.count(self.nodes[at].sums.total) as usize;
            // The smaller child has about a quarter of the rows.
            histogram_work(binning, rows / 4) + dense_search::WORK_PER_SCANNED_CELL * binning.cells
        };
        let mut wanted = match (self.shards.is_remote(), self.shards.threads) {
            (true, _) => usize::MAX,
            (false, 1) => return batch,
            (false, threads) => (threads * ENOUGH_WORK_PER_THREAD).saturating_sub(work(next)),
        };
        // These are the next splits, if no better ones appear.
        let mut heap: BinaryHeap<_> = self.queue.iter().map(|(key, &at)| (key.0, at)).collect();
        for turn in 0..splits_left.min(MAX_SPECULATIVE) {
            let Some((_, at)) = heap.pop().filter(|_| wanted > 0) else { break };
            let node = &self.nodes[at];
            let gain = node.best.as_ref().map_or(0.0, |(_, gain)| *gain);
            if !self.is_likely(gain, turn, splits_left) {
                break;
            }
            match node.children {
                Some(first) => {
                    heap.extend((first..first + 2).filter_map(|at| Some((self.priority(at)?, at))))
                }
                None => {
                    batch.push(at);
                    wanted = wanted.saturating_sub(work(at));
                }
            }
        }
        batch
    }

    /// Whether to expect the split of a leaf that has this `turn` among the `splits_left`. An early
    /// turn needs less of a gain. The factors, on the least gain in the tree before, gave the
    /// shortest critical paths in `benches/bench_cores.py`.
    fn is_likely(&self, gain: f64, turn: usize, splits_left: usize) -> bool {
        let (early_turns, if_early, otherwise) = match self.shards.threads {
            _ if self.shards.is_remote() => (splits_left.div_ceil(2), 0.0, 1.1),
            ..=FEW_THREADS => (splits_left.div_ceil(4), 1.0, 1.4),
            _ => (splits_left.div_ceil(2), 0.8, 1.1),
        };
        self.params.max_leaf_nodes.is_none()
            || (turn < early_turns && gain >= if_early * self.likely_gain)
            || (self.likely_gain > 0.0 && gain >= otherwise * self.likely_gain)
    }

    /// Makes the shards' leaves those of the tree, whose nodes are `leaves`.
    fn undo_speculation(&mut self, leaves: &[usize]) -> Result<()> {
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

    /// Has the shards split a `batch` of nodes, and searches their children if the tree `goes_on`.
    fn split(&mut self, batch: &[usize], goes_on: bool) -> Result<()> {
        let (mut splits, mut summed) = (SmallVec::<_, 1>::new(), SmallVec::<_, 1>::new());
        let (mut families, mut rows) = (SmallVec::<_, 1>::new(), 0);
        let quantizer = self.limits.quantizer;
        let count = |node: &Node| quantizer.count(node.sums.total);
        for &parent in batch {
            let (node, first) = (&self.nodes[parent], self.nodes.len());
            let Some((best, _)) = &node.best else { continue };
            rows += count(node) as usize;
            splits.push(best.clone().into_split(node.shard_leaf));
            self.add_children(parent)?;
            let right_is_smaller =
                usize::from(count(&self.nodes[first + 1]) < count(&self.nodes[first]));
            let (smaller, larger) = (first + right_is_smaller, first + 1 - right_is_smaller);
            // The larger child's histogram starts as its parent's.
            let histogram = self.nodes[parent].histogram.take();
            if goes_on && self.may_split(&self.nodes[larger]) {
                self.nodes[larger].histogram = histogram;
                summed.push(self.nodes[smaller].shard_leaf);
                let (smaller, larger) = (self.id(smaller), self.id(larger));
                families.push(Family::Children { parent, smaller, larger });
            }
        }
        self.shards.tell(&SplitLeaves { splits: splits[..].into(), rows })?;
        if families.is_empty() {
            return Ok(());
        }
        let gradients = self.gradients;
        let histograms =
            self.shards.ask(&SumHistograms { leaves: summed[..].into(), gradients })?;
        for (family, histogram) in families.iter().zip(histograms.0) {
            self.nodes[family.summed().node].histogram = Some(histogram);
        }
        self.sparse.prepare(self.shards, &families, gradients)?;
        self.search(&families)
    }

    fn may_split(&self, node: &Node) -> bool {
        self.limits.quantizer.count(node.sums.total) / 2 >= self.limits.min_rows
            && self.params.max_depth.is_none_or(|most| node.depth < most)
    }

    /// Appends the two children that a node's best split makes.
    fn add_children(&mut self, at: usize) -> Result<()> {
        let (parent, first) = (&self.nodes[at], self.nodes.len());
        let &Node { sums: LeafSums { total, bounds }, depth, seed, shard_leaf, .. } = parent;
        let Some((best, _)) = &parent.best else { unreachable!("the node has a split") };
        let (column, constraints) =
            (&self.shards.setting.binning.columns[best.column], &self.params.constraints);
        let totals = [best.left, total - best.left];
        let steps = totals.map(|total| self.limits.step(total, bounds));
        let bounds = divide(bounds, steps, constraints.split_direction(column, &best.test));
        let mut path = parent.path.clone();
        if constraints.limits_interactions() && !path.contains(&column.position) {
            path.push(column.position);
        }
        self.nodes[at].children = Some(first);
        self.nodes.try_reserve(2)?;
        // In the shards, the left child keeps its parent's number and the right takes the next.
        let shard_leaves = [shard_leaf, first.div_ceil(2)];
        self.nodes.extend((0..2).map(|side| Node {
            sums: LeafSums { total: totals[side], bounds: bounds[side] },
            depth: depth + 1,
            seed: Random::new(seed, 1 + side as u64).bits(),
            path: path.clone(),
            shard_leaf: shard_leaves[side],
            best: None,
            histogram: None,
            children: None,
        }));
        Ok(())
    }

    /// Finds the best split of the root, or of each child in some families.
    fn search(&mut self, families: &[Family]) -> Result<()> {
        let (limits, params, binning) = (self.limits, self.params, self.shards.setting.binning);
        let sides = |family: &Family| {
            let mut members = family.members().map(|id| id.node);
            [members.next(), members.next()]
        };
        let mut histograms = SmallVec::<_, 1>::from_iter(
            families.iter().map(|family| sides(family).map(|at| self.nodes[at?].histogram.take())),
        );
        let searched =
            |at: Option<usize>| Some(&self.nodes[at?]).filter(|node| self.may_split(node));
        let masks = SmallVec::<_, 1>::from_iter(families.iter().map(|family| {
            let mask =
                |node: &Node| params.allowed_columns(&node.path, node.seed, &binning.positions);
            sides(family).map(|at| searched(at).and_then(mask))
        }));
        let searches =
            SmallVec::<_, 1>::from_iter(families.iter().zip(&masks).map(|(family, masks)| {
                [0, 1].map(|side| {
                    let &Node { sums: LeafSums { total, bounds }, seed, .. } =
                        searched(sides(family)[side])?;
                    let scan = Scan { limits, total, bounds, seed, best: None, rival_score: 0.0 };
                    Some(LeafSearch { scan, allowed: masks[side].as_deref() })
                })
            }));
        let pairs = histograms.iter_mut().zip(&searches).map(|(own, searches)| {
            let [summed, other] = own.each_mut().map(|own| own.as_deref_mut().unwrap_or_default());
            Siblings { summed, other, searches }
        });
        let mut dense = dense_search::search(self.shards, pairs, &params.constraints)?;

        let each = families.iter().zip(&searches).zip(dense.chunks_mut(binning.blocks.len()));
        for (((&family, searches), dense), histograms) in each.zip(&mut histograms) {
            let mut sparse =
                self.sparse.search(self.shards, family, searches, &params.constraints)?;
            for (side, id) in family.members().enumerate() {
                let Some(LeafSearch { scan, .. }) = &searches[side] else { continue };
                let found = dense.iter_mut().chain(&mut sparse);
                let mut offers: SmallVec<_, 4> = found.filter_map(|own| own[side].take()).collect();
                offers.sort_by_key(|offer| binning.columns[offer.column].precedence());
                let mut scan = scan.clone();
                offers.into_iter().for_each(|offer| scan.offer(offer));
                if let Some(best) = scan.best.take() {
                    let (gain, node) =
                        (best.score - scan.unsplit_score(), &mut self.nodes[id.node]);
                    (node.best, node.histogram) = (Some((best, gain)), histograms[side].take());
                }
            }
        }
        Ok(())
    }
}
