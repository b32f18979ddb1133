//! A set number of rounds, which may stop early, or go on from an earlier model.

use super::booster::Booster;
use super::shards::{LEAST_SHARED_WORK, Setting, Shards};
use super::{Fitted, Local, Params, Task};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::model::Combine;

/// With more rows than this for each thread, threads share one tree's work well enough.
const MOST_ROWS_FOR_A_HAND: usize = 1 << 15;

/// How many of a round's trees grow at once. Each holds its own histograms, so those must be small.
pub fn hands(Setting { loss, binning, job, .. }: Setting, rows: usize) -> usize {
    let narrow = binning.cells < LEAST_SHARED_WORK && binning.thin.is_empty();
    let short = rows / job.threads <= MOST_ROWS_FOR_A_HAND;
    if narrow && short { loss.outputs().min(job.threads) } else { 1 }
}

pub fn run<'a>(
    task: &Task<'a>,
    params: &'a Params,
    local: Option<&Local>,
    training: Shards<'a>,
    validation: Option<Shards<'a>>,
) -> Result<Fitted> {
    let (setting @ Setting { job, .. }, rows) = (training.setting, training.rows);
    let mut booster = Booster::new(task, params, 0, training, validation)?;
    // A first round is always kept, since a model needs a tree.
    let mut best = local.map_or(Ok(f64::INFINITY), |local| resume(&mut booster, local, job))?;
    let (outputs, done) = (booster.base.len(), booster.rounds);
    booster.recruit(local.map_or(1, |_| hands(setting, rows)))?;
    let mut kept = done;
    while booster.rounds < params.n_estimators {
        booster.add_round()?;
        job.advance(1.0);
        match (booster.losses[1].last(), params.patience) {
            (Some(&loss), Some(patience)) if loss >= best && kept > 0 => {
                if booster.rounds - kept >= patience {
                    break;
                }
            }
            (loss, _) => (kept, best) = (booster.rounds, *loss.unwrap_or(&best)),
        }
    }
    let Booster { base, mut trees, mut losses, .. } = booster;
    trees.truncate(kept * outputs);
    losses.iter_mut().for_each(|losses| losses.truncate(kept - done));
    Ok(Fitted { model: task.model(params, base, trees), losses, picks: Vec::new() })
}

/// Starts from any earlier model's trees and scores. Returns its validation loss.
fn resume(booster: &mut Booster, local: &Local, job: &Job) -> Result<f64> {
    let Some(earlier) = local.earlier else { return Ok(f64::INFINITY) };
    match &earlier.model.combine {
        Combine::Sum { base, link }
            if base.len() == booster.base.len() && *link == booster.loss.loss.link() =>
        {
            booster.base.clone_from(base)
        }
        _ => {
            return Err(Error::Input(
                "warm_start cannot change to a loss with another link".into(),
            ));
        }
    }
    booster.trees.clone_from(&earlier.model.trees);
    booster.rounds = booster.trees.len() / booster.base.len();
    let training = (&mut booster.training, local.training);
    for (scored, rows) in booster.validation.iter_mut().zip(local.validation).chain([training]) {
        scored.shards.set_scores(&earlier.raw(rows.table, job)?);
    }
    Ok(booster.assess()?[1].unwrap_or(f64::INFINITY))
}
