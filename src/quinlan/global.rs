//! C5.0's last passes over a tree: pruning it as a whole, and merging like leaves.

use super::Learner;

use super::cases::Case;
use super::grow::Grower;
use super::node::{Node, Test};
use crate::error::Result;
use crate::memory::collect;
use crate::model::Fork;

/// A node, in depth-first order.
#[derive(Clone, Copy)]
struct Subtree {
    parent: usize,
    nodes: usize,
    /// The training errors that it saves over a leaf, and its leaves that are not empty.
    price: f64,
    leaves: f64,
    cut: bool,
}

impl Grower<'_> {
    /// Spends one standard error of the training errors on the subtrees that save fewest for each
    /// leaf. Tied subtrees go together. Errors are taken in single precision, as C5.0 has them,
    /// since it is their rounding that parts most ties between fractional weights.
    pub fn prune_globally(&self, root: &mut Node, cases: &[Case]) -> Result<()> {
        let errors =
            |node: &Node| f64::from(node.counts.total as f32 - node.counts.majority().1 as f32);
        let nodes = root.preorder()?;
        let mut all = collect(nodes.iter().map(|&(parent, node)| Subtree {
            parent,
            nodes: 1,
            price: 0.0,
            leaves: f64::from(node.is_leaf() && !self.learner.is_empty(node)),
            cut: false,
        }))?;
        for at in (0..all.len()).rev() {
            let (parent, node) = nodes[at];
            let below: f64 = node.children.iter().map(errors).sum();
            all[at].price += if node.is_leaf() { 0.0 } else { errors(node) - below };
            if at > 0 {
                let Subtree { nodes, price, leaves, .. } = all[at];
                let parent = &mut all[parent];
                (parent.nodes, parent.price, parent.leaves) =
                    (parent.nodes + nodes, parent.price + price, parent.leaves + leaves);
            }
        }
        let errors = self.training_errors(root, cases)?;
        let mut budget = (errors * (1.0 - errors / self.rows)).max(0.0).sqrt();
        loop {
            self.job.check()?;
            let cheapest = cheapest(&all, budget);
            budget -= cheapest.iter().map(|&at| all[at].price).sum::<f64>();
            if cheapest.is_empty() || budget < 0.0 {
                break;
            }
            cheapest.into_iter().for_each(|at| cut(&mut all, at));
        }
        let (mut pending, mut at) = (vec![root], 0);
        while let Some(node) = pending.pop() {
            if all[at].cut {
                node.cut_back();
            }
            at += if all[at].cut { all[at].nodes } else { 1 };
            pending.extend(node.children.iter_mut().rev());
        }
        Ok(())
    }
}

/// The affordable subtrees with the lowest price for each leaf saved, less any within another.
fn cheapest(all: &[Subtree], budget: f64) -> Vec<usize> {
    let (mut tied, mut least, mut at) = (Vec::<usize>::new(), f64::INFINITY, 0);
    while let Some(subtree) = all.get(at) {
        if subtree.leaves > 1.0 && subtree.price <= budget {
            let rate = subtree.price / (subtree.leaves - 1.0);
            if rate < least {
                (tied, least) = (vec![at], rate);
            } else if rate == least && tied.last().is_some_and(|&last| at >= last + all[last].nodes)
            {
                tied.push(at);
            }
        }
        at += if subtree.cut { subtree.nodes } else { 1 };
    }
    tied
}

fn cut(all: &mut [Subtree], mut at: usize) {
    let Subtree { price, leaves, .. } = all[at];
    all[at].cut = true;
    loop {
        (all[at].price, all[at].leaves) = (all[at].price - price, all[at].leaves - (leaves - 1.0));
        if at == 0 {
            return;
        }
        at = all[at].parent;
    }
}

impl Learner<'_> {
    /// Merges the leaves of one class under each test of levels.
    pub(super) fn merge_leaves(&self, root: &mut Node) {
        let mut pending = vec![root];
        while let Some(node) = pending.pop() {
            if let Some(Test { fork: Fork::Levels(_), .. }) = node.test {
                self.merge_children(node);
            }
            pending.extend(&mut node.children);
        }
    }

    fn merge_children(&self, node: &mut Node) {
        let (mut merged, mut places) = (std::collections::BTreeMap::new(), Vec::new());
        for child in std::mem::take(&mut node.children) {
            let class = if self.is_empty(&child) { &*node } else { &child }.counts.majority().0;
            let next = node.children.len();
            let place = if child.is_leaf() { *merged.entry(class).or_insert(next) } else { next };
            match node.children.get_mut(place) {
                Some(leaf) => leaf.counts = leaf.counts.plus(&child.counts, 1.0),
                None => node.children.push(child),
            }
            places.push(place as u32);
        }
        match node.test.as_mut().map(|test| &mut test.fork) {
            Some(Fork::Levels(map)) if node.children.len() > 1 => {
                map.listed.iter_mut().for_each(|(_, branch)| *branch = places[*branch as usize]);
                (map.other, map.branches) =
                    (places[map.other as usize], node.children.len() as u32);
            }
            _ => node.cut_back(),
        }
    }
}
