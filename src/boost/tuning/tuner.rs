//! A self-tuned fit from start to end: search, select, refit, correct.

use super::corrections::{self, Corrections};
use super::ensemble;
use super::policy::{Refit, Tuning};
use super::refit::Refitter;
use super::search::{self, Keeps, Trial};
use crate::boost::booster::Booster;
use crate::boost::folds::Validation;
use crate::boost::shard::{Setting, Shards};
use crate::boost::task::{Fitted, Member, Task, TreeSum};
use crate::error::Result;

/// The share of the progress bar that the search may fill, if a refit follows.
const SEARCH_PROGRESS: f64 = 0.6;

/// A candidate that is in the ensemble.
struct Selected {
    trial: usize,
    member: Member,
}

pub fn fit<'a>(
    task: &Task<'a>,
    tuning: &'a Tuning,
    mut all: Shards<'a>,
    validation: Validation<'a>,
) -> Result<Fitted> {
    let (Setting { loss, job, .. }, has_subject_column) =
        (all.setting, validation.has_subject_column());
    let folds = validation.folds(&mut all)?;
    let corrections = Corrections::new(&tuning.rare_class_tree, &mut all)?;
    let refits = tuning.refit.is_some() || folds.is_empty();

    let keeps = Keeps { trees: !refits, training_scores: !refits && corrections.are_needed() };
    let trial = |params| Trial::new(task, params, &folds, has_subject_column, keeps);
    let mut trials = tuning.candidates.iter().map(trial).collect::<Result<Vec<_>>>()?;
    let progress = search::run(task, &mut trials, if refits { SEARCH_PROGRESS } else { 1.0 }, job)?;

    let weights = ensemble::select(&mut trials)?;
    let related =
        trials.iter().zip(&weights).any(|(trial, &weight)| weight > 0.0 && trial.finds_leakage());
    let (mut refit, mut shortfall) = (tuning.refit.unwrap_or(Refit::UNCHANGED), 0.0);
    if related && trials[0].stopping.scorer().protects_new() {
        // Early stopping has traded accuracy on known subjects for accuracy on new ones. Boosting
        // further than the folds did would undo that.
        refit.rounds = refit.rounds.min(1.0 / refit.rate);
        if loss.preserves_mean() {
            shortfall =
                corrections::shortfall_on_new(ensemble::score_held_out(&mut trials, &weights)?)?;
        }
    }
    let mut selected = selected(&trials, &weights, refit);
    let member_weights = Vec::from_iter(selected.iter().map(|own| own.member.weight));

    let mut model;
    if refits {
        let saves_scores = corrections.are_needed();
        let refitter =
            Refitter { task, all: &all, folds: &folds, saves_scores, progress: 1.0 - progress };
        let cost = |own: &&mut Selected| {
            let per_round = trials[own.trial].boosters.first().map_or(1.0, Booster::work_per_round);
            own.member.hyper.n_estimators as f64 * per_round
        };
        let fit = |own: &mut Selected, threads| {
            refitter.fit(&trials[own.trial], &mut own.member, threads)
        };
        let each = Vec::from_iter(&mut selected);
        let fits = job.map_sharing_threads(task.is_thread_safe(), each, cost, fit)?;
        let (sums, scores): (Vec<_>, Vec<_>) = fits.into_iter().unzip();
        model = ensemble::merge(&sums, &member_weights)?;
        corrections.apply(task, &mut model, &all, &Vec::from_iter(&scores), &member_weights)?;
    } else {
        let sums =
            Vec::from_iter(selected.iter().map(|own| model_of_only_fold(&trials[own.trial])));
        model = ensemble::merge(&sums, &member_weights)?;
        let scores = Vec::from_iter(trials.iter().flat_map(|trial| &trial.best_scores[0].training));
        corrections.apply(task, &mut model, &folds[0].training, &scores, &weights)?;
    }
    // Totals are now right for known subjects and too low for new ones. Go halfway between.
    model.base[0] += shortfall / 2.0;

    let members = selected.iter().map(|own| own.member).collect();
    let history = trials[selected[0].trial].history_to_best();
    Ok(Fitted::new(model.into_model(task.schema, loss)?, members, history, related))
}

/// The trials that have any weight, the heaviest first.
fn selected(trials: &[Trial], weights: &[f64], refit: Refit) -> Vec<Selected> {
    let each = trials.iter().zip(weights).enumerate().map(|(at, (trial, &weight))| {
        let mut hyper = trial.params.hyper;
        hyper.n_estimators = (trial.best_round() as f64 * refit.rounds).round() as usize;
        hyper.learning_rate *= refit.rate;
        Selected { trial: at, member: Member { hyper, weight } }
    });
    let mut selected: Vec<_> = each.filter(|own| own.member.weight > 0.0).collect();
    selected.sort_by(|a, b| b.member.weight.total_cmp(&a.member.weight));
    selected
}

fn model_of_only_fold(trial: &Trial) -> TreeSum {
    let mut model = trial.boosters[0].model.clone();
    model.truncate(trial.best_round());
    model
}
