//! Tree traversal for dense rows.
//!
//! One traversal is a chain of dependent loads. To overlap them, a pool of (row, tree) pairs, the
//! *walkers*, advances in lockstep without branching, and drops those that have reached a leaf.

use std::mem::MaybeUninit;
use std::sync::Arc;

use crate::memory::prefetch;
use crate::model::{Node, Tree};

const POOL: usize = 256;
/// The walkers that take several steps together.
const GROUP: usize = 8;
/// After the first few. Dropping walkers takes one more step.
const STEPS_BETWEEN_DROPS: u32 = 2;

/// Whole rows, one after another.
pub struct Block<'a, T> {
    values: &'a [T],
    columns: usize,
    missing: bool,
}

#[derive(Clone, Copy)]
struct Walker<T> {
    node: *const Node,
    row: *const T,
    tree: u32,
    /// The walker's place in the order of reporting.
    slot: u32,
}

impl<'a, T: Copy + Into<f64>> Block<'a, T> {
    pub fn new(values: &'a [T], columns: usize) -> Self {
        let missing = values.iter().fold(false, |any, &value| any | value.into().is_nan());
        Self { values, columns, missing }
    }

    /// A block that is not worth scanning for missing values.
    pub fn unscanned(values: &'a [T], columns: usize) -> Self {
        Self { values, columns, missing: true }
    }

    /// Reports `(tree, row, leaf)` for each pair that is `wanted`. Each row's trees are reported in
    /// order, however many rows there are.
    #[inline]
    pub fn walk<'t>(
        &self,
        trees: &'t [Arc<Tree>],
        wanted: impl Fn(usize, usize) -> bool,
        mut report: impl FnMut(usize, usize, &'t Node),
    ) {
        let rows = self.values.len() / self.columns;
        let together = (POOL / rows.max(1)).max(1);
        let mut walkers = [MaybeUninit::uninit(); POOL];
        let Some(first) = trees.first() else { return };
        let mut leaves = [first.nodes().as_ptr(); POOL];
        for first_tree in (0..trees.len()).step_by(together) {
            let group = first_tree..trees.len().min(first_tree + together);
            // Most walks are about as long as in a balanced tree, or longer.
            let (mut levels, steps) = (false, trees[first_tree].nodes().len().ilog2());
            for tree in &trees[group.clone()] {
                assert!(tree.columns() == self.columns);
                levels |= tree.tests_levels();
            }
            for first_row in (0..rows).step_by(POOL) {
                let rows = first_row..rows.min(first_row + POOL);
                let mut count = 0;
                for tree in group.clone() {
                    let node = trees[tree].nodes().as_ptr();
                    for row in rows.clone() {
                        let start = self.values.as_ptr().wrapping_add(row * self.columns);
                        let (tree_number, slot) = (tree as u32, count as u32);
                        walkers[count].write(Walker { node, row: start, tree: tree_number, slot });
                        count += usize::from(wanted(tree, row));
                    }
                }
                // SAFETY: the first `count` walkers were just written. Each is at a root, with a
                // row of this block, which is as wide as its tree reads.
                unsafe {
                    let live = std::slice::from_raw_parts_mut(walkers.as_mut_ptr().cast(), count);
                    match (levels, self.missing) {
                        (true, true) => descend::<T, true, true>(live, steps, trees, &mut leaves),
                        (true, false) => descend::<T, false, true>(live, steps, trees, &mut leaves),
                        (false, true) => descend::<T, true, false>(live, steps, trees, &mut leaves),
                        (false, false) => {
                            descend::<T, false, false>(live, steps, trees, &mut leaves)
                        }
                    }
                }
                let mut leaves = leaves.iter();
                for tree in group.clone() {
                    for (row, &leaf) in
                        rows.clone().filter(|&row| wanted(tree, row)).zip(&mut leaves)
                    {
                        // SAFETY: every slot points to a node of `trees`.
                        report(tree, row, unsafe { &*leaf });
                    }
                }
            }
        }
    }
}

/// Takes every walker to its leaf, and writes that to its slot. They take so many `steps` before any
/// is dropped.
///
/// # Safety
/// Each walker is at a node of its tree, and its row has all of that tree's columns.
#[inline(never)]
unsafe fn descend<T: Copy + Into<f64>, const MISSING: bool, const LEVELS: bool>(
    mut live: &mut [Walker<T>],
    mut steps: u32,
    trees: &[Arc<Tree>],
    leaves: &mut [*const Node; POOL],
) {
    while !live.is_empty() {
        let (groups, rest) = live.as_chunks_mut::<GROUP>();
        // SAFETY: a step leaves a walker in its tree.
        unsafe {
            groups.iter_mut().for_each(|group| advance::<T, MISSING, LEVELS>(group, steps, trees));
            advance::<T, MISSING, LEVELS>(rest, steps, trees);
        }
        steps = STEPS_BETWEEN_DROPS;
        let mut kept = 0;
        for at in 0..live.len() {
            let walker = live[at];
            // SAFETY: as above.
            let node = unsafe { step::<T, MISSING, LEVELS>(&walker, trees) };
            prefetch(node);
            leaves[walker.slot as usize % POOL] = node;
            live[kept] = Walker { node, ..walker };
            kept += usize::from(node != walker.node);
        }
        live = &mut live[..kept];
    }
}

/// Moves up to a [`GROUP`] of walkers so many `steps` on. A whole group's nodes stay in registers.
///
/// # Safety
/// As for [`descend`].
#[inline(always)]
unsafe fn advance<T: Copy + Into<f64>, const MISSING: bool, const LEVELS: bool>(
    walkers: &mut [Walker<T>],
    steps: u32,
    trees: &[Arc<Tree>],
) {
    let mut nodes = [std::ptr::null(); GROUP];
    nodes.iter_mut().zip(&*walkers).for_each(|(node, walker)| *node = walker.node);
    for _ in 0..steps {
        for (node, walker) in nodes.iter_mut().zip(&*walkers) {
            // SAFETY: a step leaves a walker in its tree.
            *node =
                unsafe { step::<T, MISSING, LEVELS>(&Walker { node: *node, ..*walker }, trees) };
        }
    }
    for (walker, node) in walkers.iter_mut().zip(nodes) {
        prefetch(node);
        walker.node = node;
    }
}

/// A walker's next node.
///
/// # Safety
/// As for [`descend`].
#[inline(always)]
unsafe fn step<T: Copy + Into<f64>, const MISSING: bool, const LEVELS: bool>(
    &Walker { node, row, tree, .. }: &Walker<T>,
    trees: &[Arc<Tree>],
) -> *const Node {
    // SAFETY: a built tree's nodes test columns that it has, and advance to nodes within it.
    unsafe {
        let value = (*row.add((*node).column())).into();
        node.add((*node).advance::<MISSING, LEVELS>(value, || &trees[tree as usize]))
    }
}
