//! What stands in for a window without rows.

use super::{KeyId, KeyedRows, RowId, Rows, unnamed};
use crate::column::{Column, NO_ROW};
use crate::error::Result;
use crate::function::Call;
pub use crate::kernels::windows::Fill;

/// Reads `fill` for some result columns. `None` means that empty windows are not output.
pub fn fills(call: &Call, count: usize) -> Result<Option<Vec<Fill>>> {
    if !call.given("fill") || call.arg("fill").as_str() == Some("none") {
        return Ok(None);
    }
    let one = |value: &crate::value::Value| match (value.as_str(), value.as_scalar()) {
        (Some("null"), _) => Some(Fill::Null),
        (Some("ffill"), _) => Some(Fill::Previous),
        (Some("none"), _) | (_, None) => None,
        (_, Some(value)) => Some(Fill::Value(value.clone())),
    };
    match call.arg("fill").items().iter().map(one).collect::<Option<Vec<_>>>() {
        Some(fills) if fills.len() == count => Ok(Some(fills)),
        Some(fills) if fills.len() == 1 => Ok(Some(vec![fills[0].clone(); count])),
        _ => Err(call.wrong(
            call.position("fill"),
            "'none', or 'null', 'ffill' or a value for all metrics or for each",
        )),
    }
}

/// The [`Fill`] of each result column, with each key's last results for `ffill`.
pub struct Filler {
    pub fills: Vec<Fill>,
    pub previous: KeyedRows,
}

impl Filler {
    /// `schema` is the output's result columns.
    pub fn new(fills: Vec<Fill>, schema: Vec<Column>) -> Result<Filler> {
        for (fill, column) in fills.iter().zip(&schema) {
            if let Fill::Value(value) = fill {
                value.coerce(column.ty()).map_err(|cause| cause.context("fill"))?;
            }
        }
        Ok(Filler { fills, previous: KeyedRows::new(unnamed(schema)?) })
    }

    /// Takes on the result columns of another, which have no earlier results.
    pub fn extend(&mut self, added: Filler, key_count: usize) -> Result<()> {
        let saved = self.previous.save()?;
        let schema =
            [self.previous.rows().schema().columns(), added.previous.rows().columns()].concat();
        let nulls = added.previous.rows().take(&vec![NO_ROW; saved.rows()]);
        self.fills.extend(added.fills);
        self.previous = KeyedRows::new(unnamed(schema)?);
        self.previous.restore(unnamed([saved.columns(), nulls.columns()].concat())?, key_count)
    }

    pub fn apply(
        &mut self,
        keys: &[KeyId],
        is_empty: &[bool],
        results: Vec<Column>,
    ) -> Result<Vec<Column>> {
        let results = self.previous.rows().conform(results)?;
        let empty: Vec<u32> =
            (0..).zip(is_empty).filter(|(_, empty)| **empty).map(|(row, _)| row).collect();
        let mut sources = Vec::with_capacity(empty.len());
        if self.fills.contains(&Fill::Previous) {
            let (keys, times) = (keys.to_vec().into(), vec![0; keys.len()].into());
            let stored = self.previous.store(Rows::Batch(&results), keys, times)?;
            for (row, &is_empty) in stored.zip(is_empty) {
                if is_empty {
                    sources.push(self.previous.last(self.previous.key(row)))
                } else {
                    self.previous.admit(row)
                }
            }
        }
        let mut columns = results.into_columns();
        for ((column, fill), previous) in
            columns.iter_mut().zip(&self.fills).zip(self.previous.rows().columns())
        {
            match fill {
                // `fills` gives none that needs a later window.
                Fill::Null | Fill::Next | Fill::Linear => {}
                Fill::Previous => column.put(&empty, &previous.take(RowId::numbers(&sources)))?,
                Fill::Value(value) => column.put(&empty, &Column::repeat(value, empty.len())?)?,
            }
        }
        Ok(columns)
    }
}
