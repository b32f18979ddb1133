//! Gradient boosting (Friedman 2001) of leaf-wise trees on integer histograms.
//!
//! Rows live in shards, whose summaries merge exactly, so the model has the same bits however the
//! rows are divided.

mod binned;
mod binning;
mod exact;
mod finish;
mod grow;
mod histogram;
mod lists;
mod loss;
mod quantiles;
mod round;
mod scan;
mod shard;
mod shards;

use std::sync::Arc;

use binning::{Binning, Column, MOST_BINS};
use grow::Grower;
use lists::Rule;
pub use loss::Loss;
use round::{Booster, Scored};
use serde::Deserialize;
use shards::Shards;

use crate::data::Table;
use crate::error::{Error, Result};
use crate::impurity::Impurity;
use crate::job::Job;
use crate::learner::Target;
use crate::model::{Combine, Model, Schema};
use crate::predict::Predictor;

/// Beyond this, a hessian that shares an integer with a count of rows has too few bits.
const MOST_ROWS: usize = 250_000_000;
const LEAST_SHARD_ROWS: usize = 4096;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Params {
    pub loss: Loss,
    /// Splits are chosen by the second-order gain, not by least squares on the gradient.
    pub newton: bool,
    pub n_estimators: usize,
    pub learning_rate: f64,
    pub max_leaf_nodes: Option<usize>,
    pub max_depth: Option<usize>,
    pub min_samples_leaf: usize,
    pub l2_regularization: f64,
    pub subsample: f64,
    /// The share of columns that each leaf may test.
    pub max_features: f64,
    pub max_bins: usize,
    /// For each column, 1 if the score must rise with it and -1 if it must fall. May be empty.
    pub monotone: Vec<i8>,
    /// If there are any groups, the columns on a path all come from one.
    pub interactions: Vec<Vec<usize>>,
    /// A path may have any two columns, and no more.
    pub pairwise: bool,
    /// Rounds without a better validation loss after which to stop and keep the best.
    pub patience: Option<usize>,
    pub seed: u64,
    /// The first row of each shard. By default there is about one for each thread.
    #[serde(default)]
    pub shards: Option<Vec<usize>>,
}

impl Params {
    fn direction(&self, column: usize) -> i8 {
        self.monotone.get(column).copied().unwrap_or(0)
    }

    /// The order that a split's children must keep. Missing values have no place in it.
    fn order(&self, column: &Column, rule: &Rule) -> i8 {
        match *rule {
            Rule::Cut(cut) if cut + 1 < column.missing() => self.direction(column.position),
            _ => 0,
        }
    }
}

/// From targets and raw scores to each row's loss, gradient and hessian.
pub type CustomLoss<'a> = &'a (dyn Fn(&[f64], &[f64]) -> Result<[Vec<f64>; 3]> + Sync);

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub table: &'a Table<'a>,
    pub target: Target<'a>,
    /// Positive, with a mean of 1.
    pub weights: Option<&'a [f64]>,
}

pub struct Task<'a> {
    pub schema: &'a Schema,
    pub params: &'a Params,
    pub training: Rows<'a>,
    pub validation: Option<Rows<'a>>,
    pub custom: Option<CustomLoss<'a>>,
    /// A model to add rounds to.
    pub earlier: Option<&'a Predictor>,
}

pub struct Fitted {
    pub model: Model,
    /// The mean loss after each new round that was kept, in training and in validation.
    pub losses: [Vec<f64>; 2],
}

pub fn fit(task: &Task, job: &Job) -> Result<Fitted> {
    let Task { schema, params, custom, .. } = *task;
    let rows = task.training.table.shape().0;
    if !(1..=MOST_ROWS).contains(&rows) {
        return Err(Error::Input(format!("X has {rows} rows; boosting takes 1 to {MOST_ROWS}")));
    }
    schema.check(task.training.table.shape().1)?;
    let binning = &Binning::new(task.training.table, schema, params.max_bins.min(MOST_BINS), job)?;
    let (mut booster, base, mut trees) = start(task, binning, job)?;
    let outputs = base.len();
    let done = trees.len() / outputs;

    booster.training.differentiate(&booster.loss, custom)?;
    let mut losses = [Vec::new(), Vec::new()];
    // A first round is always kept, since a model needs a tree.
    let mut best = (done, f64::INFINITY);
    if let Some(validation) = booster.validation.as_mut().filter(|_| done > 0) {
        best.1 = validation.differentiate(&booster.loss, custom)?;
    }
    for round in done..params.n_estimators {
        for output in 0..outputs {
            trees.push(Arc::new(booster.add_tree(round, output)?));
        }
        booster.loss.thresholds[0] = booster.training.threshold(&booster.loss)?;
        losses[0].push(booster.training.differentiate(&booster.loss, custom)?);
        job.advance(1.0);
        let Some(validation) = &mut booster.validation else { continue };
        let loss = validation.differentiate(&booster.loss, custom)?;
        losses[1].push(loss);
        if loss < best.1 || round == 0 {
            best = (round + 1, loss);
        } else if params.patience.is_some_and(|patience| round + 1 - best.0 >= patience) {
            break;
        }
    }
    if params.patience.is_some() && booster.validation.is_some() {
        trees.truncate(best.0 * outputs);
        losses.iter_mut().for_each(|losses| losses.truncate(best.0 - done));
    }
    let combine = Combine::Sum { base, link: params.loss.link() };
    let model = Model {
        schema: Arc::new(schema.clone()),
        impurity: Impurity::SquaredError,
        combine,
        trees,
    };
    Ok(Fitted { model, losses })
}

type Start<'a> = (Booster<'a>, Vec<f64>, Vec<Arc<crate::model::Tree>>);

/// Bins the rows and gives them their first scores. Also returns the base score and earlier trees.
fn start<'a>(task: &Task<'a>, binning: &'a Binning, job: &'a Job) -> Result<Start<'a>> {
    let Task { schema, params, .. } = *task;
    let outputs = params.loss.outputs();
    let shard = |rows: &Rows, starts: Option<&Vec<usize>>| {
        let len = rows.table.shape().0;
        // Panels are tasks too, and need no merging, so a wide table is left whole.
        let whole = task.custom.is_some() || binning.panels.len() >= 4 * job.threads;
        let count = if whole { 1 } else { (len / LEAST_SHARD_ROWS).clamp(1, job.threads) };
        let even = (0..count).map(|at| at * len / count).collect();
        Scored::new(Shards::new(rows, starts.unwrap_or(&even), outputs, binning, job)?)
    };
    let mut training = shard(&task.training, params.shards.as_ref())?;
    let mut validation = task.validation.map(|rows| shard(&rows, None)).transpose()?;
    let (mut loss, mut base) = training.base(params.loss)?;
    for scored in validation.iter_mut().chain([&mut training]) {
        scored.start(&|_, output| base[output])?;
    }
    loss.thresholds = [training.threshold(&loss)?; 2];

    let mut trees = Vec::new();
    if let Some(earlier) = task.earlier {
        match &earlier.model.combine {
            Combine::Sum { base: own, link }
                if own.len() == outputs && *link == params.loss.link() =>
            {
                base.clone_from(own)
            }
            _ => {
                return Err(Error::Input(
                    "warm_start cannot change to a loss with another link".into(),
                ));
            }
        }
        trees.clone_from(&earlier.model.trees);
        for (scored, rows) in
            validation.iter_mut().zip(task.validation).chain([(&mut training, task.training)])
        {
            let raw = earlier.raw(rows.table, job)?;
            scored.start(&|row, output| raw[row * outputs + output])?;
        }
        loss.thresholds[0] = training.threshold(&loss)?;
    }
    Ok((
        Booster { params, schema, grower: Grower::new(params), loss, training, validation },
        base,
        trees,
    ))
}
