//! From a table to bins, as in LightGBM (Ke et al. 2017): value counts choose each column's bins, a
//! [`Binning`] lays them out in histograms, and a [`BinnedMatrix`] holds some rows as bins.

mod layout;
mod matrix;
mod sparse;
mod value_counts;

pub use layout::{BinMapper, Binning, Column, MOST_BUNDLES};
pub use matrix::{BinnedMatrix, ColumnBins, DenseBins, RowBins};
pub use sparse::CellAddress;
pub use value_counts::{BinBudget, ValueCounts};
