//! Boosting that needs no tuning: several shapes of tree race on folds of the rows, and those that
//! predict best together are blended.

use serde::Deserialize;

use super::blend::{self, Member, pool};
use super::booster::Booster;
use super::folds::Selection;
use super::shard::Order;
use super::shards::Shards;
use super::{Fitted, Params, Task};
use crate::error::Result;
use crate::job::Job;

/// A runner is dropped if twice its rounds, gaining as its last half did, would still leave its
/// loss this much above the leader's.
const HOPELESS: f64 = 0.03;
const LEAST_JUDGED_ROUNDS: usize = 40;
/// Rounds with vector leaves that cost and gain about as much as one with a tree for each class.
const VECTOR_PACE: usize = 4;
/// Patience grows by this share of the best round.
const PATIENCE_SHARE: f64 = 0.15;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Race {
    /// In each, `n_estimators` is the most rounds, and `patience` the least.
    pub shapes: Vec<Params>,
    /// The rows to train and to validate on. With none, the task's validation rows serve.
    pub folds: Vec<[Selection; 2]>,
    /// How each shape that is picked is fitted again, to all rows. Otherwise its folds' models
    /// stay.
    pub refit: Option<Refit>,
}

/// Factors on the best round and on the learning rate.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refit {
    pub rounds: f64,
    pub rate: f64,
}

const AS_RACED: Refit = Refit { rounds: 1.0, rate: 1.0 };

/// One shape, on every fold.
struct Runner<'a> {
    params: &'a Params,
    folds: Vec<Booster<'a>>,
    /// The mean losses in training and in validation after each round.
    losses: [Vec<f64>; 2],
    /// The best number of rounds, and its loss.
    best: (usize, f64),
    running: bool,
}

/// A shape that is in the blend.
#[derive(Clone, Copy)]
pub struct Pick {
    pub shape: usize,
    pub weight: f64,
    pub rounds: usize,
    pub learning_rate: f64,
}

pub fn run<'a>(
    task: &Task<'a>,
    race: &'a Race,
    mut all: Shards<'a>,
    validation: Option<Shards<'a>>,
) -> Result<Fitted> {
    let (job, folds) = (all.setting.job, deal(race, &mut all, validation)?);
    let refit = race.refit.or(folds.is_empty().then_some(AS_RACED));
    let runners =
        race.shapes.iter().map(|params| Runner::new(task, params, &folds, refit.is_none()));
    let mut runners = runners.collect::<Result<Vec<_>>>()?;
    let done = compete(task, &mut runners, if refit.is_some() { 0.6 } else { 1.0 }, job)?;

    let Refit { rounds, rate } = refit.unwrap_or(AS_RACED);
    let weights = blend::weigh(runners.len(), &mut runners[0].folds)?;
    let picks = runners.iter().zip(weights).enumerate().map(|(shape, (runner, weight))| Pick {
        shape,
        weight,
        rounds: (runner.best.0 as f64 * rounds).round() as usize,
        learning_rate: runner.params.learning_rate * rate,
    });
    let mut picks: Vec<_> = picks.filter(|pick| pick.weight > 0.0).collect();
    picks.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let members = match refit {
        Some(_) => fit_again(task, race, &picks, &all, 1.0 - done)?,
        None => picks.iter().flat_map(|pick| runners[pick.shape].members(pick.weight)).collect(),
    };
    let Runner { mut losses, best, .. } = runners.swap_remove(picks[0].shape);
    losses.iter_mut().for_each(|losses| losses.truncate(best.0));
    let (base, trees) = blend::merge(&members)?;
    Ok(Fitted { model: task.model(&race.shapes[0], base, trees), losses, picks })
}

/// The rows to train and to validate on in each fold.
fn deal<'a>(
    race: &Race,
    all: &mut Shards<'a>,
    validation: Option<Shards<'a>>,
) -> Result<Vec<[Shards<'a>; 2]>> {
    if let Some(validation) = validation {
        return Ok(vec![[all.again()?, validation]]);
    }
    let (by_contents, mut folds) = (all.has_copies()?, Vec::new());
    for fold in &race.folds {
        let [training, held] = fold.map(|rows| all.select(Selection { by_contents, ..rows }));
        folds.push([training?, held?]);
    }
    folds.retain(|fold| fold.iter().all(|side| side.rows > 0));
    Ok(folds)
}

/// Runs all in step, until each has stopped or been dropped. Returns how much of its `share` of
/// the progress bar it has filled.
fn compete(task: &Task, runners: &mut [Runner], share: f64, job: &Job) -> Result<f64> {
    let (mut round, mut done) = (0, 0.0);
    while runners.iter().any(|runner| runner.running) {
        let end = round + (round / 8).clamp(1, 10);
        let running = runners.iter_mut().filter(|runner| runner.running);
        job.map_if(task.is_shared(), running.flat_map(|runner| &mut runner.folds), |booster| {
            let pace = if booster.params.search.vector_leaves { VECTOR_PACE } else { 1 };
            (booster.rounds..(end * pace).min(booster.params.n_estimators))
                .try_for_each(|_| booster.add_round())
        })?;
        for (at, runner) in runners.iter_mut().enumerate().filter(|runner| runner.1.running) {
            runner.review(at)?;
        }
        let leader = runners.iter().fold(f64::INFINITY, |least, runner| least.min(runner.best.1));
        runners.iter_mut().for_each(|runner| {
            runner.running &= !runner.is_hopeless(leader + HOPELESS * leader.abs())
        });
        // The end is not known, so the bar slows down as it nears it.
        let now = share * end as f64 / (end + 150) as f64;
        job.advance(now - std::mem::replace(&mut done, now));
        round = end;
    }
    Ok(done)
}

/// Fits each pick to all the rows, filling a `share` of the progress bar.
fn fit_again(
    task: &Task,
    race: &Race,
    picks: &[Pick],
    all: &Shards,
    share: f64,
) -> Result<Vec<Member>> {
    let (job, rows) = (all.setting.job, picks.iter().map(|_| all.again()));
    let each = picks.iter().zip(rows.collect::<Result<Vec<_>>>()?);
    job.map_if(task.is_shared(), each, |(&Pick { shape, weight, rounds, learning_rate }, rows)| {
        let params = Params { learning_rate, ..race.shapes[shape].clone() };
        let mut booster = Booster::new(task, &params, 0, rows, None)?;
        for _ in 0..rounds {
            booster.add_round()?;
            job.advance(weight * share / rounds as f64);
        }
        Ok(Member { weight, base: booster.base, trees: booster.trees })
    })
}

impl<'a> Runner<'a> {
    fn new(
        task: &Task<'a>,
        params: &'a Params,
        rows: &[[Shards<'a>; 2]],
        keeps_trees: bool,
    ) -> Result<Self> {
        let mut folds = Vec::new();
        for ([training, held], stream) in rows.iter().zip(1..) {
            let mut fold =
                Booster::new(task, params, stream, training.again()?, Some(held.again()?))?;
            fold.keeps_trees = keeps_trees;
            folds.push(fold);
        }
        let (losses, best) = (Default::default(), (0, f64::INFINITY));
        Ok(Self { params, folds, losses, best, running: true })
    }

    /// Pools the folds' new losses, keeps their scores if they are the best, and decides whether
    /// to go on.
    fn review(&mut self, id: usize) -> Result<()> {
        let Some(first) = self.folds.first() else {
            // Nothing could be held out.
            (self.best.0, self.running) =
                (self.params.n_estimators.min(LEAST_JUDGED_ROUNDS), false);
            return Ok(());
        };
        let rounds = first.losses[0].len();
        for (kind, pooled) in self.losses.iter_mut().enumerate() {
            let mean = |round| {
                pool(self.folds.iter().map(|fold| (fold.losses[kind][round], fold.weights()[kind])))
            };
            pooled.extend((pooled.len()..rounds).map(mean));
        }
        let loss = self.losses[1][rounds - 1];
        if loss < self.best.1 || self.best.0 == 0 {
            self.best = (rounds, loss);
            for held in self.folds.iter_mut().flat_map(|fold| &mut fold.validation) {
                held.shards.order(&Order::Keep(id))?;
            }
        }
        let patience =
            self.params.patience.unwrap_or(0) as f64 + PATIENCE_SHARE * self.best.0 as f64;
        self.running =
            rounds < self.params.n_estimators && ((rounds - self.best.0) as f64) < patience;
        Ok(())
    }

    /// Its folds' models at the best round, sharing a weight.
    fn members(&self, weight: f64) -> impl Iterator<Item = Member> {
        self.folds.iter().map(move |fold| Member {
            weight: weight / self.folds.len() as f64,
            base: fold.base.clone(),
            trees: fold.trees[..self.best.0 * fold.base.len()].to_vec(),
        })
    }

    fn is_hopeless(&self, needed: f64) -> bool {
        let losses = &self.losses[1];
        losses.len() >= LEAST_JUDGED_ROUNDS
            && self.best.1 - (losses[losses.len() / 2] - self.best.1).max(0.0) > needed
    }
}
