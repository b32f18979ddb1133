//! How many rows a model asks about each column.

use super::blend::Blender;
use super::blocks::Rows;
use crate::error::Result;
use crate::memory::zeroed;
use crate::model::Model;

/// For each column, the rows in which it is known and tested: on a path, or in a rule that fires.
pub fn count(model: &Model, rows: &Rows) -> Result<Vec<usize>> {
    let width = model.schema.levels.len();
    let mut counts: Vec<usize> = zeroed(width)?;
    // For each column, a bit for each of the latest rows.
    let (mut used, mut touched) = (zeroed::<u64>(width)?, Vec::new());
    let mut blender = Blender::default();
    let sets = model.rule_sets();
    rows.tiles(sets, |tile, range| {
        let mut mark = |column: usize, row: usize| {
            touched.extend((used[column] == 0).then_some(column));
            used[column] |= 1 << row;
        };
        for set in sets {
            tile.cover(&set.rules, |rule, row, _| {
                rule.conditions.iter().for_each(|condition| mark(condition.column as usize, row))
            });
        }
        for tree in &model.trees {
            for row in range.clone() {
                let value = |column| rows.value(row, column);
                blender.visit(tree, 0, value, |at, _| {
                    let node = &tree.nodes()[at];
                    if !node.is_leaf() && !value(node.column()).is_nan() {
                        mark(node.column(), row - range.start);
                    }
                });
            }
        }
        for column in touched.drain(..) {
            counts[column] += std::mem::take(&mut used[column]).count_ones() as usize;
        }
    })?;
    Ok(counts)
}
