//! Binning values: a search of a column's sorted bin edges in a 16-ary tree, without a branch.
//!
//! The tree holds `f32` keys, of which a vector has twice as many. Rounding keeps their order, so an
//! edge whose key is under a value's is under that value. Only if the next edge is too, which is rare,
//! does the search go on in `f64`.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x8, i32x8, u32x8};

use crate::lanes::LANES;

/// The edges in one node of the search tree, which a value is compared with at once.
const NODE_EDGES: usize = 16;
/// The values that go down the tree together.
const TILE: usize = 256;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct SearchNode([f32; NODE_EDGES]);

pub struct Edges {
    pub values: Vec<f64>,
    /// A key is a value less this, so that large values that are close together keep apart.
    origin: f64,
    /// A search tree by levels, from the top. The last level holds every edge, and each one above
    /// holds the last edge of each node below it. All end in infinities, which no value is above.
    levels: Vec<Vec<SearchNode>>,
    /// The edges, and then infinity.
    padded: Vec<f64>,
}

impl Edges {
    /// `values` rise, and none is NaN.
    pub fn new(values: Vec<f64>) -> Self {
        let origin = values.iter().copied().min_by(|a, b| a.abs().total_cmp(&b.abs()));
        let origin = origin.filter(|origin| origin.is_finite()).unwrap_or(0.0);
        let mut level = Vec::from_iter(values.iter().map(|value| (value - origin) as f32));
        let (mut levels, padded) = (Vec::new(), [&values[..], &[f64::INFINITY]].concat());
        loop {
            level.resize((level.len() + 1).next_multiple_of(NODE_EDGES), f32::INFINITY);
            levels.insert(0, level.as_chunks().0.iter().copied().map(SearchNode).collect());
            if level.len() == NODE_EDGES {
                return Self { values, origin, levels, padded };
            }
            level = level[..level.len() - NODE_EDGES]
                .iter()
                .copied()
                .skip(NODE_EDGES - 1)
                .step_by(NODE_EDGES)
                .collect();
        }
    }

    /// For a column with too few values to be worth [`Self::place`].
    pub fn unindexed(values: Vec<f64>) -> Self {
        Self { values, origin: 0.0, levels: Vec::new(), padded: Vec::new() }
    }

    /// Writes the number of edges under each value, or `missing` for NaN. Both slices are whole
    /// vectors long.
    #[inline(always)]
    pub fn place<S: Simd>(&self, simd: S, values: &[f64], missing: u32, places: &mut [u32]) {
        let (top, below) = (self.levels[0][0].0, &self.levels[1..]);
        let top = &top[..below.first().map_or(self.values.len(), |next| next.len() - 1)];
        let mut keys = [[0.0; LANES]; TILE / LANES];
        for (values, places) in values.chunks(TILE).zip(places.chunks_mut(TILE)) {
            let places = &mut places[..values.len()];
            // At the top every value meets the same edges, so the lanes hold values.
            let vectors = values.as_chunks().0.iter().zip(places.as_chunks_mut::<LANES>().0);
            for ((values, places), keys) in vectors.zip(&mut keys) {
                let (low, high) = (f64x8::load_array(simd, *values) - self.origin).split();
                let (own, mut count): (f32x8<S>, _) = (low.narrow(high), i32x8::splat(simd, 0));
                for &edge in top {
                    count -= own.simd_gt(edge).to_vector();
                }
                (*places, *keys) = (bytemuck::cast(*count), *own);
            }
            for nodes in below {
                for (&key, place) in keys.as_flattened().iter().zip(&mut *places) {
                    *place = nodes[*place as usize].0.chunks_exact(S::f32s::LEN).fold(
                        *place * NODE_EDGES as u32,
                        #[inline(always)]
                        |place, edges| {
                            place
                                + S::f32s::from_slice(simd, edges)
                                    .simd_lt(key)
                                    .to_bitmask()
                                    .count_ones()
                        },
                    );
                }
            }
            for (&value, place) in values.iter().zip(&mut *places) {
                if self.padded[*place as usize] < value {
                    *place = self.values.partition_point(|&edge| edge < value) as u32;
                }
            }
            for (keys, places) in keys.iter().zip(places.as_chunks_mut().0) {
                let is_missing = f32x8::load_array(simd, *keys).is_nan();
                *places = *is_missing
                    .select(u32x8::splat(simd, missing), u32x8::load_array(simd, *places));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{ordered, unordered};

    #[test]
    fn values_that_share_a_key_with_an_edge_are_placed_exactly() {
        let values = [-1e300, -1e-300, 0.0, 1e-300, 1.0, 1e15, 1e15 + 1.0, 1e300];
        for step in [-1, 0, 1] {
            let moved = |&value: &f64| unordered(ordered(value).wrapping_add_signed(step));
            let edges = Edges::new(values.iter().map(moved).collect());
            let plain = |value| edges.values.iter().filter(|&&edge| edge < value).count() as u32;
            let mut places = [0; LANES];
            crate::lanes::dispatch!(simd => edges.place(simd, &values, 999, &mut places));
            assert_eq!(places, values.map(plain));
        }
    }

    #[test]
    fn places_match_a_plain_search() {
        let values = [f64::NEG_INFINITY, -2.0, -0.0, 0.5, 3.0, 17.0, f64::INFINITY, f64::NAN];
        for count in 0..300 {
            let edges = Edges::new((0..count).map(|edge| f64::from(edge) / 15.0 - 2.0).collect());
            let plain = |value: f64| edges.values.partition_point(|&edge| edge < value) as u32;
            let expected = values.map(|value| if value.is_nan() { 999 } else { plain(value) });
            let mut places = [0; LANES];
            let level = *crate::lanes::LEVEL;
            fearless_simd::dispatch!(level, simd => edges.place(simd, &values, 999, &mut places));
            assert_eq!(places, expected);
        }
        assert!(values[..7].iter().all(|&value| unordered(ordered(value)) == value));
    }
}
