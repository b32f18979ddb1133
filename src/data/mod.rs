//! The caller's table, and its columns as ranks: made once per fit, so that no learner compares
//! floats again.

mod bins;
mod column;
mod ranked;
mod ranks;
pub(crate) mod sort;
mod table;

pub(crate) use bins::midpoint;
pub use ranked::Ranked;
pub use table::{Sparse, Table, Values};

/// A row in the sample that a tree is grown on. It carries its target, which saves a cache miss
/// at every node that it passes.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
pub(crate) struct Row {
    pub index: u32,
    /// How often the sample drew it.
    pub count: u32,
    /// A class, or the bits of a value.
    pub target: u64,
}

impl Row {
    #[inline(always)]
    pub fn value(&self) -> f64 {
        f64::from_bits(self.target)
    }

    #[inline(always)]
    pub fn weight(&self, weights: Option<&[f64]>) -> f64 {
        f64::from(self.count) * weights.map_or(1.0, |weights| weights[self.index as usize])
    }
}
