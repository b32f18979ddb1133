//! A node as a sparse column sees it: its rows that store a value, and then a row that sums up the
//! rest, or one for each class. The cuts and their gains are the same, at the cost of a few rows.

use super::statistics::{Form, Statistics};
use crate::error::Result;
use crate::lanes::{LANES, PADDING};
use crate::memory::provide;

impl Statistics {
    /// Medians need every row.
    pub fn can_shrink(&self) -> bool {
        self.impurity != crate::impurity::Impurity::AbsoluteError
    }

    /// Becomes the rows of a `node` at some `places`, and the rest of it.
    pub fn shrink(&mut self, node: &Self, places: &[u32]) -> Result<()> {
        let room = places.len() + node.totals.len().max(2) + PADDING;
        provide(&mut self.cells, room)?;
        provide(&mut self.sums, room)?;
        provide(&mut self.classes, room)?;
        (self.risk, self.tolerance, self.unit) = (node.risk, node.tolerance, node.unit);
        (self.form, self.impurity, self.classify) = (node.form, node.impurity, node.classify);
        (self.weight, self.sum, self.count) = (node.weight, node.sum, node.count);
        (self.row_bits, self.tally_bits) = (node.row_bits, node.tally_bits);
        (self.min_rows, self.min_weight) = (node.min_rows, node.min_weight);
        let stored = places.len();
        let mut rest =
            node.weight << node.row_bits | if node.min_rows > 0 { node.count } else { 0 };
        rest += if node.form == Form::Packed { node.sum << node.tally_bits } else { 0 };
        rest -= pick(&mut self.cells, &node.cells, places);
        self.rows = stored + usize::from(stored < node.rows);
        self.cells[stored] = rest;
        match node.form {
            Form::Packed | Form::Medians => {}
            Form::Wide if !node.classify => {
                self.sums[stored] = node.sum - pick(&mut self.sums, &node.sums, places)
            }
            Form::Wide | Form::Classes => self.part_classes(node, places, rest),
            Form::Outputs => {
                self.parts.resize_with(node.parts.len(), Default::default);
                self.varying = node.varying;
                let mut parts = self.parts.iter_mut().zip(&node.parts[..node.varying]);
                parts.try_for_each(|(own, part)| own.shrink(part, places))?;
            }
        }
        self.cells[self.rows..][..LANES].fill(0);
        self.sums[self.rows..][..LANES].fill(0);
        Ok(())
    }

    /// Shares out the `rest` of the node among a row for each class.
    fn part_classes(&mut self, node: &Self, places: &[u32], rest: i64) {
        let two = [node.weight - node.sum, node.sum];
        let totals = if node.form == Form::Wide { &two[..] } else { &node.totals };
        totals.clone_into(&mut self.totals);
        self.rows = places.len();
        for (at, &place) in places.iter().enumerate() {
            self.classes[at] = node.classes[place as usize];
            self.totals[self.classes[at] as usize] -= self.cells[at] >> node.row_bits;
        }
        // They all lie on one side of any cut, so the first may count the rows of them all.
        let mut rows = rest & ((1 << node.row_bits) - 1);
        for (&weight, class) in self.totals.iter().zip(0..).filter(|(weight, _)| **weight > 0) {
            let cell = weight << node.row_bits | std::mem::take(&mut rows);
            (self.cells[self.rows], self.classes[self.rows]) = (cell, class);
            self.rows += 1;
        }
        for ((sum, cell), &class) in
            self.sums[..self.rows].iter_mut().zip(&self.cells).zip(&self.classes)
        {
            *sum = if class == 1 { cell >> node.row_bits } else { 0 };
        }
        totals.clone_into(&mut self.totals);
    }
}

/// Copies the items at some places, and returns their sum.
fn pick(out: &mut [i64], items: &[i64], places: &[u32]) -> i64 {
    out.iter_mut().zip(places).fold(0, |sum, (out, &place)| {
        *out = items[place as usize];
        sum + *out
    })
}
