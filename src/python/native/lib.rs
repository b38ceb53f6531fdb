//! `vaquita._native`: wraps [`vaquita::bridge`] in Python objects. The package beside this folder
//! has the public API, and all that needs NumPy or pandas.

mod from_python;
mod session;
mod testing;
mod to_python;

use std::ffi::OsString;

use pyo3::prelude::*;
use vaquita::bridge::{Allocator, Failure};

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
    py.detach(|| vaquita::internal::main(arguments));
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
