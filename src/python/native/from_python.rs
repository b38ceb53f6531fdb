//! Python objects as inputs. The built-in types are read here, and `vaquita._values` describes the
//! others with the constructors of [`Input`].

use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_pyarrow::FromPyArrow;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyBytes, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PySet, PyString, PyTuple,
};
use vaquita::arrow::array::{RecordBatch, RecordBatchReader};
use vaquita::arrow::buffer::Buffer;
use vaquita::arrow::ffi_stream::RecordBatchStreamReader;
use vaquita::bridge::{self, MAX_NESTING};

use crate::Error;
use crate::to_python::imported;

thread_local! {
    /// Not an argument, because the recursion passes through Python.
    static DEPTH: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

pub fn input(value: &Bound<PyAny>) -> PyResult<bridge::Input> {
    use bridge::Input::*;
    Ok(if value.is_none() {
        Null
    } else if let Ok(truth) = value.cast::<PyBool>() {
        Bool(truth.is_true())
    } else if let Ok(number) = value.cast::<PyFloat>() {
        Double(number.value())
    } else if value.is_instance_of::<PyInt>() {
        Long(value.extract().map_err(|_| Error::new_err("an int is outside the range of LONG"))?)
    } else if value.is_instance_of::<PyString>() {
        Text(value.extract()?)
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Bytes(bytes.as_bytes().to_vec())
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        List(inputs(value)?.into())
    } else if value.is_instance_of::<PySet>() || value.is_instance_of::<PyFrozenSet>() {
        Set(inputs(value)?.into())
    } else if let Ok(dict) = value.cast::<PyDict>() {
        let (keys, values) = (dict.keys(), dict.values());
        Dict(inputs(&keys)?.into(), inputs(&values)?.into())
    } else if let Ok(described) = value.cast::<Input>() {
        described.get().0.clone()
    } else {
        input(&imported!(value.py(), "vaquita._values", "describe").call1((value,))?)?
    })
}

pub fn inputs(items: &Bound<PyAny>) -> PyResult<Vec<bridge::Input>> {
    let depth = DEPTH.get();
    if depth > MAX_NESTING {
        let cause = format!("the value is nested too deeply: the limit is {MAX_NESTING} levels");
        return Err(Error::new_err(cause));
    }
    // Lists that share their parts can make a small value's copy endless.
    items.py().check_signals()?;
    bridge::check_memory(items.len()?.saturating_mul(size_of::<bridge::Input>()))
        .map_err(crate::raised)?;
    DEPTH.set(depth + 1);
    let read = items.try_iter().and_then(|items| items.map(|item| input(&item?)).collect());
    DEPTH.set(depth);
    read
}

/// A vector that `make` makes of a contiguous NumPy array's bytes. The session copies them, unless
/// they have a `keeper`.
#[allow(unsafe_code)]
fn vector(
    array: &Bound<PyAny>,
    keeper: Option<Py<PyAny>>,
    make: impl FnOnce(Buffer) -> bridge::Input,
) -> PyResult<Input> {
    let interface = array.getattr("__array_interface__")?;
    let (address, _): (usize, bool) = interface.get_item("data")?.extract()?;
    let len: usize = array.getattr("nbytes")?.extract()?;
    let start = NonNull::new(std::ptr::with_exposed_provenance_mut::<u8>(address));
    let Some(start) = start.filter(|_| len > 0) else {
        return Ok(Input(make(Buffer::from_vec::<i64>(vec![]))));
    };
    let is_shared = keeper.is_some();
    let owner = Arc::new(AssertUnwindSafe((array.clone().unbind(), keeper)));
    // SAFETY: `vaquita._numpy` passes only contiguous arrays, whose memory lives as long as they
    // do, and it names a keeper only for memory that nobody will write to.
    let vector = make(unsafe { Buffer::from_custom_allocation(start, len, owner) });
    Ok(Input(if is_shared { vector } else { bridge::Input::Copied(vector.into()) }))
}

/// A value that is not of a built-in type.
#[pyclass(frozen, module = "vaquita._native")]
pub struct Input(bridge::Input);

#[pymethods]
impl Input {
    #[staticmethod]
    fn integer(ty: String, number: &Bound<PyAny>) -> PyResult<Input> {
        let outside = |_| Error::new_err(format!("a value is outside the range of {ty}"));
        let number = number.extract().map_err(outside)?;
        Ok(Input(bridge::Input::Integer(ty, number)))
    }

    #[staticmethod]
    fn single(number: f32) -> Input {
        Input(bridge::Input::Float(number))
    }

    #[staticmethod]
    fn decimal(text: String, scale: i64) -> Input {
        Input(bridge::Input::Decimal(text, scale))
    }

    #[staticmethod]
    fn numbers(ty: String, array: &Bound<PyAny>, keeper: Option<Py<PyAny>>) -> PyResult<Input> {
        vector(array, keeper, |bytes| bridge::Input::Numbers(ty, bytes))
    }

    #[staticmethod]
    fn times(
        ty: String,
        nanos: i64,
        array: &Bound<PyAny>,
        keeper: Option<Py<PyAny>>,
    ) -> PyResult<Input> {
        vector(array, keeper, |bytes| bridge::Input::Times(ty, nanos, bytes))
    }

    #[staticmethod]
    fn objects(items: &Bound<PyAny>) -> PyResult<Input> {
        Ok(Input(bridge::Input::Objects(inputs(items)?.into())))
    }

    #[staticmethod]
    fn matrix(values: &Bound<PyAny>, rows: usize, columns: usize) -> PyResult<Input> {
        Ok(Input(bridge::Input::Matrix(input(values)?.into(), rows, columns)))
    }

    #[staticmethod]
    fn table(names: Vec<String>, columns: &Bound<PyAny>) -> PyResult<Input> {
        Ok(Input(bridge::Input::Table(names, inputs(columns)?.into())))
    }

    #[staticmethod]
    fn arrow(source: &Bound<PyAny>) -> PyResult<Input> {
        let unreadable = |cause: String| Error::new_err(format!("cannot read the rows: {cause}"));
        let mut reader = RecordBatchStreamReader::from_pyarrow_bound(source)?;
        let mut batches = Vec::new();
        while let Some(batch) = source.py().detach(|| reader.next()) {
            batches.push(batch.map_err(|cause| unreadable(cause.to_string()))?);
            source.py().check_signals()?;
        }
        if batches.is_empty() {
            batches.push(RecordBatch::new_empty(reader.schema()));
        }
        Ok(Input(bridge::Input::Batches(batches)))
    }

    fn first_column(&self) -> Input {
        Input(bridge::Input::FirstColumn(self.0.clone().into()))
    }

    fn take(&self, codes: &Input) -> Input {
        Input(bridge::Input::Coded(self.0.clone().into(), codes.0.clone().into()))
    }

    #[pyo3(signature = (ty, scale=None))]
    fn declared(&self, ty: String, scale: Option<i64>) -> Input {
        Input(bridge::Input::Declared(self.0.clone().into(), ty, scale))
    }
}
