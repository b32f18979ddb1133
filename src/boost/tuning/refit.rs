//! Fits a selected candidate again, to all the rows.

use super::search::{Trial, stream_of_fold};
use crate::boost::booster::Booster;
use crate::boost::folds::Fold;
use crate::boost::params::Params;
use crate::boost::shard::{SavedScores, Shards};
use crate::boost::task::{Member, Task, TreeSum};
use crate::error::Result;
use crate::validation::Kind;

/// A refit has failed if its training loss is this much above the folds' losses, both in training
/// and held out.
const FAILURE_MARGIN: f64 = 0.02;

pub struct Refitter<'r, 'a> {
    pub task: &'r Task<'a>,
    pub all: &'r Shards<'a>,
    pub folds: &'r [Fold<'a>],
    /// Whether each refit's raw scores on all rows are needed.
    pub saves_scores: bool,
    /// How much progress all the refits report together.
    pub progress: f64,
}

impl<'a> Refitter<'_, 'a> {
    /// Boosts a `trial`'s candidate with the rounds and learning rate of its `member`. If that
    /// fails, the best fold's model takes its place, and `member` is changed to match. Its work is
    /// divided for so many `threads`.
    pub fn fit(
        &self,
        trial: &Trial<'a>,
        member: &mut Member,
        threads: usize,
    ) -> Result<(TreeSum, SavedScores)> {
        let params = Params { hyper: member.hyper, ..trial.params.clone() };
        let rounds = member.hyper.n_estimators;
        let mut booster =
            Booster::new(self.task, &params, 0, Fold::whole(self.all.with_new_scores()?))?;
        booster.divide_among(threads)?;
        let mut training_loss = f64::NAN;
        for _ in 0..rounds {
            training_loss = booster.add_round()?.training.value();
            self.all.setting.job.advance(member.weight * self.progress / rounds as f64);
        }
        if let Some(fold) = better_fold(trial, training_loss) {
            member.hyper = trial.params.hyper;
            member.hyper.n_estimators = trial.best_round();
            return self.rebuild(trial, fold);
        }
        Ok((booster.model, self.save(&booster.rows.training.shards)?))
    }

    /// A fold's model at the best round. The search built no trees, but the same random stream
    /// grows the same ones again.
    fn rebuild(&self, trial: &Trial<'a>, fold: usize) -> Result<(TreeSum, SavedScores)> {
        // Every row is listed as held out, so that every row gets its scores.
        let held_out = vec![(Kind::Scattered, self.all.with_new_scores()?)];
        let rows = Fold { held_out, ..Fold::whole(self.folds[fold].training.with_new_scores()?) };
        let mut booster = Booster::new(self.task, trial.params, stream_of_fold(fold), rows)?;
        (0..trial.best_round()).try_for_each(|_| booster.add_round().map(drop))?;
        Ok((booster.model, self.save(&booster.rows.held_out[0].1.shards)?))
    }

    fn save(&self, rows: &Shards) -> Result<SavedScores> {
        let mut saved = SavedScores::default();
        if self.saves_scores {
            rows.save_scores(&mut saved)?;
        }
        Ok(saved)
    }
}

/// A trial's best fold, if a refit with this `training_loss` has failed.
fn better_fold(trial: &Trial, training_loss: f64) -> Option<usize> {
    let best = trial.history_to_best().last()?;
    let worst = best.held_out.pooled().max(best.training.value());
    let loss = |fold: usize| trial.boosters[fold].history[trial.best_round() - 1].held_out.pooled();
    let fold = (0..trial.boosters.len()).min_by(|&a, &b| loss(a).total_cmp(&loss(b)));
    fold.filter(|_| training_loss > worst + FAILURE_MARGIN * worst.abs())
}
