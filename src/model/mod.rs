//! What a fit leaves behind. Nothing here knows how a tree was grown.

mod arrays;
mod builder;
pub mod file;
mod fork;
mod leaf;
mod rules;
mod tree;

use std::sync::Arc;

pub use arrays::NodeArrays;
pub use builder::{Builder, Step};
pub use fork::{Fork, LevelMap};
pub use leaf::{Cover, Leaf, Share};
pub use rules::{Condition, Requirement, Rule, RuleSet};
use serde::{Deserialize, Serialize};
pub use tree::{Levels, Node, Test, Tree};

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
    /// The number of classes, or none if leaves hold values.
    pub classes: Option<u32>,
    /// The number of values in a leaf, if it has no classes.
    pub targets: u32,
}

impl Schema {
    pub fn outputs(&self) -> usize {
        self.classes.unwrap_or(self.targets) as usize
    }

    /// Checks the limits, and that a table with this many columns fits.
    pub fn check(&self, columns: usize) -> Result<()> {
        let (known, classes) = (self.levels.len(), self.outputs() as u32);
        Err(Error::Input(if !(1..=MOST_COLUMNS).contains(&known) {
            format!("X has {known} columns; a model takes 1 to {MOST_COLUMNS}")
        } else if !(1..=MOST_CLASSES).contains(&classes) {
            format!("y has {classes} classes or columns; a model takes 1 to {MOST_CLASSES}")
        } else if columns != known {
            format!("X has {columns} columns, but the model has {known}")
        } else {
            return Ok(());
        }))
    }
}

/// What turns a sum of trees into a prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    Identity,
    Exp,
    /// One score gives the probabilities of two classes.
    Logistic,
    Softmax,
}

/// How the trees' leaves become one prediction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combine {
    /// The mean of their values or class shares.
    Mean,
    /// The share of trees that favour each class.
    Vote,
    /// A base score for each output, plus the trees, which take the outputs in turn.
    Sum { base: Vec<f64>, link: Link },
    /// The weighted share of trees that favour each class.
    Samme { weights: Vec<f64> },
    /// The weighted median of their values.
    Median { weights: Vec<f64> },
    /// C5.0's smoothed shares of one tree, or its vote among several. `costs` has a row for each
    /// true class.
    Confidence { prior: Vec<f64>, costs: Option<Vec<f64>> },
    /// No trees: the first rule that covers a row decides.
    RuleList(RuleSet),
    /// No trees: the rules that cover a row vote, and then their sets do.
    RuleVotes(Vec<RuleSet>),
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
    /// Raw scores for each row.
    pub fn outputs(&self) -> usize {
        match &self.combine {
            Combine::Sum { base, .. } => base.len(),
            _ => self.schema.outputs(),
        }
    }

    /// Predicted numbers for each row.
    pub fn width(&self) -> usize {
        match self.combine {
            Combine::Sum { link: Link::Logistic, .. } => 2,
            _ => self.outputs(),
        }
    }

    pub fn rule_sets(&self) -> &[RuleSet] {
        match &self.combine {
            Combine::RuleList(set) => std::slice::from_ref(set),
            Combine::RuleVotes(sets) => sets,
            _ => &[],
        }
    }

    /// Whether some rows might take several branches of a tree.
    pub fn may_blend(&self, have_gaps: impl FnOnce() -> bool) -> bool {
        self.trees.iter().any(|tree| tree.blends())
            && (self.trees.iter().any(|tree| tree.is_soft()) || have_gaps())
    }

    /// Which columns the trees or rules test.
    pub fn tested(&self) -> Vec<bool> {
        let mut tested = vec![false; self.schema.levels.len()];
        let splits = self.trees.iter().flat_map(|tree| tree.nodes()).filter(|node| !node.is_leaf());
        let rules = self.rule_sets().iter().flat_map(|set| &set.rules);
        let conditions = rules.flat_map(|rule| &rule.conditions).map(|each| each.column as usize);
        splits.map(Node::column).chain(conditions).for_each(|column| tested[column] = true);
        tested
    }

    /// Roughly the tests that a row meets.
    pub fn work_per_row(&self) -> usize {
        10 * self.trees.len() + self.rule_sets().iter().map(|set| set.rules.len()).sum::<usize>()
    }

    /// Whether the trees are the kind and number that `combine` needs.
    pub fn is_consistent(&self) -> bool {
        let (trees, values) = (self.trees.len(), self.schema.classes.is_none());
        let (sets, classes) = (self.rule_sets(), self.schema.outputs());
        (trees > 0) == sets.is_empty()
            && match &self.combine {
                Combine::Mean => true,
                Combine::Vote => !values,
                Combine::Sum { base, link } => {
                    values
                        && classes == 1
                        && trees.checked_rem(base.len()) == Some(0)
                        && (base.len() == 1 || *link == Link::Softmax)
                }
                Combine::Samme { weights } => !values && weights.len() == trees,
                Combine::Median { weights } => values && classes == 1 && weights.len() == trees,
                Combine::Confidence { prior, costs } => {
                    !values
                        && prior.len() == classes
                        && costs.as_ref().is_none_or(|costs| costs.len() == classes * classes)
                }
                Combine::RuleList(_) | Combine::RuleVotes(_) => {
                    trees == 0 && sets.iter().all(|set| set.fits(&self.schema))
                }
            }
    }

    /// Some of the trees as a model. A sum keeps its base score only with its first tree.
    pub fn part(&self, range: std::ops::Range<usize>) -> Option<Self> {
        let combine = match &self.combine {
            Combine::Sum { base, link } if range.start > 0 => {
                Combine::Sum { base: vec![0.0; base.len()], link: *link }
            }
            Combine::Samme { weights } => {
                Combine::Samme { weights: weights.get(range.clone())?.to_vec() }
            }
            Combine::Median { weights } => {
                Combine::Median { weights: weights.get(range.clone())?.to_vec() }
            }
            same => same.clone(),
        };
        let (schema, trees) = (self.schema.clone(), self.trees.get(range)?.to_vec());
        Some(Self { schema, impurity: self.impurity, combine, trees }).filter(Self::is_consistent)
    }

    /// Each column's share of the gain. In a sum, gains add up; otherwise each tree counts by its
    /// weight, whatever it gains. A rule shares out the weight that it covers among its conditions.
    pub fn importances(&self) -> Vec<f64> {
        let mut shares = vec![0.0; self.schema.levels.len()];
        for (at, tree) in self.trees.iter().enumerate() {
            let total: f64 = tree.gains().iter().map(|gain| gain.1).sum();
            let weight = match &self.combine {
                Combine::Sum { .. } => total,
                Combine::Samme { weights } | Combine::Median { weights } => weights[at].max(1e-100),
                _ => 1.0,
            };
            tree.gains()
                .iter()
                .for_each(|&(at, gain)| shares[at as usize] += weight * (gain / total));
        }
        for Rule { conditions, weight, .. } in self.rule_sets().iter().flat_map(|set| &set.rules) {
            let each = weight / conditions.len() as f64;
            conditions.iter().for_each(|condition| shares[condition.column as usize] += each);
        }
        let total = shares.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        shares.iter().map(|share| share / total).collect()
    }
}
