//! The entry points: a fit on rows in this process, and one on rows that workers hold.

use super::bins::Binning;
use super::fixed_rounds::{self, WarmStart};
use super::folds::Validation;
use super::objective::Loss;
use super::params::{Params, Settings, TableFacts};
use super::shard::{Channel, Exchange, Setting, Shards};
use super::task::{Fitted, Task};
use super::tuning::{self, Tuning};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::learner::TrainingRows;
use crate::model::Schema;
use crate::predict::Predictor;
use crate::validation::{self, Folds, Request};

/// Beyond this, a hessian that shares an integer with a count of rows has too few bits.
const MAX_ROWS: usize = 250_000_000;
/// A thread that partitions fewer rows, or finds their gradients, is not worth waking.
const MIN_SHARD_ROWS: usize = 2048;

/// Each shard has an index of all the sparse columns, which may be millions.
const MAX_SPARSE_SHARDS: usize = 4;

/// How to fit, with every "auto" resolved.
pub struct Plan {
    pub loss: Loss,
    pub max_bins: usize,
    /// Which rows to hold out, if any need be.
    pub hold_out: Option<Request>,
    method: Method,
}

enum Method {
    FixedRounds(Box<Params>),
    Tuned(Box<Tuning>),
}

impl Plan {
    pub fn new(settings: &Settings, table: &TableFacts) -> Self {
        let params = settings.or_defaults(table);
        let (loss, hyper) = (settings.loss, params.hyper);
        if settings.is_tuned() {
            let tuning = Tuning::new(settings, table);
            let (hold_out, method) = (tuning.hold_out, Method::Tuned(Box::new(tuning)));
            return Self { loss, max_bins: hyper.max_bins, hold_out, method };
        }
        let request = Request { folds: 1, share: hyper.validation_fraction, seed: settings.seed };
        let hold_out = (hyper.early_stopping && !table.has_validation).then_some(request);
        Self {
            loss,
            max_bins: hyper.max_bins,
            hold_out,
            method: Method::FixedRounds(Box::new(params)),
        }
    }

    pub fn is_tuned(&self) -> bool {
        matches!(self.method, Method::Tuned(_))
    }

    /// About how many trees' work there is between two points at which the threads must meet.
    pub fn trees_per_join(&self) -> f64 {
        match self.method {
            Method::Tuned(_) => 1e3,
            Method::FixedRounds(_) if self.loss.outputs() > 1 => 30.0,
            Method::FixedRounds(_) => 1.0,
        }
    }

    pub(super) fn run<'a>(
        &'a self,
        task: &Task<'a>,
        warm_start: Option<WarmStart>,
        training: Shards<'a>,
        validation: Validation<'a>,
    ) -> Result<Fitted> {
        match &self.method {
            Method::FixedRounds(params) => {
                fixed_rounds::fit(task, params, warm_start, training, validation)
            }
            Method::Tuned(plan) => tuning::fit(task, plan, training, validation),
        }
    }
}

pub struct LocalRows<'a> {
    pub training: TrainingRows<'a>,
    pub validation: Option<TrainingRows<'a>>,
    /// A model to add rounds to.
    pub earlier: Option<&'a Predictor>,
}

/// Boosts on rows in this process. The job's progress goes from 0 to 1.
pub fn fit(task: &Task, plan: &Plan, local: &LocalRows, job: &Job) -> Result<Fitted> {
    let (LocalRows { training, .. }, loss) = (local, plan.loss);
    let (rows, columns) = training.table.shape();
    check_rows(rows)?;
    task.schema.check(columns)?;
    let binning = &Binning::new(training.table, task.schema, plan.max_bins, job)?;
    let setting =
        |rows: &TrainingRows| Setting { loss, weighted: rows.weights.is_some(), binning, job };
    // A caller's loss sees every row at once.
    let most = match task.callback {
        Some(_) => 1,
        None if binning.sparse_groups.is_empty() => job.threads,
        None => job.threads.min(MAX_SPARSE_SHARDS),
    };
    let shards = |rows: &TrainingRows, places| {
        // Every leaf visits every shard, so their number grows only as the root of the rows.
        let len = rows.table.shape().0;
        let count = (len / MIN_SHARD_ROWS).min(len.isqrt() / 16).clamp(1, most);
        Shards::local(rows, places, count, setting(rows))
    };
    let (places, validation) = match (&local.validation, &plan.hold_out) {
        (Some(rows), _) => (Vec::new(), Validation::Given(shards(rows, &[])?)),
        (None, None) => (Vec::new(), Validation::None),
        (None, Some(request)) => {
            let Folds { each, has_subject_column } =
                validation::folds(request, task.schema, training, job)?;
            (each, Validation::HeldOut { folds: request.folds, has_subject_column })
        }
    };
    let warm_start = local.earlier.map(|model| WarmStart {
        model,
        training: training.table,
        validation: local.validation.map(|rows| rows.table),
    });
    plan.run(task, warm_start, shards(training, &places)?, validation)
}

/// Rows that workers hold, as [`BinnedPartition`](super::BinnedPartition)s.
pub struct RemoteRows<'a> {
    pub binning: &'a Binning,
    pub training: RemoteSet,
    pub validation: Option<RemoteSet>,
    /// See [`Folds::has_subject_column`].
    pub has_subject_column: bool,
    pub exchange: Exchange<'a>,
}

#[derive(Clone, Copy)]
pub struct RemoteSet {
    pub rows: usize,
    pub weighted: bool,
}

/// Boosts on rows that workers hold. They have already placed their rows in the plan's folds.
pub fn fit_remote(schema: &Schema, plan: &Plan, remote: &RemoteRows, job: &Job) -> Result<Fitted> {
    let RemoteRows { binning, training, has_subject_column, .. } = *remote;
    check_rows(training.rows)?;
    let channel = &Channel::new(remote.exchange);
    let setting =
        |set: RemoteSet| Setting { loss: plan.loss, weighted: set.weighted, binning, job };
    let validation = match (remote.validation, plan.hold_out) {
        (Some(set), _) => {
            Validation::Given(Shards::remote_validation(channel, set.rows, setting(set)))
        }
        (None, Some(Request { folds, .. })) => Validation::HeldOut { folds, has_subject_column },
        (None, None) => Validation::None,
    };
    let training = Shards::remote_training(channel, training.rows, setting(training));
    plan.run(&Task { schema, callback: None }, None, training, validation)
}

fn check_rows(rows: usize) -> Result<()> {
    match rows {
        1..=MAX_ROWS => Ok(()),
        _ => Err(Error::Input(format!("X has {rows} rows; boosting takes 1 to {MAX_ROWS}"))),
    }
}
