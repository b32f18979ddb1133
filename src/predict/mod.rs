//! What a model says about rows.
//!
//! A row's trees are always summed in order, so its prediction has the same bits in any batch and
//! on any number of threads.

mod blocks;
mod walk;

use blocks::Rows;

use crate::data::Table;
use crate::error::Result;
use crate::job::Job;
use crate::memory::{push, zeroed};
use crate::model::{Combine, Model};

/// What a tree counts for in a sum: a power of two, which is exact, that keeps it from overflowing.
fn weight(model: &Model) -> f64 {
    1.0 / model.trees.len().next_power_of_two() as f64
}

/// Adds up the `wanted` trees' values, shares or votes for each row.
fn sum(
    model: &Model,
    rows: &Rows,
    wanted: impl Fn(usize, usize) -> bool,
    out: &mut [f64],
) -> Result<()> {
    let (outputs, votes) = (model.schema.outputs(), model.combine == Combine::Vote);
    let weight = weight(model);
    rows.walk(wanted, |tree, row, node| {
        let (leaf, out) = (model.trees[tree].leaf(node), &mut out[row * outputs..][..outputs]);
        if votes { out[leaf.favourite()] += weight } else { leaf.add_to(out, weight) }
    })
}

fn mean(model: &Model, rows: &Rows, out: &mut [f64]) -> Result<()> {
    sum(model, rows, |_, _| true, out)?;
    let total = weight(model) * model.trees.len() as f64;
    out.iter_mut().for_each(|out| *out /= total);
    Ok(())
}

/// A value, or class shares, for each row.
pub fn values(model: &Model, table: &Table, job: &Job) -> Result<Vec<f64>> {
    let outputs = model.schema.outputs();
    let mut out = zeroed(table.shape().0 * outputs)?;
    blocks::for_each(model, table, (&mut out, outputs), job, |rows, out| mean(model, rows, out))?;
    Ok(out)
}

/// The likeliest class of each row, the first of equals.
pub fn classes(model: &Model, table: &Table, job: &Job) -> Result<Vec<isize>> {
    let outputs = model.schema.outputs();
    let mut out = zeroed(table.shape().0)?;
    blocks::for_each(model, table, (&mut out, 1), job, |rows, out| {
        let mut shares = zeroed(out.len() * outputs)?;
        mean(model, rows, &mut shares)?;
        for (out, shares) in out.iter_mut().zip(shares.chunks_exact(outputs)) {
            let mut best = f64::NEG_INFINITY;
            for (class, &share) in (0..).zip(shares) {
                *out = std::hint::select_unpredictable(share > best, class, *out);
                best = best.max(share);
            }
        }
        Ok(())
    })?;
    Ok(out)
}

/// Like [`values`], from only the trees that `heard(tree, row)`. NaN where there are none.
pub fn values_among(
    model: &Model,
    table: &Table,
    heard: impl Fn(usize, usize) -> bool + Sync,
    job: &Job,
) -> Result<Vec<f64>> {
    let outputs = model.schema.outputs();
    let mut out = zeroed(table.shape().0 * outputs)?;
    blocks::for_each(model, table, (&mut out, outputs), job, |rows, out| {
        sum(model, rows, |tree, row| heard(tree, rows.range.start + row), out)?;
        for (out, row) in out.chunks_exact_mut(outputs).zip(rows.range.clone()) {
            let trees = (0..model.trees.len()).filter(|&tree| heard(tree, row)).count();
            out.iter_mut().for_each(|out| *out /= weight(model) * trees as f64);
        }
        Ok(())
    })?;
    Ok(out)
}

/// The number of the leaf that each row reaches in each tree.
pub fn leaves(model: &Model, table: &Table, job: &Job) -> Result<Vec<isize>> {
    let trees = model.trees.len();
    let mut out = zeroed(table.shape().0 * trees)?;
    blocks::for_each(model, table, (&mut out, trees), job, |rows, out| {
        rows.walk(
            |_, _| true,
            |tree, row, leaf| {
                let bytes =
                    std::ptr::from_ref(leaf).addr() - model.trees[tree].nodes().as_ptr().addr();
                out[row * trees + tree] = (bytes / size_of_val(leaf)) as isize;
            },
        )
    })?;
    Ok(out)
}

/// The nodes that each row passes, numbered through all trees, as compressed rows: where each row
/// starts, and the nodes.
pub fn paths(model: &Model, table: &Table, job: &Job) -> Result<(Vec<isize>, Vec<isize>)> {
    let (rows, columns) = table.shape();
    model.schema.check(columns)?;
    let (mut starts, mut nodes) = (zeroed(rows + 1)?, Vec::new());
    for row in 0..rows {
        job.check()?;
        let mut first = 0;
        for tree in &model.trees {
            for at in tree.path(|column| table.get(row, column)) {
                push(&mut nodes, (first + at) as isize)?;
            }
            first += tree.nodes().len();
        }
        starts[row + 1] = nodes.len() as isize;
    }
    Ok((starts, nodes))
}
