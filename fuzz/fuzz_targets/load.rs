//! Loads any bytes as a model whose length and checksum are right, and uses whatever loads.
//!
//! `docs/architecture.md` has the command.

#![no_main]

use ndarray::Array2;
use treers::data::Table;
use treers::error::Result;
use treers::job::{Job, Workers};
use treers::model::{NodeArrays, file};
use treers::predict::{Predictor, shap};

const HEADER: usize = 24;
/// Rows enough for the kernels of a batch.
const ROWS: usize = 30;
const CELLS: [f64; 7] = [0.0, 1.0, f64::NAN, 3.0, 70.0, 1.6e9, f64::NEG_INFINITY];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((header, body)) = bytes.split_at_checked(HEADER) else { return };
    let (length, checksum) = (body.len() as u64, crc32fast::hash(body));
    let sealed = [&header[..12], &length.to_le_bytes(), &checksum.to_le_bytes(), body].concat();
    // Errors are fine. Panics, crashes and hangs are findings.
    let _ = Workers::default().run(&|_| true, |job| exercise(&sealed, job));
});

fn exercise(bytes: &[u8], job: &Job) -> Result<()> {
    let model = file::read(bytes, job)?.0;
    let (columns, outputs) = (model.schema.levels.len(), model.schema.outputs());
    file::read(&file::write(&model, Vec::new(), job)?.concat(), job).expect("it was just written");
    model.importances();
    if outputs > 100 {
        // The answers would be sound, but large.
        return Ok(());
    }
    for tree in &model.trees {
        NodeArrays::new(tree, model.impurity, outputs)?;
    }
    let predictor = Predictor::from(model);
    for rows in [1, ROWS] {
        let cells = Array2::from_shape_fn((rows, columns), |(row, at)| CELLS[(row + 3 * at) % 7]);
        let table = &Table::Double(cells.view());
        predictor.values(table, job)?;
        predictor.raw(table, job)?;
        let classes = predictor.classes(table, job)?;
        assert!(classes.iter().all(|&class| (class as usize) < predictor.model.width()));
        predictor.leaves(table, job)?;
        predictor.paths(table, job)?;
        predictor.usage(table, job)?;
        let _ = shap::expected(&predictor.model).and(shap::values(&predictor.model, table, job));
    }
    Ok(())
}
