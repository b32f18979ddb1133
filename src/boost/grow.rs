//! One tree, leaf by leaf: the leaf whose split gains most goes next (Shi 2007; Ke et al. 2017).
//!
//! Only the smaller child's rows are summed; its sibling's histogram is the parent's less that.
//! When the rows are far away, the leaves that look likely to get a turn are split ahead of it,
//! several in one call, and those that never do are joined again. The tree is the same.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use smallvec::SmallVec;

use super::histogram::Cell;
use super::lists::Split;
use super::scan::{Candidate, Limits, Scan};
use super::shard::Order;
use super::shards::{Shards, Step};
use super::thin_search::{Asked, ThinSearch};
use super::{Params, panels};
use crate::error::Result;
use crate::memory::{push, zeroed_in_huge_pages};
use crate::random::Random;
use crate::split::monotone::{UNBOUNDED, divide};

/// The most leaves that are split ahead of their turn in one call.
const MOST_AHEAD: usize = 64;

#[derive(Clone)]
pub struct Leaf {
    pub total: Cell,
    /// The least and greatest step that the monotone constraints leave it.
    pub bounds: [f64; 2],
    depth: usize,
    /// Names its random stream, and follows from the path to it.
    seed: u64,
    /// The distinct columns on its path, if interactions are constrained.
    path: Vec<usize>,
}

/// Splits in the order in which they were made, and the leaves that they leave.
pub struct Grown {
    pub splits: Vec<Split>,
    /// For each split, its gain, and whether it saw missing values.
    pub notes: Vec<(f64, bool)>,
    pub leaves: Vec<Leaf>,
}

/// A leaf of the tree, or one that a split made ahead of its turn.
struct Node {
    leaf: Leaf,
    /// The shards' number for it.
    slot: usize,
    /// Its best split and that split's gain, and until it is split its histogram.
    best: Option<(Candidate, f64)>,
    cells: Vec<Cell>,
    /// The first of its children, once the shards have split it.
    children: Option<usize>,
}

pub struct Grower<'a> {
    params: &'a Params,
    spare: Vec<Vec<Cell>>,
    thin: ThinSearch,
    nodes: Vec<Node>,
    /// The leaves that could be split, by priority and number, and their nodes.
    queue: BTreeMap<(u64, Reverse<usize>), usize>,
}

impl<'a> Grower<'a> {
    pub fn new(params: &'a Params) -> Self {
        Self {
            params,
            spare: Vec::new(),
            thin: ThinSearch::default(),
            nodes: Vec::new(),
            queue: BTreeMap::new(),
        }
    }

    pub fn grow(
        &mut self,
        shards: &mut Shards,
        output: usize,
        limits: &Limits,
        seed: u64,
    ) -> Result<Grown> {
        let most_leaves = self.params.max_leaf_nodes.unwrap_or(usize::MAX);
        self.plant(shards, output, limits, seed)?;
        let (mut splits, mut notes, mut leaves) = (Vec::new(), Vec::new(), vec![0]);
        self.enqueue(0, 0);
        while let Some(((_, Reverse(leaf)), at)) = self.queue.pop_last() {
            let turns = most_leaves - leaves.len() - 1;
            // A large step checks for itself.
            if leaves.len() % 16 == 1 {
                shards.setting.job.check()?;
            }
            if self.nodes[at].children.is_none() {
                let mut batch =
                    if shards.are_away() { self.likely(turns) } else { SmallVec::new() };
                batch.push(at);
                self.expand(shards, output, limits, &batch, turns > 0)?;
            }
            let node = &mut self.nodes[at];
            let (Some((best, gain)), Some(first)) = (node.best.take(), node.children) else {
                unreachable!("a leaf in the queue has a split")
            };
            push(&mut notes, (gain, best.missing_right.is_some()))?;
            push(&mut splits, best.split(leaf))?;
            leaves[leaf] = first;
            push(&mut leaves, first + 1)?;
            self.enqueue(leaf, first);
            self.enqueue(leaves.len() - 1, first + 1);
            // Leaves too far down the queue to get a turn give up their memory.
            while self.queue.len() > turns
                && let Some((_, at)) = self.queue.pop_first()
            {
                self.release(at);
            }
        }
        if shards.are_away() {
            let last = |at: usize| {
                std::iter::successors(Some(at), |&at| Some(self.nodes[at].children? + 1)).last()
            };
            let spans =
                leaves.iter().map(|&at| [at, last(at).unwrap_or(at)].map(|at| self.nodes[at].slot));
            shards.order(&Order::Regroup(spans.collect()))?;
            (0..self.nodes.len()).for_each(|at| self.release(at));
        }
        Ok(Grown {
            splits,
            notes,
            leaves: leaves.iter().map(|&at| self.nodes[at].leaf.clone()).collect(),
        })
    }

    /// Sums and searches the root.
    fn plant(
        &mut self,
        shards: &mut Shards,
        output: usize,
        limits: &Limits,
        seed: u64,
    ) -> Result<()> {
        let mut steps =
            [Step { split: None, rows: shards.rows, sum: Some((0, self.histogram(shards)?)) }];
        shards.step(&mut steps, output, limits.grid)?;
        let (cells, last) = (
            steps[0].sum.take().unwrap_or_default().1,
            shards.setting.binning.columns[0].cells.end - 1,
        );
        let total = shards.others.iter().fold(cells[last], |sum, other| sum + other[last]);
        let leaf = Leaf { total, bounds: UNBOUNDED, depth: 0, seed, path: Vec::new() };
        self.nodes.clear();
        self.nodes.push(Node { leaf, slot: 0, best: None, cells: Vec::new(), children: None });
        self.thin.prepare(shards, [(None, [0; 2])].into_iter(), (output, limits.grid))?;
        self.search(shards, (output, limits), None, &mut [(0, cells)])
    }

    /// Gains are positive, so their bits are in their order. Without a limit every leaf gets its
    /// turn, and going depth first holds the fewest histograms.
    fn priority(&self, at: usize) -> Option<u64> {
        let (node, limited) = (&self.nodes[at], self.params.max_leaf_nodes.is_some());
        node.best
            .as_ref()
            .map(|(_, gain)| if limited { gain.to_bits() } else { node.leaf.depth as u64 })
    }

    fn enqueue(&mut self, leaf: usize, at: usize) {
        self.queue.extend(self.priority(at).map(|priority| ((priority, Reverse(leaf)), at)));
    }

    fn release(&mut self, at: usize) {
        self.spare.extend(
            Some(std::mem::take(&mut self.nodes[at].cells)).filter(|cells| !cells.is_empty()),
        );
    }

    /// The unsplit nodes among those that would get the next of the `turns`, if no better appeared.
    fn likely(&self, turns: usize) -> SmallVec<usize, 1> {
        let mut heap: BinaryHeap<_> = self.queue.iter().map(|(key, &at)| (key.0, at)).collect();
        let mut found = SmallVec::new();
        for _ in 0..turns.div_ceil(2).min(MOST_AHEAD) {
            let Some((_, at)) = heap.pop() else { break };
            match self.nodes[at].children {
                Some(first) => {
                    heap.extend((first..first + 2).filter_map(|at| Some((self.priority(at)?, at))))
                }
                None => found.push(at),
            }
        }
        found
    }

    /// Has the shards split some nodes. Their children are searched if there is `more` to come.
    fn expand(
        &mut self,
        shards: &mut Shards,
        output: usize,
        limits: &Limits,
        batch: &[usize],
        more: bool,
    ) -> Result<()> {
        let (mut steps, mut pairs) = (SmallVec::<Step, 1>::new(), SmallVec::<_, 1>::new());
        for &at in batch {
            let (Node { leaf, slot, best, .. }, first) = (&self.nodes[at], self.nodes.len());
            let Some((best, _)) = best else { continue };
            let (slots, count) =
                ([*slot, first.div_ceil(2)], |leaf: &Leaf| limits.grid.count(leaf.total));
            let (children, split, rows) = (
                self.children(shards, limits, leaf, best),
                best.clone().split(*slot),
                count(leaf) as usize,
            );
            let smaller = usize::from(count(&children[1]) < count(&children[0]));
            let sums = more && self.may_split(limits, &children[1 - smaller]);
            for (leaf, slot) in children.into_iter().zip(slots) {
                push(
                    &mut self.nodes,
                    Node { leaf, slot, best: None, cells: Vec::new(), children: None },
                )?;
            }
            self.nodes[at].children = Some(first);
            let sum = if sums { Some((slots[smaller], self.histogram(shards)?)) } else { None };
            steps.push(Step { split: Some(split), rows, sum });
            pairs.push((at, first + smaller, first + 1 - smaller));
        }
        shards.step(&mut steps, output, limits.grid)?;
        let searched = steps.iter().zip(&pairs).filter(|(step, _)| step.sum.is_some());
        let families = searched.map(|(_, &(at, smaller, larger))| {
            (Some(at), [smaller, larger].map(|child| self.nodes[child].slot))
        });
        self.thin.prepare(shards, families, (output, limits.grid))?;
        for (step, (at, smaller, larger)) in steps.into_iter().zip(pairs) {
            let Some((_, cells)) = step.sum else {
                self.release(at);
                continue;
            };
            let parent = std::mem::take(&mut self.nodes[at].cells);
            self.search(
                shards,
                (output, limits),
                Some(at),
                &mut [(smaller, cells), (larger, parent)],
            )?;
        }
        Ok(())
    }

    fn histogram(&mut self, shards: &Shards) -> Result<Vec<Cell>> {
        self.spare.pop().map_or_else(|| zeroed_in_huge_pages(shards.setting.binning.cells), Ok)
    }

    fn may_split(&self, limits: &Limits, leaf: &Leaf) -> bool {
        limits.grid.count(leaf.total) / 2 >= limits.min_rows
            && self.params.max_depth.is_none_or(|most| leaf.depth < most)
    }

    fn children(
        &self,
        shards: &Shards,
        limits: &Limits,
        parent: &Leaf,
        best: &Candidate,
    ) -> [Leaf; 2] {
        let column = &shards.setting.binning.columns[best.column];
        let position = column.position;
        let totals = [best.left, parent.total - best.left];
        let steps = totals.map(|total| limits.step(total, parent.bounds));
        let bounds = divide(parent.bounds, steps, self.params.order(column, &best.rule));
        let mut path = parent.path.clone();
        if (self.params.pairwise || !self.params.interactions.is_empty())
            && !path.contains(&position)
        {
            path.push(position);
        }
        [0, 1].map(|side| Leaf {
            total: totals[side],
            bounds: bounds[side],
            depth: parent.depth + 1,
            seed: Random::new(parent.seed, 1 + side as u64).bits(),
            path: path.clone(),
        })
    }

    /// Which of the columns at some rising `positions` a leaf may test, unless all.
    fn allowed(&self, leaf: &Leaf, positions: &[usize]) -> Option<SmallVec<bool, 128>> {
        let Params { interactions, pairwise, max_features, .. } = self.params;
        let holds_path =
            |group: &&Vec<usize>| leaf.path.iter().all(|column| group.contains(column));
        let (columns, rank) = (positions.len(), |at: &usize| positions.binary_search(at).ok());
        let mut choice: SmallVec<usize, 64> = match leaf.path.len() {
            2 if *pairwise => leaf.path.iter().filter_map(rank).collect(),
            1.. if !pairwise => {
                interactions.iter().filter(holds_path).flatten().filter_map(rank).collect()
            }
            _ if *max_features < 1.0 => (0..columns).collect(),
            _ => return None,
        };
        choice.sort_unstable();
        choice.dedup();
        let count = (max_features * choice.len() as f64 * (1.0 - 1e-12)).ceil() as usize;
        Random::new(leaf.seed, 0).shuffle(&mut choice, count);
        let mut allowed: SmallVec<_, _> = std::iter::repeat_n(false, columns).collect();
        choice[..count].iter().for_each(|&column| allowed[column] = true);
        Some(allowed)
    }

    /// Finds the best splits of the leaf just summed and, given its `parent`'s histogram, of its
    /// sibling.
    fn search(
        &mut self,
        shards: &Shards,
        (output, limits): (usize, &Limits),
        parent: Option<usize>,
        leaves: &mut [(usize, Vec<Cell>)],
    ) -> Result<()> {
        let (mut scans, mut allowed) = ([None, None], [None, None]);
        for (at, (node, _)) in leaves.iter().enumerate() {
            let leaf @ &Leaf { total, bounds, seed, .. } = &self.nodes[*node].leaf;
            if self.may_split(limits, leaf) {
                scans[at] = Some(Scan { limits, total, bounds, seed, best: None });
                allowed[at] = self.allowed(leaf, &shards.setting.binning.positions);
            }
        }
        let (binning, params) = (shards.setting.binning, self.params);
        let allowed = allowed.each_ref().map(Option::as_deref);
        let mut found = panels::search(shards, leaves, &scans, allowed, params)?;
        if !binning.thin.is_empty() {
            let asked =
                leaves.iter().zip(&scans).zip(allowed).map(|((&(node, _), scan), allowed)| Asked {
                    node,
                    slot: self.nodes[node].slot,
                    scan: scan.clone(),
                    allowed,
                });
            let asked: Vec<_> = asked.collect();
            found.extend(self.thin.search(
                shards,
                (output, limits.grid),
                parent,
                &asked,
                params,
            )?);
        }
        for (side, (scan, (at, cells))) in scans.into_iter().zip(leaves).enumerate() {
            let mut offers: SmallVec<_, 2> =
                found.iter_mut().filter_map(|bests| bests[side].take()).collect();
            offers.sort_by_key(|offer| binning.columns[offer.column].precedence());
            let node = &mut self.nodes[*at];
            node.best = scan.and_then(|mut scan| {
                offers.into_iter().for_each(|offer| scan.offer(offer));
                let gain = scan.best.as_ref()?.merit - scan.own_score();
                Some((scan.best?, gain))
            });
            node.cells = std::mem::take(cells);
            if node.best.is_none() {
                self.release(*at);
            }
        }
        Ok(())
    }
}
