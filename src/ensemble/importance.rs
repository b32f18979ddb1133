//! Permutation importance on out-of-bag rows (Breiman 2001, section 10).

use super::Bagger;
use crate::error::Result;
use crate::job::Job;
use crate::learner::{Rows, Target};
use crate::memory::zeroed;
use crate::model::{Leaf, Model, Tree};
use crate::predict::blend::Blender;
use crate::random::Random;

/// For each column, the mean rise in a tree's error on the rows that it did not see, when that
/// column is shuffled among them. The error is the share of wrong classes, or the squared error.
pub fn out_of_bag(
    model: &Model,
    Rows { table, target, weights }: Rows,
    bagger: &Bagger,
    seeds: &[u64],
    job: &Job,
) -> Result<Vec<f64>> {
    let columns = table.shape().1;
    model.schema.check(columns)?;
    let outputs = model.outputs();
    let error = |row: usize, leaf: &Leaf| match target {
        Target::Values(values) => {
            let pairs = leaf.values().iter().zip(&values[row * outputs..]);
            pairs.map(|(own, value)| (own - value).powi(2)).sum::<f64>() / outputs as f64
        }
        Target::Classes(labels) => f64::from(leaf.favourite() != labels[row] as usize),
    };
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let trees = job.map(model.trees.iter().zip(seeds), |(tree, &seed)| {
        let counts = bagger.counts(seed)?;
        let unseen: Vec<_> = (0..counts.len()).filter(|&row| counts[row] == 0).collect();
        let (mut donors, mut rises) = (unseen.clone(), zeroed::<f64>(columns)?);
        Random::new(seed, 3).shuffle(&mut donors, unseen.len());
        let mut walker = Walker { tree, classes: model.outputs(), blender: Blender::default() };
        let (total, mut tests) = (unseen.iter().map(|&row| weight(row)).sum::<f64>(), Vec::new());
        for (at, (&row, donor)) in unseen.iter().zip(donors).enumerate() {
            if at % 1024 == 0 {
                job.check()?;
            }
            let (own, other) = (|column| table.get(row, column), |column| table.get(donor, column));
            let before = error(row, &walker.turns(own, other, &mut tests));
            for &(column, start) in &tests {
                let value = |at| if at == column { other(at) } else { own(at) };
                rises[column] +=
                    weight(row) / total * (error(row, &walker.finish(start, value)) - before);
            }
        }
        let rises = rises.into_iter().enumerate().filter(|rise| rise.1 != 0.0);
        Ok((!unseen.is_empty()).then(|| rises.collect::<Vec<_>>()))
    })?;
    let (mut means, count) = (zeroed::<f64>(columns)?, trees.iter().flatten().count());
    trees
        .into_iter()
        .flatten()
        .flatten()
        .for_each(|(column, rise)| means[column] += rise / count as f64);
    Ok(means)
}

struct Walker<'a> {
    tree: &'a Tree,
    classes: usize,
    blender: Blender,
}

impl Walker<'_> {
    /// A row's leaf. `tests` gets each column whose `other` value could change that, and the node
    /// from which it could.
    fn turns(
        &mut self,
        own: impl Fn(usize) -> f64,
        other: impl Fn(usize) -> f64,
        tests: &mut Vec<(usize, usize)>,
    ) -> Leaf<'_> {
        let (tree, mut last) = (self.tree, 0);
        tests.clear();
        self.blender.visit(tree, 0, &own, |at, _| {
            let (node, column) = (&tree.nodes()[at], tree.nodes()[at].column());
            let step = |value| node.advance::<true, true>(value, || tree);
            let turns =
                !node.is_leaf() && (tree.blends() || step(own(column)) != step(other(column)));
            last = if tree.blends() { 0 } else { at };
            tests.extend(
                (turns && tests.iter().all(|test| test.0 != column)).then_some((column, last)),
            );
        });
        self.finish(last, own)
    }

    fn finish(&mut self, mut at: usize, row: impl Fn(usize) -> f64) -> Leaf<'_> {
        if self.tree.blends() {
            return self.blender.blend(self.tree, at, self.classes, row).0;
        }
        self.blender.visit(self.tree, at, row, |next, _| at = next);
        self.tree.leaf(&self.tree.nodes()[at])
    }
}
