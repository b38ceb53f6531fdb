//! Values as text for other programs.

use clap::ValueEnum;

use crate::builtins::standard_json;
use crate::column::Frame;
use crate::error::{Error, Result, bail};
use crate::io::text::SaveOptions;
use crate::value::Value;

/// A text format that results are printed in for other programs.
#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Csv,
    Json,
}

impl Format {
    pub fn write(self, value: &Value) -> Result<String> {
        let plain = match value {
            Value::Pair(ends) => Value::Vector(ends.clone()),
            Value::Matrix(matrix) => {
                let name = |col| {
                    matrix
                        .col_labels
                        .as_ref()
                        .map_or(format!("col{col}"), |all| all.get(col).to_string())
                };
                let cells =
                    |col: usize| matrix.values.slice(col * matrix.rows..(col + 1) * matrix.rows);
                let labels = matrix.row_labels.clone().map(|labels| ("label".to_owned(), labels));
                Frame::from_pairs(
                    labels.into_iter().chain((0..matrix.cols).map(|col| (name(col), cells(col)))),
                )?
                .into()
            }
            _ => value.clone(),
        };
        match self {
            Format::Csv => csv(&plain),
            Format::Json => Ok(standard_json(&plain, 0)?.to_string()),
        }
    }
}

fn csv(value: &Value) -> Result<String> {
    let (frame, header) = match value {
        Value::Table(table) => (table.read()?, true),
        Value::Dict(dict) => {
            let entries = dict.read().entries.clone();
            let (keys, values): (Vec<Value>, Vec<Value>) =
                entries.into_iter().map(|(k, v)| (k.into(), v)).unzip();
            (
                Frame::from_pairs([
                    ("key", Value::any_column(&keys)),
                    ("value", Value::any_column(&values)),
                ])?,
                true,
            )
        }
        Value::Scalar(_) | Value::Vector(_) | Value::Tuple(_) | Value::Set(_) => {
            (Frame::from_pairs([("value", value.to_column()?)])?, false)
        }
        _ => bail!("{} has no form in CSV", value.describe()),
    };
    let options = SaveOptions {
        delimiter: ",".into(),
        append: false,
        header,
        byte_order_mark: false,
        guard_formulas: false,
    };
    let mut text = Vec::new();
    options.write(&mut text, &frame, true).map_err(|cause| Error::new(cause.to_string()))?;
    text.pop();
    Ok(String::from_utf8_lossy(&text).into_owned())
}
