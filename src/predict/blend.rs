//! A row that goes down several branches of a tree at once (Quinlan 1993, chapter 3).

use crate::model::{Leaf, Share, Tree};

/// Adding this rounds a share to about twelve places, so that classes whose parts of a blend add
/// up alike are tied, in whatever order they were added.
const ROUNDER: f64 = 4096.0;

/// Scratch for blending.
#[derive(Default)]
pub struct Blender {
    pending: Vec<(usize, f64)>,
    /// By class. All zero between uses.
    sums: Vec<f64>,
    shares: Vec<Share>,
    visits: usize,
}

impl Blender {
    /// Whether it has done enough, since it last said so, for a check for interruption.
    pub fn is_due(&mut self) -> bool {
        self.visits >= 1 << 16 && std::mem::take(&mut self.visits) > 0
    }

    /// Reports each node that a row reaches from `start`, and how much of it does.
    #[inline]
    pub fn visit(
        &mut self,
        tree: &Tree,
        start: usize,
        row: impl Fn(usize) -> f64,
        mut report: impl FnMut(usize, f64),
    ) {
        self.pending.push((start, 1.0));
        while let Some((mut at, mut part)) = self.pending.pop() {
            loop {
                report(at, part);
                self.visits += 1;
                let node = &tree.nodes()[at];
                if node.is_leaf() {
                    break;
                }
                let (value, children) = (row(node.column()), tree.children(at));
                if value.is_nan() && tree.blends() {
                    let parts = children.map(|child| (child, part * tree.share(child)));
                    self.pending.extend(parts.filter(|part| part.1 > 0.0).rev());
                    break;
                }
                if let Some(left) = tree.left_share(node, value) {
                    self.pending.push((children.start + 1, part * (1.0 - left)));
                    (at, part) = (children.start, part * left);
                } else {
                    at += node.advance::<true, true>(value, || tree);
                }
            }
        }
    }

    /// The blended class shares of the leaves that a row reaches, and their blended support.
    pub fn blend(
        &mut self,
        tree: &Tree,
        start: usize,
        classes: usize,
        row: impl Fn(usize) -> f64,
    ) -> (Leaf<'_>, f64) {
        let (mut sums, mut support) = (std::mem::take(&mut self.sums), 0.0);
        sums.resize(classes, 0.0);
        let mut blended = false;
        self.visit(tree, start, row, |at, part| {
            if tree.nodes()[at].is_leaf() {
                tree.leaf(&tree.nodes()[at]).add_to(&mut sums, part);
                blended |= part < 1.0;
                support += part * tree.support(at);
            }
        });
        if blended {
            sums.iter_mut().for_each(|sum| *sum = (*sum + ROUNDER) - ROUNDER);
        }
        let present = (0..).zip(&mut sums).filter(|(_, sum)| **sum > 0.0);
        self.shares.clear();
        self.shares.extend(present.map(|(class, sum)| Share { class, share: std::mem::take(sum) }));
        self.sums = sums;
        (Leaf::Shares(self.shares[..].into()), support)
    }
}
