//! Boosts every candidate on every fold, in step, until each has stopped early or been dropped.

use crate::boost::booster::Booster;
use crate::boost::folds::Fold;
use crate::boost::params::Params;
use crate::boost::shard::SavedScores;
use crate::boost::task::{RoundLosses, Task};
use crate::error::Result;
use crate::job::Job;
use crate::validation::{EarlyStopping, Patience};

/// A candidate is dropped if it would stay this much above the leader's loss, even were it to gain
/// again all that it gained in the second half of its rounds.
const HOPELESS_MARGIN: f64 = 0.03;
/// No candidate is dropped before this round.
const MIN_ROUNDS_TO_DROP: usize = 40;
/// The rounds of a table too small to hold any rows out.
const ROUNDS_WITHOUT_FOLDS: usize = 40;
/// This many rounds with vector leaves cost and gain about as much as one with a tree for each
/// class.
const VECTOR_ROUNDS_PER_ROUND: usize = 4;
/// Patience grows by this share of the best round.
const PATIENCE_SHARE: f64 = 0.15;

/// What the search keeps, besides the held-out rows' scores.
#[derive(Clone, Copy)]
pub struct Keeps {
    pub trees: bool,
    pub training_scores: bool,
}

/// One candidate, with a booster on each fold.
pub struct Trial<'a> {
    pub params: &'a Params,
    pub boosters: Vec<Booster<'a>>,
    /// For each fold, its raw scores at the best round.
    pub best_scores: Vec<FoldScores>,
    /// The losses after each round, pooled over the folds.
    pub history: Vec<RoundLosses>,
    pub stopping: EarlyStopping,
    running: bool,
}

pub struct FoldScores {
    /// For each of the fold's sets of held-out rows.
    pub held_out: Vec<SavedScores>,
    pub training: Option<SavedScores>,
}

/// The random stream of a fold's boosters. Stream 0 is for boosters on all rows.
pub fn stream_of_fold(fold: usize) -> u64 {
    fold as u64 + 1
}

/// Runs the trials. Returns how much progress it has reported, which is less than `max_progress`.
pub fn run(task: &Task, trials: &mut [Trial], max_progress: f64, job: &Job) -> Result<f64> {
    let (mut round, mut progress) = (0, 0.0);
    while trials.iter().any(|trial| trial.running) {
        // The threads meet only at checkpoints, which grow to ten rounds apart.
        round += (round / 8).clamp(1, 10);
        let running = trials.iter_mut().filter(|trial| trial.running);
        let boosters = Vec::from_iter(running.flat_map(|trial| &mut trial.boosters));
        let last_round = |booster: &Booster| {
            let hyper = &booster.params.hyper;
            let pace = if hyper.search.vector_leaves { VECTOR_ROUNDS_PER_ROUND } else { 1 };
            (round * pace).min(hyper.n_estimators)
        };
        let cost =
            |own: &&mut Booster| (last_round(own) - own.rounds) as f64 * own.work_per_round();
        job.map_sharing_threads(task.is_thread_safe(), boosters, cost, |booster, threads| {
            booster.divide_among(threads)?;
            (booster.rounds..last_round(booster)).try_for_each(|_| booster.add_round().map(drop))
        })?;
        trials.iter_mut().filter(|trial| trial.running).try_for_each(Trial::checkpoint)?;
        let scores = trials.iter().map(|trial| trial.stopping.best_score());
        let leader = scores.fold(f64::INFINITY, f64::min);
        for trial in &mut *trials {
            trial.running &= !trial.cannot_reach(leader + HOPELESS_MARGIN * leader.abs());
        }
        // The last round is not known, so progress slows as it nears its limit.
        let now = max_progress * round as f64 / (round + 150) as f64;
        job.advance(now - std::mem::replace(&mut progress, now));
    }
    Ok(progress)
}

impl<'a> Trial<'a> {
    pub fn new(
        task: &Task<'a>,
        params: &'a Params,
        folds: &[Fold<'a>],
        has_subject_column: bool,
        keeps: Keeps,
    ) -> Result<Self> {
        let (mut boosters, mut best_scores) = (Vec::new(), Vec::new());
        for (at, fold) in folds.iter().enumerate() {
            let mut booster =
                Booster::new(task, params, stream_of_fold(at), fold.with_new_scores()?)?;
            booster.keeps_trees = keeps.trees;
            boosters.push(booster);
            best_scores.push(FoldScores {
                held_out: fold.held_out.iter().map(|_| SavedScores::default()).collect(),
                training: keeps.training_scores.then(SavedScores::default),
            });
        }
        let scorer = Booster::scorer(&mut boosters, has_subject_column)?;
        let patience =
            Patience { rounds: params.hyper.n_iter_no_change, share_of_best: PATIENCE_SHARE };
        let (stopping, running) = (EarlyStopping::new(scorer, Some(patience)), !folds.is_empty());
        Ok(Self { params, boosters, best_scores, history: Vec::new(), stopping, running })
    }

    /// Pools the folds' new losses, saves their raw scores if the latest round is the best, and
    /// decides whether to go on.
    fn checkpoint(&mut self) -> Result<()> {
        let rounds = self.boosters[0].rounds;
        for round in self.history.len()..rounds {
            self.history.push(self.boosters.iter().map(|fold| fold.history[round]).sum());
        }
        if self.stopping.observe(rounds, &self.history[rounds - 1].compared) {
            for (Booster { rows, .. }, best) in self.boosters.iter().zip(&mut self.best_scores) {
                let held_out = rows.held_out.iter().map(|(_, rows)| rows).zip(&mut best.held_out);
                let training = best.training.as_mut().map(|saved| (&rows.training, saved));
                held_out
                    .chain(training)
                    .try_for_each(|(rows, saved)| rows.shards.save_scores(saved))?;
            }
        }
        self.running =
            rounds < self.params.hyper.n_estimators && !self.stopping.should_stop(rounds);
        Ok(())
    }

    fn cannot_reach(&self, target: f64) -> bool {
        let (best, rounds) = (self.stopping.best_score(), self.history.len());
        let halfway = || self.stopping.scorer().score(&self.history[rounds / 2].compared);
        rounds >= MIN_ROUNDS_TO_DROP && best - (halfway() - best).max(0.0) > target
    }

    pub fn best_round(&self) -> usize {
        match self.boosters.is_empty() {
            true => self.params.hyper.n_estimators.min(ROUNDS_WITHOUT_FOLDS),
            false => self.stopping.best_round(),
        }
    }

    /// The pooled losses up to the best round. Empty if there are no folds.
    pub fn history_to_best(&self) -> &[RoundLosses] {
        &self.history[..self.stopping.best_round()]
    }

    /// See [`Scorer::finds_leakage`](crate::validation::Scorer::finds_leakage).
    pub fn finds_leakage(&self) -> bool {
        let best = self.history_to_best().last();
        best.is_some_and(|best| self.stopping.scorer().finds_leakage(&best.compared))
    }
}
