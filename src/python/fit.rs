//! Fitting, from Python.

use std::sync::Arc;

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use serde::Deserialize;

use super::call::Call;
use super::model::Model;
use super::parse;
use super::table::Borrowed;
use crate::cart::{Learner, Params, Target};
use crate::data::{Ranked, Table};
use crate::ensemble::{self, Bagger, Sampling};
use crate::error::Result;
use crate::job::Job;
use crate::model::{self, Combine, Schema};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    schema: Schema,
    tree: Params,
    sampling: Sampling,
    combine: Combine,
    max_bins: Option<usize>,
    n_jobs: Option<isize>,
}

/// A table, its target and weights, and a plan for growing trees on them.
#[pyclass(frozen, module = "treers._core")]
pub struct Training {
    table: Py<PyAny>,
    target: Py<PyAny>,
    weights: Option<Py<PyArray1<f64>>>,
    plan: Plan,
}

struct Inputs<'a> {
    table: &'a Table<'a>,
    target: Target<'a>,
    bagger: &'a Bagger<'a>,
}

impl Training {
    fn run<T: Send>(
        &self,
        py: Python,
        trees: usize,
        progress: Option<&Py<PyAny>>,
        work: impl FnOnce(Inputs, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let borrowed = Borrowed::new(self.table.bind(py))?;
        let table = &borrowed.table()?;
        let (labels, values): (PyReadonlyArray1<u32>, PyReadonlyArray1<f64>);
        let (target, labels) = if self.plan.schema.classes.is_some() {
            labels = self.target.extract(py)?;
            (Target::Classes(labels.as_slice()?), labels.as_slice()?)
        } else {
            values = self.target.extract(py)?;
            (Target::Values(values.as_slice()?), &[][..])
        };
        let weights =
            self.weights.as_ref().map(|weights| weights.bind(py).try_readonly()).transpose()?;
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let (rows, columns) = table.shape();
        let per_row = columns + 10 * trees.saturating_mul(self.plan.tree.max_features + 2);
        let call = Call { n_jobs: self.plan.n_jobs, steps: rows as f64 * per_row as f64, progress };
        call.run(py, |job| {
            let bagger = &Bagger::new(&self.plan.sampling, table.shape(), weights, labels)?;
            work(Inputs { table, target, bagger }, job)
        })
    }

    fn learn<T>(
        &self,
        inputs: &Inputs,
        job: &Job,
        work: impl FnOnce(&Learner) -> Result<T>,
    ) -> Result<T> {
        let Plan { schema, tree, max_bins, .. } = &self.plan;
        let data = Ranked::new(inputs.table, schema, *max_bins, job)?;
        work(&Learner::new(&data, schema, inputs.target, tree)?)
    }
}

#[pymethods]
impl Training {
    #[new]
    fn new(
        table: Py<PyAny>,
        target: Py<PyAny>,
        weights: Option<Py<PyArray1<f64>>>,
        plan: &str,
    ) -> PyResult<Self> {
        Ok(Self { table, target, weights, plan: parse(plan)? })
    }

    /// The trees of `earlier` and one more for each seed, and the new trees' `ccp_alpha`.
    fn grow(
        &self,
        py: Python,
        seeds: Vec<u64>,
        earlier: Option<&Model>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Model, Vec<f64>)> {
        let grown = self.run(py, seeds.len(), progress.as_ref(), |inputs, job| {
            self.learn(&inputs, job, |learner| ensemble::grow(learner, inputs.bagger, &seeds, job))
        })?;
        let (fresh, alphas): (Vec<_>, Vec<_>) = grown.into_iter().unzip();
        let earlier = earlier.iter().flat_map(|earlier| earlier.0.trees.iter().cloned());
        let model = model::Model {
            schema: Arc::new(self.plan.schema.clone()),
            impurity: self.plan.tree.impurity,
            combine: self.plan.combine,
            trees: earlier.chain(fresh).collect(),
        };
        Ok((Model(model), alphas))
    }

    fn pruning_path(&self, py: Python, seed: u64) -> PyResult<[Vec<f64>; 2]> {
        self.run(py, 1, None, |inputs, job| {
            self.learn(&inputs, job, |learner| {
                inputs.bagger.with_sample(seed, |sample| learner.pruning_path(sample, job))
            })
        })
    }

    fn out_of_bag<'py>(
        &self,
        py: Python<'py>,
        model: &Model,
        seeds: Vec<u64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let values = self.run(py, seeds.len(), None, |inputs, job| {
            ensemble::out_of_bag(&model.0, inputs.table, inputs.bagger, &seeds, job)
        })?;
        Ok(values.into_pyarray(py))
    }
}

/// How often the tree with this seed drew each row, and the columns that it was given.
#[pyfunction]
pub fn draw_sample<'py>(
    py: Python<'py>,
    sampling: &str,
    shape: (usize, usize),
    weights: Option<PyReadonlyArray1<f64>>,
    seed: u64,
) -> PyResult<[Bound<'py, PyArray1<u32>>; 2]> {
    let sampling = parse(sampling)?;
    let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
    let bagger = Bagger::new(&sampling, shape, weights, &[])?;
    Ok([bagger.counts(seed)?, bagger.columns(seed)?].map(|drawn| drawn.into_pyarray(py)))
}
