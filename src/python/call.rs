//! Running work without the GIL, while Ctrl-C and the progress bar stay alive.

use std::sync::OnceLock;

use pyo3::prelude::*;

use crate::error::Result;
use crate::job::{Job, Workers};

pub struct Call<'a> {
    pub n_jobs: Option<isize>,
    /// Roughly how many times a row passes a node.
    pub steps: f64,
    /// Called with the number of trees done.
    pub progress: Option<&'a Py<PyAny>>,
}

impl Call<'_> {
    pub fn quiet(n_jobs: Option<isize>, steps: f64) -> Self {
        Self { n_jobs, steps, progress: None }
    }

    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let workers = Workers::new(self.n_jobs, self.steps)?;
        let raised = OnceLock::new();
        let poll = |done: f64| {
            let outcome = Python::attach(|py| {
                py.check_signals()?;
                self.progress.map(|progress| progress.call1(py, (done,)).map(drop)).transpose()
            });
            outcome.map_err(|error| raised.set(error)).is_ok()
        };
        let result = py.detach(|| workers.run(&poll, work));
        raised.into_inner().map_or(Ok(()), Err)?;
        Ok(result?)
    }
}
