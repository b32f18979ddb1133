//! AdaBoost: SAMME for classes (Zhu et al. 2009) and R2 for values (Drucker 1997).
//!
//! Each tree is fitted with more weight on the rows that the ones before it got wrong. Weights are
//! only ever multiplied down and then rescaled, so no rate can overflow them.

use std::sync::Arc;

use rand_mt::Mt;
use serde::Deserialize;

use super::bag::Lottery;
use crate::cart::{Learner, Sample, Target};
use crate::data::Table;
use crate::error::Result;
use crate::job::Job;
use crate::lanes::{exp, exp_each, ln};
use crate::memory::{collect, zeroed};
use crate::model::{Leaf, Tree};
use crate::random::Random;

const ROWS_PER_TASK: usize = 8192;

/// How R2 turns an error, as a share of the largest, into a loss.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Linear,
    Square,
    Exponential,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Params {
    pub n_estimators: usize,
    pub learning_rate: f64,
    pub loss: Loss,
    /// The tree's own weight for each class, which the errors do not see. May be empty.
    pub class_weights: Vec<f64>,
    pub seed: u32,
}

pub struct Stage {
    pub tree: Arc<Tree>,
    pub ccp_alpha: f64,
    pub weight: f64,
    pub error: f64,
}

/// `classes` is 0 for a numeric target.
pub fn fit(
    learner: &Learner,
    (table, target, weights): (&Table, Target, Option<&[f64]>),
    classes: usize,
    params: &Params,
    job: &Job,
) -> Result<Vec<Stage>> {
    let (rows, columns) = table.shape();
    let columns = &collect(0..columns as u32)?;
    let mut weights = collect((0..rows).map(|row| weights.map_or(1.0, |weights| weights[row])))?;
    let mut losses = zeroed(rows)?;
    let mut twister = Mt::new(params.seed);
    let mut stages = Vec::new();
    for round in 0..params.n_estimators {
        let scale = 1.0 / sum(weights.iter().copied());
        weights.iter_mut().for_each(|weight| *weight = (*weight * scale).max(f64::EPSILON));
        let (counts, own) = match target {
            Target::Classes(labels) => weigh(&weights, labels, &params.class_weights)?,
            Target::Values(_) => (resample(&weights, &mut twister)?, None),
        };
        let seed = Random::new(params.seed.into(), round as u64).bits();
        let sample = Sample { counts: &counts, weights: own.as_deref(), columns, seed };
        let (tree, ccp_alpha) = learner.fit(&sample, true, job)?;

        find_losses(&tree, (table, target), params.loss, &mut losses, job)?;
        let error = sum(losses.iter().zip(&weights).map(|(loss, weight)| loss * weight))
            / sum(weights.iter().copied());
        let others = if classes == 0 { 1.0 } else { (classes - 1) as f64 };
        let useless = error >= others / (others + 1.0) * (1.0 - 1e-12);
        let weight = match error {
            ..=0.0 => 1.0,
            _ if useless => 0.0,
            _ => params.learning_rate * ln((1.0 - error) / error.max(1e-300) * others),
        };
        // A useless tree is kept only if it is the first, since a model needs one.
        if weight > 0.0 || stages.is_empty() {
            stages.push(Stage { tree: Arc::new(tree), ccp_alpha, weight, error });
        }
        if error <= 0.0 || useless {
            break;
        }
        if classes == 0 {
            let worst = losses.iter().fold(0.0, |worst, &loss| loss.max(worst));
            losses.iter_mut().for_each(|loss| *loss = (*loss - worst) * weight);
            exp_each(&mut losses);
            weights.iter_mut().zip(&losses).for_each(|(weight, factor)| *weight *= factor);
        } else {
            let right = exp(-weight);
            weights.iter_mut().zip(&losses).for_each(|(weight, loss)| *weight *= loss.max(right));
        }
    }
    Ok(stages)
}

/// In four interleaved parts, whose additions overlap.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    terms.fold([0.0; 4], |[a, b, c, d], term| [b, c, d, a + term]).iter().sum()
}

/// Every row, with weights of mean 1 times its class's.
fn weigh(weights: &[f64], labels: &[u32], factors: &[f64]) -> Result<(Vec<u32>, Option<Vec<f64>>)> {
    let factor = |label: &u32| factors.get(*label as usize).unwrap_or(&1.0) * labels.len() as f64;
    let own = collect(weights.iter().zip(labels).map(|(weight, label)| weight * factor(label)))?;
    Ok((collect(own.iter().map(|&weight| u32::from(weight > 0.0)))?, Some(own)))
}

/// A bootstrap by weight. It draws what scikit-learn draws from NumPy's generator with the same
/// seed, so the two give the same model.
fn resample(weights: &[f64], twister: &mut Mt) -> Result<Vec<u32>> {
    // scikit-learn seeds its tree first.
    twister.next_u32();
    Lottery::new(weights)?.counts(weights.len(), || {
        let (high, low) = (twister.next_u32() >> 5, twister.next_u32() >> 6);
        (f64::from(high) * (1u64 << 26) as f64 + f64::from(low)) / (1u64 << 53) as f64
    })
}

/// Each row's loss under one tree, from 0 to 1.
fn find_losses(
    tree: &Tree,
    (table, target): (&Table, Target),
    loss: Loss,
    losses: &mut [f64],
    job: &Job,
) -> Result<()> {
    let answers =
        collect(tree.nodes().iter().map(|node| match node.is_leaf().then(|| tree.leaf(node)) {
            None => 0.0,
            Some(Leaf::Value(value)) => value,
            Some(classes) => classes.favourite() as f64,
        }))?;
    let worst = job.map(
        losses.chunks_mut(ROWS_PER_TASK).zip((0..).step_by(ROWS_PER_TASK)),
        |(losses, start)| {
            let mut worst = f64::MIN_POSITIVE;
            for (loss, row) in losses.iter_mut().zip(start..) {
                let answer =
                    answers[tree.path(|column| table.get(row, column)).last().unwrap_or(0)];
                *loss = match target {
                    Target::Classes(labels) => f64::from(answer != f64::from(labels[row])),
                    Target::Values(values) => (answer / 2.0 - values[row] / 2.0).abs(),
                };
                worst = if *loss > worst { *loss } else { worst };
            }
            Ok(worst)
        },
    )?;
    if let Target::Values(_) = target {
        let worst = worst.into_iter().fold(0.0, f64::max);
        losses.iter_mut().for_each(|share| *share /= worst);
        match loss {
            Loss::Linear => {}
            Loss::Square => losses.iter_mut().for_each(|share| *share *= *share),
            Loss::Exponential => {
                losses.iter_mut().for_each(|share| *share = -*share);
                exp_each(losses);
                losses.iter_mut().for_each(|loss| *loss = 1.0 - *loss);
            }
        }
    }
    Ok(())
}
