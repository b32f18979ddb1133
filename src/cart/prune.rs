//! Cost-complexity pruning (Breiman et al. 1984, chapter 3).
//!
//! A subtree is cut once alpha reaches its gain per leaf added. Going up the tree, each split takes
//! in the links below it that would outlast it, so the whole path costs about one sort.

use std::collections::BinaryHeap;

use super::summary::Summariser;
use super::{Branch, Grown};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::lanes::log2;
use crate::memory::{collect, zeroed};

/// Splits that are cut together.
#[derive(Clone, Copy, PartialEq)]
pub struct Link {
    pub alpha: f64,
    /// How many leaves they add.
    pub leaves: f64,
}

impl Eq for Link {}

impl Ord for Link {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.alpha.total_cmp(&other.alpha).then(self.leaves.total_cmp(&other.leaves))
    }
}

impl PartialOrd for Link {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Grown<'_> {
    /// What each split gains by the tree's own criterion.
    pub fn gains(&self) -> Result<Vec<f64>> {
        collect(self.branches.iter().map(|branch| branch.gain))
    }

    /// What each split of a classification tree gains in entropy.
    pub fn information_gains(&self, job: &Job) -> Result<Vec<f64>> {
        let mut summariser = Summariser::new(self.objective)?;
        let mut risk = |start: u32, end: u32| {
            job.check()?;
            let (leaf, cover) = summariser.leaf(&self.rows[start as usize..end as usize], 1.0)?;
            let bits = leaf.shares().map(|(_, share)| -share * log2(share.max(f64::MIN_POSITIVE)));
            Ok::<_, Error>(cover.weight * bits.sum::<f64>())
        };
        let gain = |&Branch { start, middle, end, .. }: &Branch| {
            Ok((risk(start, end)? - risk(start, middle)? - risk(middle, end)?).max(0.0))
        };
        self.branches.iter().map(gain).collect()
    }

    /// Given the splits' `gains`: the alpha at which each goes, if its ancestors have not; and the
    /// links in the order in which they go.
    pub fn weakest_links(&self, gains: &[f64]) -> Result<(Vec<f64>, Vec<Link>)> {
        let mut alphas = zeroed(self.branches.len())?;
        // The finished subtrees that await their parents, by the start of their rows.
        let mut subtrees: Vec<(u32, BinaryHeap<Link>)> = Vec::new();
        for ((branch, gain), alpha) in self.branches.iter().zip(gains).zip(&mut alphas).rev() {
            let mut links = BinaryHeap::new();
            while let Some((_, mut below)) = subtrees.pop_if(|subtree| subtree.0 < branch.end) {
                links.append(&mut below);
            }
            let (mut gain, mut leaves) = (gain / self.weight, 1.0);
            while let Some(&link) = links.peek().filter(|link| link.alpha >= gain / leaves) {
                links.pop();
                gain += link.alpha * link.leaves;
                leaves += link.leaves;
            }
            *alpha = gain / leaves;
            links.push(Link { alpha: *alpha, leaves });
            subtrees.push((branch.start, links));
        }
        Ok((alphas, subtrees.pop().unwrap_or_default().1.into_sorted_vec()))
    }

    pub fn prune(&mut self, alpha: f64, gains: &[f64]) -> Result<()> {
        let mut alphas = self.weakest_links(gains)?.0.into_iter();
        let mut cut_until = 0;
        self.branches.retain(|branch| {
            if alphas.next().is_some_and(|own| own <= alpha) {
                cut_until = cut_until.max(branch.end);
            }
            branch.start >= cut_until
        });
        Ok(())
    }
}
