//! The caller's table, and its columns as ranks: made once per fit, so that no learner compares
//! floats again.

mod bins;
mod column;
mod ranked;
mod ranks;
mod rows;
pub(crate) mod sort;
mod table;

pub(crate) use bins::midpoint;
pub use ranked::Ranked;
pub(crate) use rows::{NodeRows, Row};
pub use table::{Sparse, Table, Values};
