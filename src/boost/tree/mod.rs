//! One boosted tree: its splits, found leaf-wise on histograms, and then the values of its leaves.
//!
//! Nothing here reads a row. It sees only the merged answers of [shards](super::shard).

mod dense_search;
mod grow;
mod grown;
mod leaf_values;
mod limits;
mod params;
mod scan;
mod screen;
mod sparse_search;

pub use grow::Grower;
pub use grown::GrownTree;
pub use leaf_values::leaf_values;
pub use limits::Limits;
pub use params::{Constraints, SplitSearch, TreeParams};
