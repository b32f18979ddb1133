//! Tables as Python hands them over, borrowed in place.

use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::data::{Sparse, Table, Values};

type Vector<'py, T> = PyReadonlyArray1<'py, T>;
/// The shape, whether it is compressed by column, and SciPy's `indptr`, `indices` and `data`.
type Compressed<'py> = ((usize, usize), bool, Vector<'py, i64>, Vector<'py, u32>, Vector<'py, f64>);

pub enum Column<'py> {
    Single(Vector<'py, f32>),
    Double(Vector<'py, f64>),
}

pub enum Borrowed<'py> {
    Single(PyReadonlyArray2<'py, f32>),
    Double(PyReadonlyArray2<'py, f64>),
    Columns(Vec<Column<'py>>),
    Sparse(Compressed<'py>),
}

impl<'py> Borrowed<'py> {
    /// A matrix, a list of columns, or a compressed matrix. Arrays must be aligned.
    pub fn new(table: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(matrix) = table.cast::<PyArray2<f64>>() {
            return Ok(Self::Double(matrix.try_readonly()?));
        }
        if let Ok(matrix) = table.cast::<PyArray2<f32>>() {
            return Ok(Self::Single(matrix.try_readonly()?));
        }
        let Ok(list) = table.cast::<PyList>() else { return Ok(Self::Sparse(table.extract()?)) };
        let columns = list.iter().map(|column| match column.cast::<PyArray1<f32>>() {
            Ok(values) => Ok(Column::Single(values.try_readonly()?)),
            Err(_) => Ok(Column::Double(column.extract()?)),
        });
        columns.collect::<PyResult<_>>().map(Self::Columns)
    }

    pub fn table(&self) -> PyResult<Table<'_>> {
        Ok(match self {
            Self::Single(matrix) => Table::Single(matrix.as_array()),
            Self::Double(matrix) => Table::Double(matrix.as_array()),
            Self::Columns(columns) => {
                let views = columns.iter().map(|column| match column {
                    Column::Single(values) => Values::Single(values.as_array()),
                    Column::Double(values) => Values::Double(values.as_array()),
                });
                let views: Vec<_> = views.collect();
                if views.iter().any(|values| values.rows() != views[0].rows()) {
                    return Err(PyValueError::new_err("the columns of X differ in length"));
                }
                Table::Columns(views)
            }
            Self::Sparse((shape, by_column, starts, positions, values)) => {
                let (starts, positions) = (starts.as_slice()?, positions.as_slice()?);
                Table::Sparse(Sparse::new(
                    *shape,
                    *by_column,
                    starts,
                    positions,
                    values.as_slice()?,
                )?)
            }
        })
    }
}
