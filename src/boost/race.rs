//! Boosting that needs no tuning: several shapes of tree race on folds of the rows, and those that
//! predict best together are blended (Caruana et al. 2004).

use std::sync::Arc;

use serde::Deserialize;

use super::booster::Booster;
use super::folds::Selection;
use super::scored::Scored;
use super::shard::Order;
use super::shards::Shards;
use super::{Fitted, Params, Task};
use crate::error::Result;
use crate::job::Job;
use crate::model::Tree;

/// A runner is dropped if twice its rounds, gaining as its last half did, would still leave its
/// loss this much above the leader's.
const HOPELESS: f64 = 0.03;
const LEAST_JUDGED_ROUNDS: usize = 40;
/// Patience grows by this share of the best round.
const PATIENCE_SHARE: f64 = 0.15;
/// A shape's weight is its share of this many picks.
const PICKS: usize = 6;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Race {
    /// In each, `n_estimators` is the most rounds, and `patience` the least.
    pub shapes: Vec<Params>,
    /// The rows to train and to validate on. With none, the task's validation rows serve.
    pub folds: Vec<[Selection; 2]>,
    /// How each shape that is picked is fitted again, to all rows. Otherwise its folds' models stay.
    pub refit: Option<Refit>,
}

/// Factors on the best round and on the learning rate.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refit {
    pub rounds: f64,
    pub rate: f64,
}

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

/// A sum of trees, and its weight in the blend.
struct Member {
    weight: f64,
    base: Vec<f64>,
    trees: Vec<Arc<Tree>>,
}

pub fn run<'a>(
    task: &Task<'a>,
    race: &'a Race,
    mut all: Shards<'a>,
    validation: Option<Shards<'a>>,
    job: &'a Job,
) -> Result<Fitted> {
    let mut folds = Vec::new();
    for &[training, held] in &race.folds {
        folds.push((all.select(training)?, all.select(held)?));
    }
    if let Some(validation) = validation {
        folds.push((all.again()?, validation));
    }
    folds.retain(|(training, held)| training.rows > 0 && held.rows > 0);
    // A caller's loss need not be safe to call from two threads.
    let shared = task.custom.is_none();
    let mut runners = Vec::new();
    for params in &race.shapes {
        let boosters = folds.iter().zip(1..).map(|((training, held), stream)| {
            Booster::new(task, params, stream, training.again()?, Some(held.again()?))
        });
        let mut folds = boosters.collect::<Result<Vec<_>>>()?;
        folds.iter_mut().for_each(|fold| fold.keeps_trees = race.refit.is_none());
        runners.push(Runner {
            params,
            folds,
            losses: Default::default(),
            best: (0, f64::INFINITY),
            running: true,
        });
    }
    let (mut round, mut done) = (0, 0.0);
    while runners.iter().any(|runner| runner.running) {
        let end = round + (round / 8).clamp(1, 10);
        let running = runners.iter_mut().filter(|runner| runner.running);
        job.map_if(shared, running.flat_map(|runner| &mut runner.folds), |booster| {
            (round..end.min(booster.params.n_estimators)).try_for_each(|_| booster.add_round())
        })?;
        for (at, runner) in runners.iter_mut().enumerate().filter(|runner| runner.1.running) {
            runner.review(at)?;
        }
        let leader = runners.iter().fold(f64::INFINITY, |least, runner| least.min(runner.best.1));
        runners.iter_mut().for_each(|runner| {
            runner.running &= !runner.is_hopeless(leader + HOPELESS * leader.abs())
        });
        // The end is not known, so the bar slows down as it nears its share for the race.
        let now = race.refit.map_or(1.0, |_| 0.6) * end as f64 / (end + 150) as f64;
        job.advance(now - std::mem::replace(&mut done, now));
        round = end;
    }

    let weights = blend(&mut runners)?;
    let picked = || runners.iter().zip(&weights).filter(|(_, weight)| **weight > 0.0);
    let members = match race.refit.or(folds.is_empty().then_some(Refit { rounds: 1.0, rate: 1.0 }))
    {
        Some(refit) => {
            let each = picked()
                .map(|(runner, &weight)| Ok((runner.params, runner.best.0, weight, all.again()?)));
            job.map_if(
                shared,
                each.collect::<Result<Vec<_>>>()?,
                |(params, best, weight, rows)| {
                    let params = Params {
                        learning_rate: params.learning_rate * refit.rate,
                        ..params.clone()
                    };
                    let mut booster = Booster::new(task, &params, 0, rows, None)?;
                    let rounds = (best as f64 * refit.rounds).round() as usize;
                    for _ in 0..rounds {
                        booster.add_round()?;
                        job.advance(weight * (1.0 - done) / rounds as f64);
                    }
                    Ok(Member { weight, base: booster.base, trees: booster.trees })
                },
            )?
        }
        None => picked().flat_map(|(runner, &weight)| runner.members(weight)).collect(),
    };
    let chosen =
        runners.iter().zip(&weights).map(|(runner, &weight)| (weight, runner.best.0)).collect();
    let leader =
        (0..runners.len()).rfold(0, |best, at| if weights[at] > weights[best] { at } else { best });
    let Runner { mut losses, best, .. } = runners.swap_remove(leader);
    losses.iter_mut().for_each(|losses| losses.truncate(best.0));
    let (base, trees) = merge(&members)?;
    Ok(Fitted { model: task.model(&race.shapes[0], base, trees), losses, chosen })
}

impl Runner<'_> {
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

/// The mean of losses with weights.
fn pool(losses: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, total) = losses
        .fold((0.0, 0.0), |(sum, total), (loss, weight)| (sum + loss * weight, total + weight));
    sum / total
}

/// Each runner's weight: its share of the picks, each of which most lowers the blend's loss.
fn blend(runners: &mut [Runner]) -> Result<Vec<f64>> {
    let mut counts = vec![0.0; runners.len()];
    for pick in 1..=PICKS {
        // With too few rows to hold any out, the last and finest shape is taken.
        let mut best = (counts.len() - 1, f64::INFINITY);
        for candidate in 0..counts.len() {
            let weight = |at: usize| (counts[at] + f64::from(at == candidate)) / pick as f64;
            let mix = Order::Mix((0..counts.len()).map(weight).collect());
            let losses = runners[0].folds.iter_mut().map(|fold| {
                let (weight, loss, custom) = (fold.weights()[1], fold.loss, fold.custom);
                let held: &mut Scored =
                    fold.validation.as_mut().expect("a fold has rows to judge it");
                held.shards.order(&mix)?;
                Ok((held.differentiate(&loss, custom)?, weight))
            });
            let loss = pool(losses.collect::<Result<Vec<_>>>()?.into_iter());
            best = if loss < best.1 { (candidate, loss) } else { best };
        }
        counts[best.0] += 1.0;
    }
    Ok(counts.into_iter().map(|count| count / PICKS as f64).collect())
}

/// One sum of trees. The members' rounds take turns, so that its start is a blend of their starts.
fn merge(members: &[Member]) -> Result<(Vec<f64>, Vec<Arc<Tree>>)> {
    let outputs = members[0].base.len();
    let base = |at: usize| members.iter().map(|member| member.weight * member.base[at]).sum();
    let mut rounds = Vec::new();
    for member in members {
        let each = member.trees.chunks(outputs).zip(0..);
        rounds.extend(each.map(|(trees, round)| {
            (f64::from(round) / member.trees.len() as f64, member.weight, trees)
        }));
    }
    rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
    let trees = rounds.iter().flat_map(|&(_, weight, trees)| {
        trees.iter().map(move |tree| tree.times(weight).map(Arc::new))
    });
    Ok(((0..outputs).map(base).collect(), trees.collect::<Result<_>>()?))
}
