//! Choosing how far to prune: ten folds and the one-standard-error rule (Breiman et al. 1984,
//! section 3.4). The loss is misclassification, or a numeric target's criterion.

use super::Grown;
use super::grow::Grower;
use super::summary::Summariser;
use crate::data::Row;
use crate::error::Result;
use crate::memory::{collect, push, zeroed};
use crate::model::Leaf;
use crate::random::Random;

pub const FOLDS: usize = 10;

/// Weighted sums of held-out rows' losses, and of their squares.
type Loss = [f64; 2];

/// The greatest alpha whose loss is within a standard error of the least.
pub fn choose_alpha(grower: &Grower, whole: &Grown) -> Result<f64> {
    let mut steps = vec![0.0];
    steps.extend(whole.weakest_links()?.1.iter().map(|link| link.alpha));
    steps.dedup();
    if steps.len() == 1 {
        return Ok(0.0);
    }
    // A tree on the path stands for the geometric middle of its alphas; the root for all beyond.
    let mut candidates: Vec<_> = steps.windows(2).map(|pair| (pair[0] * pair[1]).sqrt()).collect();
    candidates.push(f64::MAX);

    let mut dealt = collect(whole.rows.iter().copied())?;
    dealt.sort_unstable_by_key(|row| row.index());
    Random::new(grower.sample.seed, u64::MAX).shuffle(&mut dealt, whole.rows.len());
    if whole.objective.classes.is_some() {
        dealt.sort_by_key(|row| row.target);
    }
    let mut dealt = collect(dealt.into_iter().enumerate().map(|(at, row)| (at % FOLDS, row)))?;
    dealt.sort_unstable_by_key(|(_, row)| row.index());

    let mut changes: Vec<Loss> = zeroed(candidates.len() + 1)?;
    for fold in 0..FOLDS.min(dealt.len()) {
        let (mut held_out, mut rest) = (Vec::new(), Vec::new());
        for &(own, row) in &dealt {
            push(if own == fold { &mut held_out } else { &mut rest }, row)?;
        }
        add_losses(grower, &grower.grow(rest)?, &held_out, &candidates, &mut changes)?;
    }
    let losses = changes.iter().scan([0.0; 2], |sum, change| {
        *sum = [sum[0] + change[0], sum[1] + change[1]];
        Some(sum.map(|sum| sum / whole.weight))
    });
    let losses: Vec<Loss> = losses.take(candidates.len()).collect();
    let [least, square] = losses.iter().fold(losses[0], |a, &b| if b[0] < a[0] { b } else { a });
    let error = ((square - least * least).max(0.0) / dealt.len() as f64).sqrt();
    let chosen = losses.iter().rposition(|loss| loss[0] <= least + error).unwrap_or(0);
    Ok(if chosen + 1 == steps.len() { steps[chosen] } else { candidates[chosen] })
}

/// Adds to `changes` how the loss of `held_out` changes from each candidate to the next.
fn add_losses(
    grower: &Grower,
    grown: &Grown,
    held_out: &[Row],
    candidates: &[f64],
    changes: &mut [Loss],
) -> Result<()> {
    let tree = grower.learner.finish(grown, grower.job)?;
    let mut alphas = grown.weakest_links()?.0.into_iter();
    let (objective, mut summariser) = (grown.objective, Summariser::new(grown.objective)?);
    // For each node, the first candidate that makes it a leaf, and what it then predicts.
    let mut firsts: Vec<usize> = zeroed(tree.nodes().len())?;
    let mut predictions: Vec<f64> = zeroed(firsts.len() * objective.outputs)?;
    for ((at, _), (range, branch)) in tree.steps().zip(grown.nodes()) {
        grower.job.check()?;
        let alpha = branch.and_then(|_| alphas.next()).unwrap_or(0.0);
        firsts[at] = candidates.partition_point(|&candidate| candidate < alpha);
        let own = &mut predictions[at * objective.outputs..][..objective.outputs];
        match summariser.leaf(&grown.rows[range], 1.0)?.0 {
            leaf @ (Leaf::Value(_) | Leaf::Values(_)) => leaf.add_to(own, 1.0),
            classes => own[0] = classes.favourite() as f64,
        }
    }
    let loss = |row: &Row, at: usize| {
        let own = predictions[at * objective.outputs..][..objective.outputs].iter().zip(0..);
        let each = own.map(|(&prediction, output)| match objective.classes {
            Some(_) => f64::from(row.target as f64 != prediction),
            None => objective.impurity.of_value(objective.value(row.target, output), prediction),
        });
        each.sum::<f64>()
    };
    let table = grower.learner.data.table;
    for row in held_out {
        grower.job.check()?;
        let weight = row.weight(grown.objective.weights);
        let mut end = candidates.len();
        for at in tree.path(0, |column| table.get(row.index(), column)) {
            let first = firsts[at];
            if first < end {
                let loss = loss(row, at);
                for (power, amount) in [weight * loss, weight * loss * loss].into_iter().enumerate()
                {
                    changes[first][power] += amount;
                    changes[end][power] -= amount;
                }
                end = first;
            }
        }
    }
    Ok(())
}
