//! Leaf-wise growth: the leaf whose split gains most is split next (Shi 2007; Ke et al. 2017).
//!
//! Only the smaller child's histogram is built. Its sibling's is the parent's less that.

mod search;
mod speculation;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use self::search::small_rows;
use super::grown::{GrownTree, LeafSums, SplitStatistics};
use super::limits::Limits;
use super::params::TreeParams;
use super::scan::SplitCandidate;
use super::sparse_search::{Family, NodeId, SparseSearch};
use crate::boost::shard::requests::SplitLeaves;
use crate::boost::shard::{
    Histogram, MIN_PARALLEL_WORK, Shards, Source, SumHistograms, TreeGradients, TreeOutput,
};
use crate::error::Result;
use crate::memory::push;
use crate::random::Random;
use crate::split::monotone::{UNBOUNDED, divide};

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
    /// Kept while it may yet be split, unless it is small.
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
        let small_rows = small_rows(shards, params);
        let growth = Growth {
            small_rows,
            shards,
            gradients,
            limits,
            params,
            sparse,
            nodes,
            queue,
            likely_gain,
        };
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
    /// See [`small_rows`].
    small_rows: i64,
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
        let request = SumHistograms { leaves: (&[0]).into(), gradients: self.gradients };
        let built = self.shards.ask(&request)?;
        // Histograms are cumulative, so a column's last cell has every row.
        let total = built.0[0][self.shards.setting.binning.columns[0].cells.end - 1];
        self.nodes.push(Node {
            sums: LeafSums { total, bounds: UNBOUNDED },
            depth: 0,
            seed,
            path: Vec::new(),
            shard_leaf: 0,
            best: None,
            histogram: None,
            children: None,
        });
        self.search(&[Family::Root(self.id(0))], Source::Built(built), Vec::new())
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

    /// Has the shards split a `batch` of nodes, and searches their children if the tree `goes_on`.
    fn split(&mut self, batch: &[usize], goes_on: bool) -> Result<()> {
        let (mut splits, mut summed, mut rows) = (Vec::with_capacity(batch.len()), Vec::new(), 0);
        let (mut families, mut parents, mut small) = (Vec::new(), Vec::new(), Vec::new());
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
            let histogram = self.nodes[parent].histogram.take();
            if goes_on && self.may_split(&self.nodes[larger]) {
                let family =
                    Family::Children { parent, smaller: self.id(smaller), larger: self.id(larger) };
                let Some(histogram) = histogram else {
                    small.push(family);
                    continue;
                };
                parents.push(histogram);
                summed.push(self.nodes[smaller].shard_leaf);
                families.push(family);
            }
        }
        families.append(&mut small);
        self.shards.tell(&SplitLeaves { splits: splits[..].into(), rows })?;
        if families.is_empty() {
            return Ok(());
        }
        let request = SumHistograms { leaves: summed.into(), gradients: self.gradients };
        self.search(&families, Source::Rows(request), parents)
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
}
