//! Writing delimited text that reads back the same.

use std::io::Write;
use std::path::Path;

use crate::column::{Column, Frame, Scalar, Type};
use crate::error::Result;
use crate::io::disk::append_to_file;
use crate::io::{failure, replace_file};
use crate::value::Value;

/// The arguments that say how to write a text file.
pub struct SaveOptions {
    pub delimiter: String,
    pub append: bool,
    pub header: bool,
    pub byte_order_mark: bool,
    /// Puts an apostrophe before text that a spreadsheet would run as a formula.
    pub guard_formulas: bool,
}

pub fn save(path: &Path, frame: &Frame, options: &SaveOptions) -> Result<()> {
    let held = std::fs::metadata(path).map_or(0, |file| file.len());
    if !options.append || held == 0 {
        return replace_file(path, |file| {
            options.write(file, frame, true).map_err(failure("write", path))
        });
    }
    append_to_file(path, |file| options.write(file, frame, false))
}

impl SaveOptions {
    /// Writes the rows, and at the start of a file what goes before them.
    pub fn write(
        &self,
        sink: &mut dyn Write,
        frame: &Frame,
        starts_file: bool,
    ) -> std::io::Result<()> {
        let (mut line, mut cell) = (String::new(), String::new());
        if starts_file && self.byte_order_mark {
            line.push('\u{feff}');
        }
        if starts_file && self.header {
            frame
                .names()
                .iter()
                .enumerate()
                .for_each(|(position, name)| self.push_field(&mut line, position, name, true));
            line.push('\n');
        }
        for row in 0..frame.rows() {
            for (position, column) in frame.columns().iter().enumerate() {
                cell.clear();
                push_cell(&mut cell, column, row);
                match &*cell {
                    // A blank last line would not read back as a row.
                    "" if frame.width() == 1 => line.push_str("\"\""),
                    _ => self.push_field(
                        &mut line,
                        position,
                        &cell,
                        !column.ty().is_numeric() || column.ty() == Type::Char,
                    ),
                }
            }
            line.push('\n');
            sink.write_all(line.as_bytes())?;
            line.clear();
        }
        sink.write_all(line.as_bytes())
    }

    fn push_field(&self, line: &mut String, position: usize, text: &str, is_text: bool) {
        if position > 0 {
            line.push_str(&self.delimiter);
        }
        let guard =
            if is_text && self.guard_formulas && text.starts_with(['=', '+', '-', '@', '\t', '\r'])
            {
                "'"
            } else {
                ""
            };
        let is_special = |c: char| {
            matches!(c, '"' | '\n' | '\r' | ',' | ';' | '\t' | '|' | '\u{feff}' | '\u{1a}')
                || self.delimiter.contains(c)
        };
        if text.contains(is_special) || text.trim() != text {
            line.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
        } else {
            line.extend([guard, text]);
        }
    }
}

fn push_cell(cell: &mut String, column: &Column, row: usize) {
    match Value::cell(column, row) {
        Value::Vector(values) => (0..values.len()).for_each(|position| {
            cell.push_str(if position > 0 { "," } else { "" });
            push_cell(cell, &values, position);
        }),
        Value::Scalar(null) if null.is_null() => {}
        // The shortest digits that read back exactly, where display rounds to fifteen.
        Value::Scalar(Scalar::Float(Type::Double, value))
            if value == 0.0 || (1e-7..1e16).contains(&value.abs()) =>
        {
            cell.push_str(&value.to_string())
        }
        Value::Scalar(Scalar::Float(Type::Double, value)) => cell.push_str(&format!("{value:e}")),
        Value::Scalar(Scalar::Int(Type::Char, code)) if !(code as u8).is_ascii_alphabetic() => {
            cell.push_str(&code.to_string())
        }
        Value::Scalar(value) => cell.push_str(&value.to_string()),
        other => cell.push_str(&other.to_string()),
    }
}
