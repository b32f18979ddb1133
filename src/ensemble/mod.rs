//! Ensembles that are recipes over a tree learner.

pub mod adaboost;
mod bag;
pub mod bagging;

pub use bag::{Bagger, Sampling};
