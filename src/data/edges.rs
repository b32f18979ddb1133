//! Finding many values' places among sorted edges, without a branch.

use crate::lanes::LANES;

pub struct Edges {
    pub values: Vec<f64>,
    /// A complete search tree of their keys in Eytzinger's layout: node `n` has children `2n` and
    /// `2n + 1`. Its length is a power of two.
    tree: Vec<u64>,
}

/// An integer in the same order as the float. NaN gives any key.
#[inline(always)]
pub fn ordered(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

pub fn unordered(key: u64) -> f64 {
    f64::from_bits(key ^ ((!key as i64 >> 63) as u64 | 1 << 63))
}

impl Edges {
    /// `values` rise, and none is NaN.
    pub fn new(values: Vec<f64>) -> Self {
        let size = (values.len() + 1).next_power_of_two();
        let key = |node: usize| {
            let depth = node.max(1).ilog2();
            let rank = (2 * (node.max(1) - (1 << depth)) + 1) * (size >> depth >> 1);
            values.get(rank.wrapping_sub(1)).map_or(u64::MAX, |&value| ordered(value))
        };
        Self { tree: (0..size).map(key).collect(), values }
    }

    /// For each value, the number of edges under it, or `missing` for NaN.
    #[inline(always)]
    pub fn place(&self, values: &[f64; LANES], missing: u32) -> [u32; LANES] {
        let (keys, size) = (values.map(ordered), self.tree.len());
        let mut nodes = [1; LANES];
        for _ in 0..size.trailing_zeros() {
            for (node, key) in nodes.iter_mut().zip(keys) {
                // SAFETY: before step `s` a node is under 2^(s + 1), and 2^steps is the length.
                let edge = unsafe { *self.tree.get_unchecked(*node) };
                *node = opaque(2 * *node + usize::from(edge < key));
            }
        }
        std::array::from_fn(
            |at| if values[at].is_nan() { missing } else { (nodes[at] - size) as u32 },
        )
    }
}

/// Keeps the searches in scalar registers. Left alone, the compiler turns them into vector
/// gathers, which are several times slower on many processors.
#[inline(always)]
fn opaque(mut node: usize) -> usize {
    // SAFETY: the assembly is empty.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) node, options(pure, nomem, nostack, preserves_flags))
    };
    node
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_match_a_plain_search() {
        let values = [f64::NEG_INFINITY, -2.0, -0.0, 0.5, 3.0, 17.0, f64::INFINITY, f64::NAN];
        for count in 0..40 {
            let edges = Edges::new((0..count).map(|edge| f64::from(edge) - 2.0).collect());
            let plain = |value: f64| edges.values.partition_point(|&edge| edge < value) as u32;
            let expected = values.map(|value| if value.is_nan() { 99 } else { plain(value) });
            assert_eq!(edges.place(&values, 99), expected);
        }
        assert!(values[..7].iter().all(|&value| unordered(ordered(value)) == value));
    }
}
