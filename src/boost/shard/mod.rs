//! The training rows, and everything that boosting does to them.
//!
//! Rows are divided into *shards*. The rest of boosting sees only [`Shards`], which sends a request
//! to every shard and returns their merged answer. A request says once what it does to a shard, and
//! its answer says how to merge. The two executors, threads and remote workers, know none of them.
//!
//! Answers merge exactly, and random draws are keyed by a row's number in the whole table. So the
//! model has the same bits however the rows are divided.

mod answers;
mod cell;
mod exact_sum;
mod gradients;
mod histogram;
mod packed;
mod partition;
mod pieces;
mod protocol;
mod quantiles;
mod remote;
mod request;
pub mod requests;
mod row_data;
mod scored;
mod scratch;
mod shards;
mod small_leaf;
mod sparse_sums;
mod state;
mod sum_histograms;
mod wire;
mod worker;

pub use cell::{Cell, Quantizer};
pub use exact_sum::RESOLUTION;
pub use gradients::OutputTotals;
pub use partition::{BinTest, LeafSpan, Split};
pub use pieces::{histogram_work, small_leaf_work};
pub use remote::{Channel, Exchange};
pub use request::MIN_PARALLEL_WORK;
pub use row_data::Selection;
pub use scored::{ScaledLoss, ScoredRows};
pub use scratch::Histogram;
pub use shards::{SavedScores, Setting, Shards, Source};
pub use small_leaf::{ColumnSums, SmallLeaf};
pub use sparse_sums::{GroupLeaf, SparseEntries};
pub use state::{TreeGradients, TreeOutput};
pub use sum_histograms::{HistogramPart, SmallSearches, SumHistograms};
pub use wire::{encode, take};
pub use worker::{BinnedPartition, serve};
