//! What a fit leaves behind. Nothing here knows how a tree was grown.

mod arrays;
mod builder;
pub mod file;
mod tree;

use std::sync::Arc;

pub use arrays::NodeArrays;
pub use builder::{Builder, Step};
use serde::{Deserialize, Serialize};
pub use tree::{Cover, Leaf, Levels, Node, Share, Test, Tree};

use crate::error::{Error, Result};
use crate::impurity::Impurity;

/// Rows in one fit. A tree's nodes are numbered in 32 bits.
pub const MOST_ROWS: usize = 2_000_000_000;
/// A node holds its column in 24 bits.
pub const MOST_COLUMNS: usize = 16_000_000;
pub const MOST_CLASSES: u32 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// For each column, its number of levels if it holds unordered categories.
    pub levels: Vec<Option<u32>>,
    /// The number of classes, or none for a numeric target.
    pub classes: Option<u32>,
}

impl Schema {
    pub fn outputs(&self) -> usize {
        self.classes.unwrap_or(1) as usize
    }

    /// Checks the limits, and that a table with this many columns fits.
    pub fn check(&self, columns: usize) -> Result<()> {
        let (known, classes) = (self.levels.len(), self.classes.unwrap_or(1));
        Err(Error::Input(if !(1..=MOST_COLUMNS).contains(&known) {
            format!("X has {known} columns; a model takes 1 to {MOST_COLUMNS}")
        } else if !(1..=MOST_CLASSES).contains(&classes) {
            format!("y has {classes} classes; a model takes 1 to {MOST_CLASSES}")
        } else if columns != known {
            format!("X has {columns} columns, but the model has {known}")
        } else {
            return Ok(());
        }))
    }
}

/// How the trees' leaves become one prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combine {
    /// The mean of their values or class shares.
    Mean,
    /// The share of trees that favour each class.
    Vote,
}

/// A single tree is a model with one tree.
#[derive(Clone)]
pub struct Model {
    pub schema: Arc<Schema>,
    pub impurity: Impurity,
    pub combine: Combine,
    pub trees: Vec<Arc<Tree>>,
}

impl Model {
    /// Each column's share of a tree's gain, averaged over the trees that gain anything.
    pub fn importances(&self) -> Vec<f64> {
        let mut shares = vec![0.0; self.schema.levels.len()];
        for tree in &self.trees {
            let total: f64 = tree.gains().iter().map(|gain| gain.1).sum();
            tree.gains().iter().for_each(|&(at, gain)| shares[at as usize] += gain / total);
        }
        let total = shares.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        shares.iter().map(|share| share / total).collect()
    }
}
