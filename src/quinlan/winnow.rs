//! C5.0's winnowing: a tree grown on half the cases shows which columns the other half can spare.

use super::cases::Case;
use super::grow::Grower;
use super::node::Node;
use crate::error::Result;
use crate::memory::{collect, push, zeroed};
use crate::model::Tree;
use crate::predict::blend::Blender;
use crate::predict::verdicts::{decide, majority};

/// A stored tree that is asked about training cases.
pub struct Judge<'a> {
    grower: &'a Grower<'a>,
    pub tree: Tree,
    prior: Vec<f64>,
    default: usize,
}

impl<'a> Judge<'a> {
    pub fn new(grower: &'a Grower, root: &Node) -> Result<Self> {
        let (tree, prior) = (grower.learner.finish(root)?, grower.learner.prior(&root.counts)?);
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

    /// The number of errors on some cases, or their cost.
    fn cost(&self, cases: &[Case], hidden: Option<usize>) -> f64 {
        let (learner, mut blender) = (self.grower.learner, Blender::default());
        let each = cases.iter().map(|case| {
            let guess = self.classify(&mut blender, 0, case, hidden);
            let at = case.class as usize * learner.classes + guess as usize;
            learner.params.costs.as_ref().map_or(f64::from(guess != case.class), |costs| costs[at])
        });
        each.sum()
    }
}

impl Grower<'_> {
    /// The columns worth keeping.
    pub fn winnow(&self, cases: &[Case]) -> Result<Vec<u32>> {
        let (mut turns, mut halves) = (zeroed::<usize>(self.learner.classes)?, [vec![], vec![]]);
        for case in cases {
            push(&mut halves[turns[case.class as usize] % 2], *case)?;
            turns[case.class as usize] += 1;
        }
        let ([training, testing], width) = (&halves, self.learner.attributes.len());
        let min_cases = (self.min_cases / 2.0).max(2.0);
        let rows = training.len() as f64;
        let trial = Self { min_cases, rows, gain_floor: false, progress_per_case: 0.0, ..*self };
        // A pruned tree, and the columns that it tested before pruning.
        let build = |columns: &[u32]| -> Result<_> {
            let (grower, mut cases) =
                (Grower { columns, ..trial }, collect(training.iter().copied())?);
            let mut root = grower.grow(&mut cases, 0)?;
            let tested = root.tested(width)?;
            grower.prune(&mut root, &mut cases, false)?;
            Ok((root, tested))
        };
        let (root, tested) = build(self.columns)?;
        let useful: Vec<_> =
            self.columns.iter().copied().filter(|&at| tested[at as usize]).collect();
        let (judge, tested) = (Judge::new(self, &root)?, root.tested(width)?);
        let cost = judge.cost(testing, None);
        let trusted = self.job.map_if(self.spread, &useful, |&column| {
            let suspect =
                tested[column as usize] && judge.cost(testing, Some(column as usize)) < cost;
            Ok((!suspect).then_some(column))
        })?;
        let trusted: Vec<_> = trusted.into_iter().flatten().collect();
        let worse = trusted.len() < useful.len()
            && Judge::new(self, &build(&trusted)?.0)?.cost(testing, None) > cost;
        Ok(if worse { useful } else { trusted })
    }
}
