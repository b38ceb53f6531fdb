//! `vaquita._native`: wraps [`vaquita::bridge`] in Python objects. The package beside this folder
//! has the public API, and all that needs NumPy or pandas.

mod from_python;
mod session;
mod spark;
mod testing;
mod to_python;

use std::ffi::OsString;

use pyo3::prelude::*;
use vaquita::bridge::{Allocator, Failure, Rounds, Spark, main_with_spark};

/// The module behind `--spark`.
const SPARK: &str = "vaquita.spark._command";

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

pyo3::import_exception!(vaquita._error, Error);

fn raised(Failure { message, report, place }: Failure) -> PyErr {
    match place {
        Some((file, line, column)) => Error::new_err((report, message, file, line, column)),
        None => Error::new_err((report, message)),
    }
}

/// Runs the `vaquita` command, which ends the process unless it cannot start.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) {
    py.detach(|| main_with_spark(arguments, Spark { start: start_spark, stop: stop_spark }));
}

fn start_spark(master: &str, rounds: Rounds) -> Result<(), String> {
    Python::attach(|py| {
        let started = py
            .import(SPARK)
            .and_then(|own| own.call_method1("start", (master, spark::Rounds(rounds))));
        started.map(drop).map_err(|error| error.value(py).to_string())
    })
}

fn stop_spark() {
    Python::attach(|py| py.import(SPARK).and_then(|own| own.call_method0("stop")).map(drop).ok());
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::from_python::Input;
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::session::{Call, Event, Interpreter};
    #[pymodule_export]
    use super::spark::{Pipeline, Round, Rounds, Shard, run_task};
    #[pymodule_export]
    use super::testing::{TestRun, case_names, is_test};
    #[pymodule_export]
    use super::to_python::{ArrowTable, Memory};

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        vaquita::internal::Allocator::keep_freed_memory();
        module.add("SUPPORT_FOLDERS", vaquita::bridge::SUPPORT_FOLDERS)?;
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
