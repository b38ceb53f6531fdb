//! Rounds of tasks for the driver, and tasks and shards for the workers.

use std::path::PathBuf;
use std::time::Duration;

use arrow_pyarrow::PyArrowType;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use vaquita::arrow::array::RecordBatch;
use vaquita::arrow::datatypes::Schema;
use vaquita::bridge::{self, Request};

use crate::raised;
use crate::session::{Call, Interpreter, started};

#[pyclass(frozen, module = "vaquita._native")]
pub struct Rounds(pub bridge::Rounds);

#[pymethods]
impl Rounds {
    fn next(&self, py: Python, seconds: f64) -> Option<Round> {
        py.detach(|| self.0.next(Duration::from_secs_f64(seconds))).map(Round)
    }

    fn set_cores(&self, cores: usize) {
        self.0.set_cores(cores);
    }
}

#[pyclass(frozen, module = "vaquita._native")]
pub struct Round(bridge::Round);

#[pymethods]
impl Round {
    #[getter]
    fn label(&self) -> &str {
        &self.0.label
    }

    #[getter]
    fn common(&self) -> &[u8] {
        &self.0.common
    }

    #[getter]
    fn tasks(&self) -> Vec<&[u8]> {
        self.0.tasks.iter().map(Vec::as_slice).collect()
    }

    #[getter]
    fn is_wanted(&self) -> bool {
        self.0.is_wanted()
    }

    fn answer(&self, outcomes: Vec<Bound<PyBytes>>) {
        self.0.answer(Ok(outcomes.iter().map(|outcome| outcome.as_bytes().to_vec()).collect()));
    }

    fn fail(&self, cause: String) {
        self.0.answer(Err(cause));
    }
}

#[pyfunction]
pub fn run_task(py: Python, common: &[u8], task: &[u8]) -> PyResult<Vec<u8>> {
    py.detach(|| bridge::run_task(common, task)).map_err(raised)
}

#[pyclass(frozen, module = "vaquita._native")]
pub struct Pipeline(bridge::Pipeline);

#[pymethods]
impl Pipeline {
    #[staticmethod]
    fn plan(
        new: &Interpreter,
        script: String,
        inputs: Vec<(String, PyArrowType<Schema>)>,
        output: String,
        key: String,
        order: Vec<String>,
        shards: u32,
    ) -> PyResult<Call> {
        let (inputs, frames) = inputs.into_iter().map(|(name, schema)| (name, schema.0)).unzip();
        let request = Request { script, inputs, output, key, order, shards };
        started(bridge::Pipeline::plan(&new.0, request, frames))
    }

    #[new]
    fn new(plan: &[u8]) -> PyResult<Pipeline> {
        bridge::Pipeline::new(plan).map(Pipeline).map_err(raised)
    }

    fn divide(
        &self,
        py: Python,
        input: usize,
        rows: Vec<PyArrowType<RecordBatch>>,
    ) -> PyResult<Vec<(u32, Vec<u8>)>> {
        let rows: Vec<RecordBatch> = rows.into_iter().map(|batch| batch.0).collect();
        py.detach(|| self.0.divide(input, &rows)).map_err(raised)
    }
}

#[pyclass(frozen, module = "vaquita._native")]
pub struct Shard(bridge::Shard);

#[pymethods]
impl Shard {
    #[new]
    fn new() -> Shard {
        Shard(bridge::Shard::default())
    }

    fn open(
        &self,
        new: &Interpreter,
        pipeline: &Pipeline,
        working_folder: PathBuf,
        state: Option<&[u8]>,
    ) -> PyResult<Call> {
        started(self.0.open(&new.0, &pipeline.0, working_folder, state.map(<[u8]>::to_vec)))
    }

    fn add(&self, interpreter: &Interpreter, input: usize, block: &[u8]) -> PyResult<Call> {
        started(self.0.add(&interpreter.0, input, block.to_vec()))
    }

    fn advance(&self, interpreter: &Interpreter) -> PyResult<Call> {
        started(self.0.advance(&interpreter.0))
    }

    fn flush(&self, interpreter: &Interpreter) -> PyResult<Call> {
        started(self.0.flush(&interpreter.0))
    }

    fn state(&self, interpreter: &Interpreter) -> PyResult<Call> {
        started(self.0.state(&interpreter.0))
    }
}
