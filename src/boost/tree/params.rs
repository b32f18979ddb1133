//! The parameters of one tree.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::boost::bins::Column;
use crate::boost::shard::BinTest;
use crate::impurity::TIE_TOLERANCE;
use crate::random::Random;

#[derive(Clone)]
pub struct TreeParams {
    /// Splits are chosen by the second-order gain, not by least squares on the gradient.
    pub newton: bool,
    pub max_leaf_nodes: Option<usize>,
    pub max_depth: Option<usize>,
    pub min_samples_leaf: usize,
    pub l2_regularization: f64,
    /// Whether that is in a unit taken from the data, and not in the hessian's own.
    pub automatic_l2: bool,
    /// The share of columns that each leaf may test.
    pub max_features: f64,
    pub constraints: Constraints,
    pub search: SplitSearch,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constraints {
    /// For each column, 1 if the score must rise with it and -1 if it must fall. May be empty.
    pub monotone: Vec<i8>,
    /// If there are any groups, the columns on a path all come from one.
    pub interactions: Vec<Vec<usize>>,
    /// A path may have any two columns, and no more.
    pub pairwise: bool,
}

/// Variations on the split search, which only tuning sets. `params_` shows those in use, under the
/// serialised names.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct SplitSearch {
    /// Each numeric column offers one threshold, at random, as in extremely randomised trees.
    #[serde(skip_serializing_if = "is_default")]
    pub random_thresholds: bool,
    /// A column of up to this many levels splits one level from the rest (LightGBM's
    /// `max_cat_to_onehot`).
    #[serde(rename = "singly", skip_serializing_if = "is_default")]
    pub max_one_hot_levels: usize,
    /// Levels may also be split by their frequency: the common from the rare.
    #[serde(rename = "by_count", skip_serializing_if = "is_default")]
    pub by_frequency: bool,
    /// When levels are sorted by G / H, each is smoothed towards the leaf's ratio with this much
    /// hessian (as by LightGBM's `cat_smooth`).
    #[serde(rename = "level_l2", skip_serializing_if = "is_default")]
    pub level_smoothing: f64,
    /// Subsets of many levels pay no [penalty](crate::split::CategoryPenalty).
    #[serde(rename = "trusts_levels", skip_serializing_if = "is_default")]
    pub no_category_penalty: bool,
    /// A round grows one tree, on a random projection of the classes' gradients, and each leaf has
    /// a value for every class (Iosipoi and Vakhrushev 2022).
    #[serde(skip_serializing_if = "is_default")]
    pub vector_leaves: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl SplitSearch {
    /// Every threshold is tried, and levels are split into the best two subsets.
    pub const STANDARD: Self = Self {
        random_thresholds: false,
        max_one_hot_levels: 0,
        by_frequency: false,
        level_smoothing: 0.0,
        no_category_penalty: false,
        vector_leaves: false,
    };

    pub fn is_standard(&self) -> bool {
        *self == Self::STANDARD
    }
}

impl Constraints {
    /// The monotone constraint on a column: 1, -1, or 0 for none.
    pub(super) fn direction(&self, column: &Column) -> i8 {
        self.monotone.get(column.position).copied().unwrap_or(0)
    }

    /// The constraint on a split's children. One that only sets missing values apart has none.
    pub(super) fn split_direction(&self, column: &Column, test: &BinTest) -> i8 {
        match *test {
            BinTest::Threshold(bin) if bin + 1 < column.missing() => self.direction(column),
            _ => 0,
        }
    }

    pub(super) fn limits_interactions(&self) -> bool {
        self.pairwise || !self.interactions.is_empty()
    }
}

/// For each column by its rank, whether a leaf may test it.
pub type ColumnMask = SmallVec<bool, 64>;

impl TreeParams {
    /// Which of the columns at some ascending `positions` a leaf may test, or `None` for all. That
    /// follows from the columns on the leaf's `path`, and then from a draw by its `seed`.
    pub(super) fn allowed_columns(
        &self,
        path: &[usize],
        seed: u64,
        positions: &[usize],
    ) -> Option<ColumnMask> {
        let Constraints { interactions, pairwise, .. } = &self.constraints;
        let holds_path = |group: &&Vec<usize>| path.iter().all(|column| group.contains(column));
        let (columns, rank) = (positions.len(), |at: &usize| positions.binary_search(at).ok());
        let mut choice: SmallVec<usize, 64> = match path.len() {
            2 if *pairwise => distinct(path.iter().filter_map(rank)),
            1.. if !pairwise => {
                distinct(interactions.iter().filter(holds_path).flatten().filter_map(rank))
            }
            _ if self.max_features < 1.0 => (0..columns).collect(),
            _ => return None,
        };
        let count =
            (self.max_features * choice.len() as f64 * (1.0 - TIE_TOLERANCE)).ceil() as usize;
        Random::new(seed, 0).shuffle(&mut choice, count);
        let mut allowed = ColumnMask::new();
        allowed.resize(columns, false);
        choice[..count].iter().for_each(|&column| allowed[column] = true);
        Some(allowed)
    }
}

/// In ascending order.
fn distinct(ranks: impl Iterator<Item = usize>) -> SmallVec<usize, 64> {
    let mut ranks = SmallVec::from_iter(ranks);
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}
