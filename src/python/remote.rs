//! Boosting across processes, from Python, which carries the messages.

use std::sync::Arc;

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::boost::{Fitted, Plan, hand_over};
use super::call::{Call, Relay};
use super::parse;
use super::table::{Borrowed, BorrowedRows, Given};
use crate::boost::{self, binning, remote};
use crate::data::sort::Sorter;

type Census<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<u32>>);

/// Some columns' distinct values and their counts, in a table whose `first` row is that of `total`.
/// With `max_bins`, only the rows that are sampled for bin edges count.
#[pyfunction]
pub fn census<'py>(
    table: &Bound<'py, PyAny>,
    columns: Vec<usize>,
    first: usize,
    total: usize,
    max_bins: Option<usize>,
) -> PyResult<Vec<Census<'py>>> {
    let (py, borrowed) = (table.py(), Borrowed::new(table)?);
    let table = borrowed.table()?;
    let found = Call::quiet(Some(1), 0.0).run(py, |job| {
        let (rows, mut sorter) =
            (binning::sample(first..first + table.shape().0, total, max_bins)?, Sorter::default());
        let each = columns
            .iter()
            .map(|&column| binning::census(&table, column, Some(&rows), &mut sorter, job));
        each.collect::<Result<Vec<_>, _>>()
    })?;
    Ok(found
        .into_iter()
        .map(|(values, counts)| (values.into_pyarray(py), counts.into_pyarray(py)))
        .collect())
}

/// The bins of every column, as bytes, from its census.
#[pyfunction]
pub fn agree_bins<'py>(
    py: Python<'py>,
    plan: &str,
    censuses: Vec<(PyReadonlyArray1<f64>, PyReadonlyArray1<u32>)>,
) -> PyResult<Bound<'py, PyBytes>> {
    let Plan { schema, method, .. } = parse(plan)?;
    let each = schema.levels.iter().zip(&censuses).map(|(&levels, (values, counts))| {
        Ok(binning::Bins::new(
            levels,
            values.as_slice()?,
            counts.as_slice()?,
            method.params().max_bins,
        ))
    });
    Ok(PyBytes::new(py, &remote::encode(Vec::new(), &each.collect::<PyResult<Vec<_>>>()?)?))
}

fn binning(bins: &[u8], rows: usize) -> PyResult<binning::Binning> {
    Ok(binning::Binning::of(
        remote::decode::<Vec<_>>(bins)?.into_iter().flatten().collect(),
        rows,
        |_| false,
    )?)
}

/// A partition's rows as bins, in a worker.
#[pyclass(module = "treers._core")]
pub struct Holder(remote::Holder);

#[pymethods]
impl Holder {
    /// `place` is the rows' set and the number of their first. Training has `total` rows.
    #[new]
    fn new(
        py: Python,
        plan: &str,
        bins: &[u8],
        rows: Given,
        place: (usize, usize),
        total: usize,
    ) -> PyResult<Self> {
        let (outputs, borrowed) =
            (parse::<Plan>(plan)?.method.params().loss.outputs(), BorrowedRows::new(py, &rows)?);
        let table = &borrowed.table()?;
        let (rows, binning) = (borrowed.rows(table)?, Arc::new(binning(bins, total)?));
        Call::quiet(Some(1), 0.0)
            .run(py, |job| remote::Holder::new(&rows, place, binning, outputs, job))
            .map(Self)
    }
}

#[pyfunction]
pub fn serve<'py>(
    py: Python<'py>,
    mut holders: Vec<PyRefMut<Holder>>,
    message: &[u8],
    replay: bool,
    n_jobs: isize,
) -> PyResult<Bound<'py, PyArray1<u8>>> {
    let holders = holders.iter_mut().map(|holder| &mut holder.0).collect();
    let answer = Call::quiet(Some(n_jobs), f64::INFINITY)
        .run(py, |job| remote::serve(holders, message, replay, job))?;
    // Dask sends an array without copying it.
    Ok(match answer {
        remote::Answer::Cells(cells) => PyArray1::from_slice(py, bytemuck::cast_slice(&cells)),
        remote::Answer::Bytes(bytes) => bytes.into_pyarray(py),
    })
}

/// Boosts on rows that workers hold. `sets` are the number of training rows, and any validation
/// rows, and whether they have weights.
#[pyfunction]
pub fn boost_away(
    py: Python,
    plan: &str,
    bins: &[u8],
    sets: Vec<(usize, bool)>,
    exchange: Py<PyAny>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Fitted> {
    let (Plan { schema, method, .. }, relay) = (&parse(plan)?, Relay::default());
    let binning = &binning(bins, sets.first().map_or(0, |set| set.0))?;
    let exchange = |message: &[u8], hear: &mut dyn FnMut(&[u8])| {
        relay.call(|py| {
            let answers: Vec<PyReadonlyArray1<u8>> =
                exchange.call1(py, (PyBytes::new(py, message),))?.extract(py)?;
            answers.iter().try_for_each(|answer| Ok(answer.as_slice().map(&mut *hear)?))
        })
    };
    // On the calling thread, Ctrl-C reaches a wait for the workers.
    let call = Call { n_jobs: Some(1), steps: 0.0, progress: progress.as_ref() };
    let fitted =
        call.run(py, |job| boost::fit_away(schema, method, binning, &sets, &exchange, job));
    relay.settle(fitted).map(hand_over)
}
