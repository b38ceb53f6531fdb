//! A session on the virtual clock for tests that generate scripts, and the rows of its tables.

use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

use serde_json::Value;
use vaquita::{Error, Session};

/// A row's values, in the order of the columns.
pub type Row = Vec<Value>;

/// A session whose printed lines a test can read.
pub struct Scripts {
    session: Session,
    printed: Receiver<String>,
}

impl Scripts {
    pub fn start(home: &Path) -> Result<Scripts, Error> {
        let (sender, printed) = channel();
        let builder = Session::builder().virtual_clock().home(home).on_log(|_| {});
        Ok(Scripts {
            session: builder.on_print(move |text| drop(sender.send(text.to_owned()))).start()?,
            printed,
        })
    }

    /// What a script prints, or the report of its error.
    pub fn run(&mut self, script: &str) -> Result<Vec<String>, String> {
        let outcome = self.session.run(script);
        let printed = self.printed.try_iter().collect();
        outcome.map(|()| printed).map_err(|error| error.report().to_owned())
    }

    /// The rows of the table that an expression gives.
    pub fn rows(&mut self, table: &str) -> Result<Vec<Row>, String> {
        let json = self.run(&format!("print(toStdJson({table}))"))?.concat();
        let rows: Vec<serde_json::Map<String, Value>> =
            serde_json::from_str(&json).map_err(|cause| format!("{cause}: {json}"))?;
        Ok(rows.into_iter().map(|row| row.into_values().collect()).collect())
    }
}

/// Describes the first difference between two lists of rows. Floats may differ by rounding.
pub fn difference(found: &[Row], expected: &[Row]) -> Option<String> {
    let show = |row: Option<&Row>| {
        row.map_or("nothing".into(), |row| Value::from(row.clone()).to_string())
    };
    let agrees =
        |at: usize| found.get(at).zip(expected.get(at)).is_some_and(|(a, b)| are_alike(a, b));
    let at = (0..found.len().max(expected.len())).find(|&at| !agrees(at))?;
    Some(format!("row {at} is {}, not {}", show(found.get(at)), show(expected.get(at))))
}

fn are_alike(a: &[Value], b: &[Value]) -> bool {
    let is_alike = |(a, b): (&Value, &Value)| match (a, b) {
        (Value::Array(a), Value::Array(b)) => are_alike(a, b),
        _ if a.is_f64() || b.is_f64() => a
            .as_f64()
            .zip(b.as_f64())
            .is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * a.abs().max(1.0)),
        _ => a == b,
    };
    a.len() == b.len() && a.iter().zip(b).all(is_alike)
}
