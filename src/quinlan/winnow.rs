//! C5.0's winnowing: a tree grown on half the cases shows which columns the other half can spare.

use super::cases::Case;
use super::grow::Grower;
use super::judge::Judge;
use crate::error::Result;
use crate::memory::{collect, push, zeroed};

impl Grower<'_> {
    /// The columns worth keeping.
    pub fn winnow(&self, cases: &[Case]) -> Result<Vec<u32>> {
        let (mut turns, mut halves) = (zeroed::<usize>(self.learner.classes)?, [vec![], vec![]]);
        for case in cases {
            push(&mut halves[turns[case.class as usize] % 2], *case)?;
            turns[case.class as usize] += 1;
        }
        // Classes of odd size leave the first half too large.
        let spare = halves[0].split_off(cases.len() / 2);
        halves[1].extend(spare);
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
            grower.prune(&mut root, &mut cases, true)?;
            Ok((root, tested))
        };
        let (root, tested) = build(self.columns)?;
        let useful: Vec<_> =
            self.columns.iter().copied().filter(|&at| tested[at as usize]).collect();
        let (judge, tested) = (Judge::new(self, &root)?, root.tested(width)?);
        let (costs, classes) = (self.learner.params.costs.as_ref(), self.learner.classes);
        let each = |case: &Case, guess: u32| {
            costs.map_or(1.0, |costs| costs[case.class as usize * classes + guess as usize])
        };
        let cost = judge.cost(testing, None, each)?;
        let trusted = self.job.map_if(self.spread, &useful, |&column| {
            let suspect =
                tested[column as usize] && judge.cost(testing, Some(column as usize), each)? < cost;
            Ok((!suspect).then_some(column))
        })?;
        let trusted: Vec<_> = trusted.into_iter().flatten().collect();
        let worse = trusted.len() < useful.len()
            && Judge::new(self, &build(&trusted)?.0)?.cost(testing, None, each)? > cost;
        Ok(if worse { useful } else { trusted })
    }
}
