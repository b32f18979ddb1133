//! Asking a tree about its training cases, as prediction would.

use super::cases::Case;
use super::grow::Grower;
use super::node::Node;
use crate::error::Result;
use crate::model::Tree;
use crate::predict::blend::Blender;
use crate::predict::verdicts::{decide, majority};

pub struct Judge<'a> {
    grower: &'a Grower<'a>,
    pub tree: Tree,
    prior: Vec<f64>,
    default: usize,
}

impl<'a> Judge<'a> {
    pub fn new(grower: &'a Grower, root: &Node) -> Result<Self> {
        let (tree, prior) =
            (grower.learner.finish(root, grower.job)?, grower.learner.prior(&root.counts)?);
        Ok(Self { grower, tree, default: majority(&prior), prior })
    }

    /// The class that the subtree at `start` gives a case, if the column `hidden` is missing.
    pub fn classify(
        &self,
        blender: &mut Blender,
        start: usize,
        case: &Case,
        hidden: Option<usize>,
    ) -> u32 {
        let learner = self.grower.learner;
        let value = |column| match Some(column) == hidden {
            true => f64::NAN,
            false => learner.data.table.get(case.row as usize, column),
        };
        let (leaf, _) = blender.blend(&self.tree, start, learner.classes, value);
        decide(&leaf, &self.prior, self.default, learner.params.costs.as_deref()).0 as u32
    }

    /// The sum of `cost(case, class given)` over the cases that the tree gets wrong.
    pub fn cost(
        &self,
        cases: &[Case],
        hidden: Option<usize>,
        cost: impl Fn(&Case, u32) -> f64 + Sync,
    ) -> Result<f64> {
        let parts = self.grower.job.map_if(self.grower.spread, cases.chunks(1 << 12), |cases| {
            let mut blender = Blender::default();
            let guesses =
                cases.iter().map(|case| (case, self.classify(&mut blender, 0, case, hidden)));
            let wrong = guesses.filter(|(case, guess)| case.class != *guess);
            Ok(wrong.map(|(case, guess)| cost(case, guess)).sum::<f64>())
        })?;
        Ok(parts.into_iter().sum())
    }
}

impl Grower<'_> {
    /// The weight of the cases that a pruned tree gets wrong.
    pub fn training_errors(&self, root: &Node, cases: &[Case]) -> Result<f64> {
        if root.blended || self.learner.params.costs.is_some() {
            let weight = |case: &Case, _| case.weight / self.learner.costs.factor(case.class);
            return Judge::new(self, root)?.cost(cases, None, weight);
        }
        let leaves = root.preorder()?.into_iter().filter(|(_, node)| node.is_leaf());
        Ok(leaves.map(|(_, leaf)| leaf.counts.errors()).sum())
    }
}
