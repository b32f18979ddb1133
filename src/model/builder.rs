//! The one way to make a tree, for growers and files alike: a node at a time, depth first.
//!
//! Steps name no other node, so none can make a cycle or point outside the tree; whatever else
//! they index is checked against the schema.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::tree::Kind;
use super::{Cover, Fork, Leaf, Node, Schema, Test, Tree};
use crate::error::{Error, Result};
use crate::memory::{provide, push, with_capacity};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step<'a> {
    Leaf(Leaf<'a>, Cover),
    /// Its left subtree's steps follow, then its right's.
    Split {
        column: u32,
        test: Test<'a>,
        missing_right: bool,
    },
    /// Each branch's steps follow in turn.
    Fork {
        column: u32,
        fork: Cow<'a, Fork>,
    },
}

pub struct Builder<'a> {
    schema: &'a Schema,
    tree: Tree,
    nodes: u32,
    /// The nodes yet to be described, the next one last, with their depths.
    pending: Vec<(u32, u32)>,
}

#[inline]
pub(super) fn require(holds: bool, fault: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Damaged(fault)) }
}

/// Appends `items` to a tree's pool, and returns their range as a node's payload.
fn store<T: Copy>(pool: &mut Vec<T>, items: &[T]) -> Result<u64> {
    let start = pool.len() as u64;
    pool.try_reserve(items.len())?;
    pool.extend_from_slice(items);
    Ok(start << 32 | u64::from(u32::try_from(pool.len()).map_err(|_| Error::Memory)?))
}

impl<'a> Builder<'a> {
    /// Starts a tree that will have at most `nodes` nodes.
    pub fn new(schema: &'a Schema, nodes: u32) -> Result<Self> {
        schema.check(schema.levels.len())?;
        let mut tree = Tree {
            nodes: with_capacity(nodes as usize)?,
            covers: with_capacity(nodes.div_ceil(2) as usize)?,
            columns: schema.levels.len(),
            ..Tree::default()
        };
        tree.nodes.push(Node::default());
        Ok(Self { schema, tree, nodes: nodes.max(1), pending: vec![(0, 0)] })
    }

    #[inline(always)]
    pub fn add(&mut self, step: &Step) -> Result<()> {
        let (at, depth) = self.pending.pop().ok_or(Error::Damaged("a tree has spare nodes"))?;
        self.tree.depth = self.tree.depth.max(depth as usize);
        self.tree.nodes[at as usize] = match step {
            Step::Leaf(leaf, cover) => {
                push(&mut self.tree.covers, *cover)?;
                if self.tree.blends || at == 0 {
                    provide(&mut self.tree.parts, self.nodes as usize)?;
                    self.tree.parts[at as usize][1] = cover.weight;
                }
                self.leaf(leaf)?
            }
            &Step::Split { column, ref test, missing_right } => {
                let (kind, payload) = self.test(column, test)?;
                Node::split(kind, payload, column, missing_right, self.branch(at, depth, 2, false)?)
            }
            &Step::Fork { column, ref fork } => {
                let (kind, payload) = self.fork(column, fork)?;
                let offset = self.branch(at, depth, fork.branches(), true)?;
                Node::split(kind, payload, column, false, offset)
            }
        };
        Ok(())
    }

    /// Makes room for a node's children, and returns how far on they are.
    #[inline(always)]
    fn branch(&mut self, at: u32, depth: u32, count: usize, blends: bool) -> Result<u32> {
        require(at == 0 || blends == self.tree.blends, "a tree mixes forks with other tests")?;
        self.tree.blends = blends;
        let end = u32::try_from(self.tree.nodes.len() + count).map_err(|_| Error::Memory)?;
        require(end <= self.nodes, "a tree has spare nodes")?;
        let first = end - count as u32;
        for child in (first..end).rev() {
            self.tree.nodes.push(Node::default());
            push(&mut self.pending, (child, depth + 1))?;
        }
        Ok(first - at)
    }

    fn fork(&mut self, column: u32, fork: &Fork) -> Result<(Kind, u64)> {
        let levels = self.schema.levels.get(column as usize);
        let fits = self.schema.classes.is_some() && levels.is_some_and(|&levels| fork.fits(levels));
        require(fits, "a test does not fit its column")?;
        if let Fork::Threshold(threshold) = fork {
            return Ok((Kind::Threshold, threshold.to_bits()));
        }
        self.tree.tests_levels = true;
        push(&mut self.tree.forks, (fork.clone(), 0))?;
        Ok((Kind::Fork, self.tree.forks.len() as u64 - 1))
    }

    /// Works out from the leaves' weights how each fork shares out a missing value.
    fn weigh_forks(&mut self) {
        let tree = &mut self.tree;
        let mut parts = std::mem::take(&mut tree.parts);
        parts.truncate(tree.nodes.len());
        for at in (0..parts.len()).rev() {
            let children = &mut parts[tree.children(at)];
            let Some(first) = children.first() else { continue };
            let heavier = |best: (u32, f64), next: (u32, f64)| {
                if next.1 > best.1 * (1.0 + 1e-12) { next } else { best }
            };
            let weights = children.iter().map(|parts| parts[1]);
            let heaviest = (0..).zip(weights.clone()).fold((0, first[1]), heavier).0;
            let total: f64 = weights.sum();
            for [share, support] in children {
                *share = *support / total.max(f64::MIN_POSITIVE);
                *support = if *support > 0.0 { *support } else { total };
            }
            parts[at][1] = total;
            let node = &mut tree.nodes[at];
            match node.is(Kind::Fork) {
                true => tree.forks[node.payload as usize].1 = heaviest,
                false => node.word |= heaviest << 1,
            }
        }
        tree.parts = parts;
    }

    #[inline]
    fn leaf(&mut self, leaf: &Leaf) -> Result<Node> {
        let classes = self.schema.classes.unwrap_or(0);
        let targets = if classes == 0 { self.schema.targets } else { 0 };
        let (known, kind, payload) = match leaf {
            Leaf::Value(value) => (targets == 1, Kind::Value, value.to_bits()),
            Leaf::Values(values) => {
                let known = targets > 1 && values.len() == targets as usize;
                (known, Kind::Values, store(&mut self.tree.values, values)?)
            }
            Leaf::Class(class) => (*class < classes, Kind::Class, u64::from(*class)),
            Leaf::Shares(shares) => {
                let known = classes > 0 && shares.iter().all(|share| share.class < classes);
                (known, Kind::Shares, store(&mut self.tree.shares, shares)?)
            }
        };
        require(known, "a leaf does not fit the target")?;
        Ok(Node::leaf(kind, payload))
    }

    #[inline]
    fn test(&mut self, column: u32, test: &Test) -> Result<(Kind, u64)> {
        match (test, self.schema.levels.get(column as usize)) {
            (Test::Threshold(threshold), Some(None)) if !threshold.is_nan() => {
                Ok((Kind::Threshold, threshold.to_bits()))
            }
            (Test::Subset(levels), Some(Some(count))) => {
                let known = levels.is_sorted() && levels.last().is_some_and(|last| last < count);
                require(known, "a test has unknown levels")?;
                self.tree.tests_levels = true;
                let last = levels[levels.len() - 1] as usize;
                Ok(if last < 64 {
                    (Kind::Mask, levels.iter().fold(0, |mask, level| mask | 1 << level))
                } else if last / 32 <= levels.len() + 8 {
                    let mut words = vec![0; last / 32 + 2];
                    levels
                        .iter()
                        .for_each(|level| words[*level as usize / 32] |= 1 << (level % 32));
                    (Kind::Bits, store(&mut self.tree.levels, &words)?)
                } else {
                    (Kind::List, store(&mut self.tree.levels, levels)?)
                })
            }
            _ => Err(Error::Damaged("a test does not fit its column")),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.pending.is_empty()
    }

    /// Gives each node of a whole tree, depth first, an impurity and then its outputs. Medians and
    /// bounded values need that, since a split's do not follow from its leaves'.
    pub fn summarise(&mut self, summaries: Vec<f64>) -> Result<()> {
        let len = self.tree.nodes.len() * (1 + self.schema.outputs());
        require(summaries.is_empty() || summaries.len() == len, "a tree lacks summaries")?;
        self.tree.summaries = summaries;
        Ok(())
    }

    /// `gains` holds the total gain of each column that gains anything.
    pub fn finish(mut self, gains: Vec<(u32, f64)>) -> Result<Tree> {
        require(self.is_whole(), "a tree lacks nodes")?;
        let known = gains.iter().all(|gain| (gain.0 as usize) < self.tree.columns);
        require(known, "a gain belongs to no column")?;
        self.tree.gains = gains;
        self.weigh_forks();
        self.tree.shares.shrink_to_fit();
        self.tree.values.shrink_to_fit();
        self.tree.levels.shrink_to_fit();
        Ok(self.tree)
    }
}
