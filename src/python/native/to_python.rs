//! Results as Python objects. NumPy and pandas are imported only for a value that needs them.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyDict, PyList, PySet};
use vaquita::arrow::array::{RecordBatch, RecordBatchIterator};
use vaquita::arrow::ffi_stream::FFI_ArrowArrayStream;
use vaquita::bridge::{self, Array, Output};

/// A function or class of a module, which is imported on first use.
macro_rules! imported {
    ($py:expr, $module:literal, $name:literal) => {{
        static FOUND: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        FOUND.import($py, $module, $name)?
    }};
}
pub(crate) use imported;

pub fn object(py: Python<'_>, output: Output) -> PyResult<Bound<'_, PyAny>> {
    match output {
        Output::Nothing => Ok(py.None().into_bound(py)),
        Output::Bool(truth) => truth.into_bound_py_any(py),
        Output::Long(number) => number.into_bound_py_any(py),
        Output::Double(number) => number.into_bound_py_any(py),
        Output::Text(text) => text.into_bound_py_any(py),
        Output::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
        Output::Decimal(text) => imported!(py, "decimal", "Decimal").call1((text,)),
        Output::Time(count, unit) => imported!(py, "numpy", "datetime64").call1((count, unit)),
        Output::List(items) => Ok(PyList::new(py, objects(py, items)?)?.into_any()),
        Output::Set(items) => Ok(PySet::new(py, objects(py, items)?)?.into_any()),
        Output::Dict(entries) => {
            let dict = PyDict::new(py);
            for (key, value) in entries {
                dict.set_item(object(py, key)?, object(py, value)?)?;
            }
            Ok(dict.into_any())
        }
        Output::Vector(values) => array(py, values),
        Output::Matrix(values, rows, cols) => {
            array(py, values)?.call_method1("reshape", (cols, rows))?.getattr("T")
        }
        Output::Table(columns) => {
            // First, so that a lack of NumPy is told as one of pandas.
            let frame = imported!(py, "vaquita._pandas", "frame");
            let by_name = PyDict::new(py);
            for (name, values) in columns {
                by_name.set_item(name, column(py, values)?)?;
            }
            frame.call1((by_name,))
        }
        Output::Batch(batch) => ArrowTable(batch).into_bound_py_any(py),
    }
}

fn objects(py: Python<'_>, items: Vec<Output>) -> PyResult<Vec<Bound<'_, PyAny>>> {
    items.into_iter().map(|item| object(py, item)).collect()
}

fn array(py: Python<'_>, values: Array) -> PyResult<Bound<'_, PyAny>> {
    match values {
        Array::Numbers(memory) => imported!(py, "numpy", "asarray").call1((Memory(memory),)),
        Array::Objects { items, codes, .. } => {
            imported!(py, "vaquita._numpy", "objects").call1((objects(py, items)?, Memory(codes)))
        }
    }
}

fn column(py: Python<'_>, values: Array) -> PyResult<Bound<'_, PyAny>> {
    match values {
        Array::Objects { items, codes, is_text } => imported!(py, "vaquita._pandas", "objects")
            .call1((objects(py, items)?, Memory(codes), is_text)),
        numbers => array(py, numbers),
    }
}

/// The owner of a NumPy array's numbers.
#[pyclass(frozen, module = "vaquita._native")]
pub struct Memory(bridge::Memory);

#[pymethods]
impl Memory {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (interface, is_read_only) = (PyDict::new(py), false);
        interface.set_item("version", 3)?;
        interface.set_item("shape", (self.0.len,))?;
        interface.set_item("typestr", &self.0.dtype)?;
        interface.set_item("data", (self.0.address, is_read_only))?;
        Ok(interface)
    }
}

/// Rows for any library that takes Arrow streams, such as Polars, DuckDB and PyArrow.
#[pyclass(frozen, module = "vaquita")]
pub struct ArrowTable(RecordBatch);

#[pymethods]
impl ArrowTable {
    /// The protocol lets a producer ignore the schema that is asked for.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let batches = RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema());
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(batches)),
            c"arrow_array_stream",
        )
    }

    fn __len__(&self) -> usize {
        self.0.num_rows()
    }

    fn __repr__(&self) -> String {
        format!("<vaquita.ArrowTable of {} × {}>", self.0.num_rows(), self.0.num_columns())
    }
}
