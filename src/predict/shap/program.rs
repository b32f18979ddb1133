//! A tree as the steps of a walk around it, with all that does not depend on the rows.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use super::{Sum, quadrature};
use crate::error::{Error, Result};
use crate::memory::{collect, push, with_capacity};
use crate::model::Tree;

/// The work at each node grows with the columns on a path.
const MOST_PATH_COLUMNS: usize = 2000;

/// The way from a node down to one of its children.
pub struct Edge {
    pub node: usize,
    /// The child's depth, and its place among its siblings.
    pub depth: usize,
    pub branch: u32,
    pub column: usize,
    /// The depth of the last edge above it on the same column, or 0.
    pub earlier: usize,
    /// The column's share of the training weight before this edge, and this edge's own.
    pub before: f64,
    pub share: f64,
    /// The outputs that the child's leaves add to, and where their sums start on the stack.
    pub outputs: Range<usize>,
    pub sums: usize,
}

pub struct Output {
    pub output: usize,
    /// Where the parent's sum for it is on the stack.
    pub above: usize,
    /// If the child is a leaf.
    pub value: f64,
}

pub enum Move {
    Down(u32),
    Up(u32),
    /// Down and up again.
    Leaf(u32),
}

pub struct Program<'a> {
    pub tree: &'a Tree,
    pub points: Vec<(f64, f64)>,
    pub moves: Vec<Move>,
    pub edges: Vec<Edge>,
    pub outputs: Vec<Output>,
    /// For each edge and point, [`factors`] for a row that takes the edge, then for one that
    /// leaves the path there.
    pub factors: Vec<[[f64; 2]; 2]>,
    pub columns: Vec<usize>,
    /// The most sums on the stack.
    pub sums: usize,
}

/// What an edge multiplies the product by at a point, and what it adds to its column's multiplier.
/// `old` and `new` are the column's shares of the row.
#[inline(always)]
pub fn factors(edge: &Edge, [old, new]: [f64; 2], (t, weight): (f64, f64)) -> [f64; 2] {
    let terms = |z: f64, o: f64| {
        let f = z * (1.0 - t) + o * t;
        // Where `f` is zero, so is every product below.
        (f, if f > 0.0 { 1.0 / f } else { 0.0 }, o - z)
    };
    let ((_, inverse, gap), (f, new_inverse, new_gap)) =
        (terms(edge.before, old), terms(edge.before * edge.share, new));
    [f * inverse, weight * (new_gap * new_inverse - gap * inverse)]
}

impl<'a> Program<'a> {
    pub fn new(sum: &Sum<'a>, index: usize) -> Result<Self> {
        let tree = &*sum.model.trees[index];
        let (adds, weights) = (outputs_below(sum, index)?, tree.weights()?);
        let (mut moves, mut edges, mut outputs) = (Vec::new(), Vec::<Edge>::new(), Vec::new());
        let (mut sums, mut longest) = (adds[0].len(), 0);
        // For each column tested, its edges on the path so far.
        let (mut on_path, mut distinct) = (BTreeMap::<usize, Vec<usize>>::new(), 0);
        // Each node on the path, with its sums, its edge and the children still to visit.
        let mut path = vec![(0, 0, 0, tree.children(0))];
        while let Some((parent, above, own, children)) = path.last_mut() {
            let (parent, above) = (*parent, *above);
            let Some(node) = children.find(|&child| !adds[child].is_empty()) else {
                if parent > 0 {
                    push(&mut moves, Move::Up(*own as u32))?;
                    let same = on_path.entry(edges[*own].column).or_default();
                    same.pop();
                    distinct -= usize::from(same.is_empty());
                }
                path.pop();
                continue;
            };
            let (at, column, first) = (edges.len(), tree.nodes()[parent].column(), outputs.len());
            for &(output, value) in &adds[node] {
                let above = above + adds[parent].partition_point(|own| own.0 < output);
                push(&mut outputs, Output { output, above, value })?;
            }
            let same = on_path.entry(column).or_default();
            let earlier = same.last().map(|&earlier| &edges[earlier]);
            let edge = Edge {
                node,
                depth: path.len(),
                branch: (node - tree.children(parent).start) as u32,
                column,
                earlier: earlier.map_or(0, |earlier| earlier.depth),
                before: earlier.map_or(1.0, |earlier| earlier.before * earlier.share),
                share: weights[node] / weights[parent].max(f64::MIN_POSITIVE),
                outputs: first..outputs.len(),
                sums: above + adds[parent].len(),
            };
            longest = longest.max(distinct + usize::from(same.is_empty()));
            sums = sums.max(edge.sums + adds[node].len());
            if tree.nodes()[node].is_leaf() {
                push(&mut moves, Move::Leaf(at as u32))?;
            } else {
                push(&mut moves, Move::Down(at as u32))?;
                distinct += usize::from(same.is_empty());
                same.push(at);
                push(&mut path, (node, edge.sums, at, tree.children(node)))?;
            }
            push(&mut edges, edge)?;
        }
        if longest > MOST_PATH_COLUMNS {
            return Err(Error::Input(format!(
                "SHAP takes up to {MOST_PATH_COLUMNS} columns on one path, not {longest}"
            )));
        }
        let points = quadrature::points(longest.div_ceil(2));
        let mut all = with_capacity(edges.len() * points.len())?;
        for edge in &edges {
            all.extend(
                points.iter().map(|&point| [1.0, 0.0].map(|new| factors(edge, [1.0, new], point))),
            );
        }
        let columns = on_path.into_keys().collect();
        Ok(Self { tree, points, moves, edges, outputs, factors: all, columns, sums })
    }
}

type Adds = SmallVec<[(usize, f64); 2]>;

/// For each node, the rising outputs that its leaves add to, and in a leaf what it adds.
fn outputs_below(sum: &Sum, index: usize) -> Result<Vec<Adds>> {
    let tree = &sum.model.trees[index];
    let mut all = collect(tree.nodes().iter().map(|_| Adds::new()))?;
    for (at, node) in tree.nodes().iter().enumerate().rev() {
        let mut own: Adds = all[tree.children(at)].iter().flatten().copied().collect();
        if node.is_leaf() {
            sum.add(index, at, &tree.leaf(node), |output, value| {
                own.extend((output > 0 || !sum.balanced).then_some((output, value)))
            });
        }
        own.sort_unstable_by_key(|add| add.0);
        own.dedup_by_key(|add| add.0);
        all[at] = own;
    }
    Ok(all)
}
