//! Finding and running test files.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use vaquita::bridge;

#[pyfunction]
pub fn is_test(file: PathBuf) -> bool {
    bridge::is_test(&file, false)
}

#[pyfunction]
pub fn case_names(file: PathBuf) -> Vec<String> {
    bridge::case_names(&file)
}

#[pyclass(frozen, module = "vaquita._native")]
pub struct TestRun(bridge::TestRun);

#[pymethods]
impl TestRun {
    #[new]
    fn new(cases: Vec<String>, modules: Vec<PathBuf>, seconds: f64, bless: bool) -> PyResult<Self> {
        match Duration::try_from_secs_f64(seconds) {
            Ok(limit) if !limit.is_zero() => {
                Ok(TestRun(bridge::TestRun::new(cases, modules, limit, bless)))
            }
            _ => Err(PyValueError::new_err("the timeout must be a positive number of seconds")),
        }
    }

    fn run(&self, py: Python, file: PathBuf) -> Vec<(String, Option<String>)> {
        py.detach(|| self.0.run(&file))
    }

    fn stop(&self) {
        self.0.stop();
    }
}
