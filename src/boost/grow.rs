//! One tree, leaf by leaf: the leaf whose split gains most goes next (Shi 2007; Ke et al. 2017).
//!
//! Only the smaller child's rows are summed; its sibling's histogram is the parent's less that.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fearless_simd::dispatch;

use super::Params;
use super::histogram::Cell;
use super::lists::Split;
use super::scan::{Candidate, Limits, Scan};
use super::shards::{LEAST_SHARED_WORK, Shards};
use crate::error::Result;
use crate::lanes::LEVEL;
use crate::memory::{prefetch, push, zeroed_in_huge_pages};
use crate::random::Random;

#[derive(Clone)]
pub struct Leaf {
    pub total: Cell,
    /// The least and greatest step that the monotone constraints leave it.
    pub bounds: [f64; 2],
    depth: usize,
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

/// A leaf's best split, its gain, and the leaf's histogram.
type Waiting = (Candidate, f64, Vec<Cell>);

pub struct Grower<'a> {
    params: &'a Params,
    spare: Vec<Vec<Cell>>,
    /// The leaves that could be split, by priority.
    queue: BTreeMap<(u64, Reverse<usize>), Waiting>,
}

impl<'a> Grower<'a> {
    pub fn new(params: &'a Params) -> Self {
        Self { params, spare: Vec::new(), queue: BTreeMap::new() }
    }

    pub fn grow(
        &mut self,
        shards: &mut Shards,
        output: usize,
        limits: &Limits,
        mut random: Random,
    ) -> Result<Grown> {
        let (grid, most_leaves) = (limits.grid, self.params.max_leaf_nodes.unwrap_or(usize::MAX));
        let mut cells = self.histogram(shards)?;
        shards.step(None, shards.rows, Some((0, output, grid)), &mut cells)?;
        let last = shards.binning.columns[0].cells.end - 1;
        let total = shards.others.iter().fold(cells[last], |sum, other| sum + other[last]);
        let root =
            Leaf { total, bounds: [f64::NEG_INFINITY, f64::INFINITY], depth: 0, path: Vec::new() };
        let mut tree = Grown { splits: Vec::new(), notes: Vec::new(), leaves: vec![root] };
        self.search(shards, limits, &tree, vec![(0, cells)], &mut random)?;

        while let Some(((_, Reverse(leaf)), (best, gain, parent))) = self.queue.pop_last() {
            shards.job.check()?;
            let rows = grid.count(tree.leaves[leaf].total) as usize;
            let new = tree.leaves.len();
            let [left, right] = self.children(shards, limits, &tree.leaves[leaf], &best);
            let left_is_smaller = grid.count(left.total) <= grid.count(right.total);
            let (smaller, larger) = if left_is_smaller { (leaf, new) } else { (new, leaf) };
            tree.leaves[leaf] = left;
            push(&mut tree.leaves, right)?;
            let missing_right = best.missing_right.unwrap_or(true);
            let split = Split { leaf, column: best.column, rule: best.rule, missing_right };
            if tree.leaves.len() < most_leaves && self.may_split(limits, &tree.leaves[larger]) {
                let mut cells = self.histogram(shards)?;
                shards.step(Some(&split), rows, Some((smaller, output, grid)), &mut cells)?;
                self.search(
                    shards,
                    limits,
                    &tree,
                    vec![(smaller, cells), (larger, parent)],
                    &mut random,
                )?;
            } else {
                shards.step(Some(&split), rows, None, &mut [])?;
                self.spare.push(parent);
            }
            push(&mut tree.splits, split)?;
            push(&mut tree.notes, (gain, best.missing_right.is_some()))?;
            // Leaves too far down the queue to get a turn give up their memory.
            while self.queue.len() > most_leaves - tree.leaves.len() {
                self.spare.extend(self.queue.pop_first().map(|(_, (_, _, cells))| cells));
            }
        }
        Ok(tree)
    }

    fn histogram(&mut self, shards: &Shards) -> Result<Vec<Cell>> {
        self.spare.pop().map_or_else(|| zeroed_in_huge_pages(shards.binning.cells), Ok)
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
        let column = &shards.binning.columns[best.column];
        let position = column.position;
        let totals = [best.left, parent.total - best.left];
        let middle =
            totals.iter().map(|&total| limits.step(total, parent.bounds)).sum::<f64>() / 2.0;
        let bounds = divide(parent.bounds, middle, self.params.order(column, &best.rule));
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
            path: path.clone(),
        })
    }

    /// Which of the table's columns a leaf may test, unless all.
    fn allowed(&self, leaf: &Leaf, columns: usize, random: &mut Random) -> Option<Vec<bool>> {
        let Params { interactions, pairwise, max_features, .. } = self.params;
        let holds_path =
            |group: &&Vec<usize>| leaf.path.iter().all(|column| group.contains(column));
        let mut choice: Vec<_> = match leaf.path.len() {
            2 if *pairwise => leaf.path.clone(),
            1.. if !pairwise => interactions.iter().filter(holds_path).flatten().copied().collect(),
            _ if *max_features < 1.0 => (0..columns).collect(),
            _ => return None,
        };
        choice.sort_unstable();
        choice.dedup();
        let count = (max_features * choice.len() as f64 * (1.0 - 1e-12)).ceil() as usize;
        random.shuffle(&mut choice, count);
        let mut allowed = vec![false; columns];
        choice[..count].iter().for_each(|&column| allowed[column] = true);
        Some(allowed)
    }

    /// Queues the best splits of the leaf just summed and, given its parent's histogram, of its
    /// sibling. Each panel is merged, subtracted and scanned while it is in cache.
    fn search(
        &mut self,
        shards: &mut Shards,
        limits: &Limits,
        tree: &Grown,
        mut leaves: Vec<(usize, Vec<Cell>)>,
        random: &mut Random,
    ) -> Result<()> {
        let (binning, params) = (shards.binning, self.params);
        let mut scans = [None, None];
        for (scan, (leaf, _)) in scans.iter_mut().zip(&leaves) {
            let leaf = &tree.leaves[*leaf];
            *scan = self.may_split(limits, leaf).then(|| {
                let allowed = self.allowed(leaf, binning.columns.len(), random);
                (Scan { limits, total: leaf.total, bounds: leaf.bounds, best: None }, allowed)
            });
        }
        let (summed, parent) = leaves.split_at_mut(1);
        let parent = parent.first_mut().map_or(&mut [][..], |parent| &mut parent.1);
        let parts = binning.parts(&mut summed[0].1).zip(binning.parts(parent)).zip(&binning.panels);
        let found = shards.job.map_if(binning.cells >= LEAST_SHARED_WORK, parts, |((own, sibling), group)| {
 let panel = &group.columns;
            let mut mine = [0, 1].map(|at| scans[at].as_ref().map(|(scan, allowed)| (scan.clone(), allowed)));
            let first = binning.columns[panel.start].cells.start;
            dispatch!(*LEVEL, simd => for (at, column) in panel.clone().zip(&binning.columns[panel.clone()]) {
                let cells = column.cells.start - first..column.cells.end - first;
                let own = &mut own[cells.clone()];
                for other in &shards.others {
                    own.iter_mut().zip(&other[column.cells.clone()]).for_each(|(own, other)| *own = *own + *other);
                }
                // The next column arrives from memory while this one is scanned.
                for ahead in (cells.end..cells.end + cells.len()).step_by(4) {
                    prefetch(sibling.as_ptr().wrapping_add(ahead));
                    prefetch(own.as_ptr().wrapping_add(ahead - cells.start));
                }
                let sibling = sibling.get_mut(cells).unwrap_or_default();
                sibling.iter_mut().zip(&*own).for_each(|(cell, own)| *cell = *cell - *own);
                for (scan, cells) in mine.iter_mut().zip([own, sibling]) {
                    if let Some((scan, allowed)) = scan && allowed.as_ref().is_none_or(|allowed| allowed[column.position]) {
                        scan.column(simd, (at, column), cells, params.direction(column.position));
                    }
                }
            });
            Ok(mine.map(|scan| scan.and_then(|(scan, _)| scan.best)))
        })?;
        for bests in found {
            for (scan, best) in scans.iter_mut().zip(bests) {
                scan.iter_mut().zip([best]).for_each(|((scan, _), best)| scan.offer(best));
            }
        }
        for (scan, (leaf, cells)) in scans.into_iter().zip(leaves) {
            match scan.and_then(|(scan, _)| Some((scan.own_score(), scan.best?))) {
                Some((own, best)) => {
                    // Gains are positive, so their bits are in their order. Without a limit every leaf
                    // gets its turn, and going depth first holds the fewest histograms.
                    let (gain, depth) = (best.merit - own, tree.leaves[leaf].depth as u64);
                    let priority = params.max_leaf_nodes.map_or(depth, |_| gain.to_bits());
                    self.queue.insert((priority, Reverse(leaf)), (best, gain, cells));
                }
                None => self.spare.push(cells),
            }
        }
        Ok(())
    }
}

/// The children's bounds, if a split that is monotone in `direction` parts them at `middle`.
pub fn divide([low, high]: [f64; 2], middle: f64, direction: i8) -> [[f64; 2]; 2] {
    match direction {
        0 => [[low, high]; 2],
        1.. => [[low, middle], [middle, high]],
        _ => [[middle, high], [low, middle]],
    }
}
