//! From a grown tree to a stored one: real thresholds, and leaves that sum up their rows.

use std::ops::Range;

use super::{Branch, Grown, Learner, Rule};
use crate::data::Row;
use crate::error::Result;
use crate::impurity::Moments;
use crate::memory::{collect, zeroed};
use crate::model::{Builder, Cover, Leaf, Share, Step, Test, Tree};

impl Grown<'_> {
    /// Every node's range of rows, depth first, with its split unless it is a leaf.
    pub fn nodes(&self) -> impl Iterator<Item = (Range<usize>, Option<&Branch>)> {
        let mut pending = vec![(0, self.rows.len() as u32)];
        let mut branches = self.branches.iter().peekable();
        std::iter::from_fn(move || {
            let (start, end) = pending.pop()?;
            let branch = branches.next_if(|branch| (branch.start, branch.end) == (start, end));
            if let Some(branch) = branch {
                pending.extend([(branch.middle, end), (start, branch.middle)]);
            }
            Some((start as usize..end as usize, branch))
        })
    }
}

/// Sums up rows as a leaf.
pub struct Summariser<'a> {
    weights: Option<&'a [f64]>,
    /// A weight for each class, in parts that rows take in turn so that their additions overlap.
    /// All zero between leaves, and empty for a numeric target.
    totals: Vec<[f64; 4]>,
    shares: Vec<Share>,
}

impl<'a> Summariser<'a> {
    pub fn new(grown: &Grown<'a>) -> Result<Self> {
        let totals = zeroed(grown.objective.classes.unwrap_or(0) as usize)?;
        Ok(Self { weights: grown.objective.weights, totals, shares: Vec::new() })
    }

    /// Values are multiplied by `scale`.
    #[inline]
    pub fn leaf(&mut self, rows: &[Row], scale: f64) -> (Leaf<'_>, Cover) {
        let cover = |weight, variance| Cover { rows: rows.len() as u32, weight, variance };
        if self.totals.is_empty() {
            let each = rows.iter().map(|row| Moments::of(row.value(), row.weight(self.weights)));
            let all = each.fold(Moments::default(), Moments::merge);
            return (
                Leaf::Value(all.mean * scale),
                cover(all.weight, all.variance() * scale * scale),
            );
        }
        if rows.iter().all(|row| row.target == rows[0].target) {
            let weight = rows.iter().map(|row| row.weight(self.weights)).sum();
            return (Leaf::Class(rows[0].target as u32), cover(weight, 0.0));
        }
        for (at, row) in rows.iter().enumerate() {
            self.totals[row.target as usize][at % 4] += row.weight(self.weights);
        }
        self.shares.clear();
        let classes = self.totals.len();
        let mut take = |class: usize| {
            let share = std::mem::take(&mut self.totals[class]).iter().sum();
            self.shares.extend((share > 0.0).then_some(Share { class: class as u32, share }));
        };
        if classes <= rows.len() {
            (0..classes).for_each(take);
        } else {
            rows.iter().for_each(|row| take(row.target as usize));
            self.shares.sort_unstable_by_key(|share| share.class);
        }
        let weight: f64 = self.shares.iter().map(|share| share.share).sum();
        self.shares.iter_mut().for_each(|share| share.share /= weight);
        (Leaf::Shares(self.shares.as_slice().into()), cover(weight, 0.0))
    }
}

impl Learner<'_> {
    pub(super) fn finish(&self, grown: &Grown) -> Result<Tree> {
        // In a loop of their own, the cache misses of these lookups overlap.
        let tests = collect(grown.branches.iter().map(|branch| match branch.rule {
            Rule::Between(below, above) => {
                Test::Threshold(self.data.threshold(branch.column as usize, below, above))
            }
            Rule::Threshold(threshold) => Test::Threshold(threshold),
            Rule::Subset(ref levels) => Test::Subset(levels.as_ref().into()),
        }))?;
        let mut tests = tests.into_iter();
        let mut builder = Builder::new(self.schema, 2 * grown.branches.len() as u32 + 1)?;
        let mut summariser = Summariser::new(grown)?;
        let mut gains: Vec<f64> = zeroed(self.schema.levels.len())?;
        for (range, branch) in grown.nodes() {
            builder.add(&match branch.and_then(|branch| Some((branch, tests.next()?))) {
                Some((&Branch { column, missing_right, gain, .. }, test)) => {
                    gains[column as usize] += gain;
                    Step::Split { column, test, missing_right }
                }
                None => {
                    let (leaf, cover) = summariser.leaf(&grown.rows[range], self.scale);
                    Step::Leaf(leaf, cover)
                }
            })?;
        }
        builder.finish((0..).zip(gains).filter(|gain| gain.1 > 0.0).collect())
    }

    /// The leaves' impurities, averaged by weight.
    pub(super) fn leaf_impurity(&self, grown: &Grown) -> Result<f64> {
        let mut summariser = Summariser::new(grown)?;
        let risks =
            grown.nodes().filter(|node| node.1.is_none()).map(|(range, _)| {
                match summariser.leaf(&grown.rows[range], 1.0) {
                    (Leaf::Shares(shares), cover) => {
                        cover.weight
                            * self.params.impurity.of_classes(shares.iter().map(|s| s.share))
                    }
                    (_, cover) => cover.weight * cover.variance,
                }
            });
        Ok(risks.sum::<f64>() / grown.weight)
    }
}
