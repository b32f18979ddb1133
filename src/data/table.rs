//! A borrowed table of floats in any layout. NaN is missing, and a category is its level's number.

use std::ops::Range;

use ndarray::{ArrayBase, Axis, Dimension, Ix1, Ix2, ViewRepr};

use crate::error::{Error, Result};
use crate::memory::prefetch;

/// ndarray's own `ArrayView` leaves the element type implied, which makes its lifetime invariant.
type View<'a, T, Shape> = ArrayBase<ViewRepr<&'a T>, Shape, T>;

/// One column.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Single(View<'a, f32, Ix1>),
    Double(View<'a, f64, Ix1>),
}

impl Values<'_> {
    pub fn rows(&self) -> usize {
        match self {
            Self::Single(values) => values.len(),
            Self::Double(values) => values.len(),
        }
    }
}

/// Compressed rows or columns ("lines"), with rising positions in each. Absent entries are zero.
pub struct Sparse<'a> {
    shape: (usize, usize),
    by_column: bool,
    starts: &'a [i64],
    positions: &'a [u32],
    values: &'a [f64],
}

impl<'a> Sparse<'a> {
    pub fn new(
        shape: (usize, usize),
        by_column: bool,
        starts: &'a [i64],
        positions: &'a [u32],
        values: &'a [f64],
    ) -> Result<Self> {
        let (lines, length) = if by_column { (shape.1, shape.0) } else { shape };
        let sound = starts.len() == lines + 1
            && starts.is_sorted()
            && starts[0] == 0
            && starts[lines] as usize <= positions.len().min(values.len())
            && positions.iter().all(|&position| (position as usize) < length);
        if !sound {
            return Err(Error::Input("X is a sparse matrix with indices out of range".into()));
        }
        Ok(Self { shape, by_column, starts, positions, values })
    }

    pub fn stored(&self) -> usize {
        self.starts[self.starts.len() - 1] as usize
    }

    fn line(&self, line: usize) -> (&'a [u32], &'a [f64]) {
        let range = self.starts[line] as usize..self.starts[line + 1] as usize;
        (&self.positions[range.clone()], &self.values[range])
    }

    /// Visits the stored entries of some rows as `(row, column, value)`.
    pub fn entries(&self, rows: Range<usize>, mut visit: impl FnMut(usize, usize, f64)) {
        if !self.by_column {
            for row in rows {
                let (columns, values) = self.line(row);
                columns.iter().zip(values).for_each(|(&at, &value)| visit(row, at as usize, value));
            }
            return;
        }
        for column in 0..self.shape.1 {
            let (stored, values) = self.line(column);
            let find = |row| stored.partition_point(|&stored| (stored as usize) < row);
            for at in find(rows.start)..find(rows.end) {
                visit(stored[at] as usize, column, values[at]);
            }
        }
    }
}

/// The columns that are not all zeros, if they are so few that the others would take most of a
/// fit's time, as after feature hashing. A learner then draws among these alone.
pub fn nonzero_columns_if_few(
    columns: usize,
    is_all_zeros: impl Fn(usize) -> bool,
) -> Option<Vec<u32>> {
    let most = columns / 4;
    let in_use = (0..columns).filter(|&at| !is_all_zeros(at)).map(|at| at as u32);
    Some(Vec::from_iter(in_use.take(most + 1))).filter(|found| (1..=most).contains(&found.len()))
}

pub enum Table<'a> {
    Single(View<'a, f32, Ix2>),
    Double(View<'a, f64, Ix2>),
    /// Columns of equal length.
    Columns(Vec<Values<'a>>),
    Sparse(Sparse<'a>),
}

impl Table<'_> {
    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Single(matrix) => matrix.dim(),
            Self::Double(matrix) => matrix.dim(),
            Self::Columns(columns) => (columns.first().map_or(0, Values::rows), columns.len()),
            Self::Sparse(sparse) => sparse.shape,
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::Single(matrix) => matrix[(row, column)].into(),
            Self::Double(matrix) => matrix[(row, column)],
            Self::Columns(columns) => match columns[column] {
                Values::Single(values) => values[row].into(),
                Values::Double(values) => values[row],
            },
            Self::Sparse(sparse) => {
                let (line, position) = if sparse.by_column { (column, row) } else { (row, column) };
                let (positions, values) = sparse.line(line);
                positions.binary_search(&(position as u32)).map_or(0.0, |at| values[at])
            }
        }
    }

    /// Whether any of these rows has a missing value.
    pub fn has_missing(&self, rows: Range<usize>) -> bool {
        fn scan<T: Copy + Into<f64>, D: Dimension>(
            cells: &View<T, D>,
            rows: &Range<usize>,
        ) -> bool {
            let cells = cells.slice_axis(Axis(0), rows.clone().into());
            cells.fold(false, |any, &cell| any | cell.into().is_nan())
        }
        match self {
            Self::Single(matrix) => scan(matrix, &rows),
            Self::Double(matrix) => scan(matrix, &rows),
            Self::Columns(columns) => columns.iter().any(|column| match column {
                Values::Single(values) => scan(values, &rows),
                Values::Double(values) => scan(values, &rows),
            }),
            Self::Sparse(sparse) => {
                let mut any = false;
                sparse.entries(rows, |_, _, value| any |= value.is_nan());
                any
            }
        }
    }

    /// Copies a column's values in the given rows.
    #[inline]
    pub fn gather(&self, column: usize, rows: impl Iterator<Item = usize>, out: &mut [f64]) {
        self.copy(column, rows.zip(out));
    }

    /// Copies a column from row `start` on, until `out` is full.
    #[inline]
    pub fn read_column<'o>(
        &self,
        column: usize,
        start: usize,
        out: impl Iterator<Item = &'o mut f64>,
    ) {
        let Some((rows, values)) = self.sparse_column(column) else {
            return self.copy(column, (start..).zip(out));
        };
        let mut next = rows.partition_point(|&row| (row as usize) < start);
        for (row, out) in (start as u32..).zip(out) {
            let stored = rows.get(next) == Some(&row);
            *out = if stored { values[next] } else { 0.0 };
            next += usize::from(stored);
        }
    }

    /// Copies some rows of a few columns, each to the start of its line of `out`. A matrix that is
    /// stored by row is read by row, which takes one cache miss for them all.
    pub fn read_tile<const LINE: usize>(
        &self,
        columns: &[usize],
        rows: Range<usize>,
        out: &mut [[f64; LINE]],
    ) {
        fn by_row<T: Copy + Into<f64>, const LINE: usize>(
            cells: &[T],
            width: usize,
            columns: &[usize],
            rows: Range<usize>,
            out: &mut [[f64; LINE]],
        ) {
            for (row, at) in
                cells[rows.start * width..rows.end * width].chunks_exact(width).zip(0..LINE)
            {
                prefetch(row.as_ptr().wrapping_add(columns[0] + 32));
                out.iter_mut().zip(columns).for_each(|(out, &column)| out[at] = row[column].into());
            }
        }
        let width = self.shape().1;
        // Short rows stay in cache from one column to the next.
        if let Self::Single(matrix) = self
            && let Some(cells) = matrix.as_slice().filter(|_| width > 32)
        {
            return by_row(cells, width, columns, rows, out);
        }
        if let Self::Double(matrix) = self
            && let Some(cells) = matrix.as_slice().filter(|_| width > 16)
        {
            return by_row(cells, width, columns, rows, out);
        }
        for (&column, out) in columns.iter().zip(out) {
            self.read_column(column, rows.start, out[..rows.len()].iter_mut());
        }
    }

    #[inline]
    fn copy<'o>(&self, column: usize, cells: impl Iterator<Item = (usize, &'o mut f64)>) {
        let values = match self {
            Self::Single(matrix) => Values::Single(matrix.column(column)),
            Self::Double(matrix) => Values::Double(matrix.column(column)),
            Self::Columns(columns) => columns[column],
            Self::Sparse(_) => return cells.for_each(|(row, out)| *out = self.get(row, column)),
        };
        match values {
            Values::Single(values) => cells.for_each(|(row, out)| *out = values[row].into()),
            Values::Double(values) => cells.for_each(|(row, out)| *out = values[row]),
        }
    }

    pub fn is_all_zeros(&self, column: usize) -> bool {
        match self.sparse_column(column) {
            Some((_, values)) => values.iter().all(|&value| value == 0.0),
            None => (0..self.shape().0).all(|row| self.get(row, column) == 0.0),
        }
    }

    /// The stored rows and values of a column, if the table is compressed by column.
    pub fn sparse_column(&self, column: usize) -> Option<(&[u32], &[f64])> {
        match self {
            Self::Sparse(sparse) if sparse.by_column => Some(sparse.line(column)),
            _ => None,
        }
    }
}
