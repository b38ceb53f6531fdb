//! Writing delimited text that reads back the same.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use crate::column::{Column, Frame, MORSEL_ROWS, NULL_I64, Native, Scalar, Type, foreign, show};
use crate::error::Result;
use crate::io::disk::append_to_file;
use crate::io::in_order::in_order;
use crate::io::{failure, replace_file};
use crate::value::Value;

const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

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
        let mut line = String::new();
        if starts_file && self.byte_order_mark {
            line.push('\u{feff}');
        }
        if starts_file && self.header {
            for (position, name) in frame.names().iter().enumerate() {
                line.push_str(if position > 0 { &self.delimiter } else { "" });
                self.push_field(&mut line, name, true);
            }
            line.push('\n');
        }
        sink.write_all(&foreign::to_bytes(&line))?;
        in_order(
            parts(frame),
            |part| self.lines(&part),
            |lines| sink.write_all(&foreign::to_bytes(&lines)),
        )
    }

    fn lines(&self, frame: &Frame) -> String {
        let is_plain = self.plain_bytes();
        // Numbers and times then need no look for what must be quoted.
        let are_figures_plain =
            b"0123456789.:-eTMm".iter().all(|&byte| is_plain[usize::from(byte)]);
        let cells: Vec<_> =
            frame.columns().iter().map(|column| Cells::of(column, are_figures_plain)).collect();
        let delimiter = self.delimiter.parse::<char>();
        let (mut lines, mut cell) =
            (String::with_capacity(8 * frame.rows() * frame.width()), String::new());
        for row in 0..frame.rows() {
            let start = lines.len();
            for (position, cells) in cells.iter().enumerate() {
                match delimiter {
                    _ if position == 0 => {}
                    Ok(delimiter) => lines.push(delimiter),
                    Err(_) => lines.push_str(&self.delimiter),
                }
                match cells {
                    Cells::Integers(values) if values[row] == NULL_I64 => {}
                    Cells::Integers(values) => {
                        lines.push_str(itoa::Buffer::new().format(values[row]))
                    }
                    Cells::Doubles(values) => push_double(&mut lines, values[row]),
                    Cells::Times(ty, values) => {
                        show::temporal(&mut lines, *ty, values[row]).unwrap_or(())
                    }
                    Cells::Texts(column) => match column.text(row) {
                        text if text.bytes().all(|byte| is_plain[usize::from(byte)]) => {
                            lines.push_str(text)
                        }
                        text => self.push_field(&mut lines, text, true),
                    },
                    Cells::Others(column) => {
                        cell.clear();
                        push_cell(&mut cell, column, row);
                        let is_text = !column.ty().is_numeric() || column.ty() == Type::Char;
                        self.push_field(&mut lines, &cell, is_text);
                    }
                }
            }
            // A blank last line would not read back as a row.
            lines.push_str(if lines.len() == start && frame.width() == 1 {
                "\"\"\n"
            } else {
                "\n"
            });
        }
        lines
    }

    /// The bytes that a field may consist of and be sure to be written as it is.
    fn plain_bytes(&self) -> [bool; 256] {
        std::array::from_fn(|byte| {
            let letter = char::from(byte as u8);
            let is_guarded = self.guard_formulas && FORMULA_STARTS.contains(&letter);
            letter.is_ascii_graphic() && !self.is_special(letter) && !is_guarded
        })
    }

    fn is_special(&self, c: char) -> bool {
        matches!(c, '"' | '\n' | '\r' | ',' | ';' | '\t' | '|' | '\u{feff}' | '\u{1a}')
            || self.delimiter.contains(c)
    }

    fn push_field(&self, line: &mut String, text: &str, is_text: bool) {
        let guard = if is_text && self.guard_formulas && text.starts_with(FORMULA_STARTS) {
            "'"
        } else {
            ""
        };
        if text.contains(|c| self.is_special(c)) || text.trim() != text {
            line.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
        } else {
            line.extend([guard, text]);
        }
    }
}

/// The rows in parts whose text takes a megabyte or a few, unless one row's takes more.
fn parts(frame: &Frame) -> impl Iterator<Item = Frame> {
    const MOST_BYTES: usize = 2 << 20;
    let bytes = |column: &Column| match column.arrays() {
        Some(arrays) => arrays.values().byte_size(),
        None if column.ty().is_text() => (0..column.len()).map(|row| column.bytes(row).len()).sum(),
        None => 0,
    };
    let (height, mut start) = ((4 * MORSEL_ROWS).div_ceil(frame.width().max(1)), 0);
    std::iter::from_fn(move || {
        let mut part = frame.slice(start..frame.rows().min(start + height));
        while part.rows() > 1 && part.columns().iter().map(bytes).sum::<usize>() > MOST_BYTES {
            part = part.slice(0..part.rows() / 2);
        }
        start += part.rows();
        (part.rows() > 0).then_some(part)
    })
}

/// A column, by how its cells are written.
enum Cells<'a> {
    Integers(Cow<'a, [i64]>),
    Doubles(&'a [f64]),
    Times(Type, Cow<'a, [i64]>),
    Texts(&'a Column),
    Others(&'a Column),
}

impl Cells<'_> {
    fn of(column: &Column, are_figures_plain: bool) -> Cells<'_> {
        let integers = || column.to_i64s().ok();
        let typed = match column.ty() {
            _ if !column.is_flat() => None,
            Type::Symbol | Type::String => Some(Cells::Texts(column)),
            _ if !are_figures_plain => None,
            Type::Short | Type::Int | Type::Long => integers().map(Cells::Integers),
            // Infinity and NaN are spelt with other letters.
            Type::Double => column
                .values::<f64>()
                .filter(|values| values.iter().all(|value| value.is_finite()))
                .map(Cells::Doubles),
            ty if ty.is_temporal() => integers().map(|values| Cells::Times(ty, values)),
            _ => None,
        };
        typed.unwrap_or(Cells::Others(column))
    }
}

/// The shortest digits that read back exactly, where display rounds to fifteen.
#[inline]
fn push_double(text: &mut String, value: f64) {
    match show::shortest(value, &mut zmij::Buffer::new()) {
        Some(digits) => text.push_str(digits),
        None if value.is_null() => {}
        None if value == 0.0 || (1e-7..1e16).contains(&value.abs()) => {
            text.push_str(&value.to_string())
        }
        None => text.push_str(&format!("{value:e}")),
    }
}

fn push_cell(cell: &mut String, column: &Column, row: usize) {
    match Value::cell(column, row) {
        Value::Vector(values) => (0..values.len()).for_each(|position| {
            cell.push_str(if position > 0 { "," } else { "" });
            push_cell(cell, &values, position);
        }),
        Value::Scalar(null) if null.is_null() => {}
        Value::Scalar(Scalar::Float(Type::Double, value)) => push_double(cell, value),
        Value::Scalar(Scalar::Int(Type::Char, code)) if !(code as u8).is_ascii_alphabetic() => {
            cell.push_str(&code.to_string())
        }
        Value::Scalar(value) => value.write_to(cell).unwrap_or(()),
        other => cell.push_str(&other.to_string()),
    }
}
