//! Ensembles that are recipes over a tree learner.

pub mod adaboost;
mod bag;
pub mod bagging;
pub mod importance;

pub use bag::{Bagger, HEAVY, Sampling};
