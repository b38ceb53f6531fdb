//! Values as text, laid out as DolphinDB lays them out.

use std::fmt::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{Dict, Matrix, Value};
use crate::column::{Column, Frame, Scalar, Type, memory};
use crate::error::{Result, bail};

/// Deeper parts show as `...`, which also ends a dictionary that holds itself.
const SHOWN_DEPTH: usize = 64;

/// How much of a large value to show.
#[derive(Debug, Clone, Copy)]
pub struct Fit {
    /// Rows of a table, matrix or dictionary, and elements of a vector.
    pub rows: usize,
    /// Characters in a line of a table or matrix.
    pub width: usize,
}

impl Fit {
    pub const ALL: Fit = Fit { rows: usize::MAX, width: usize::MAX };
}

impl Value {
    /// The text that `print` shows, without a final newline. Fails if a table cannot be read or
    /// memory runs out.
    pub fn show(&self, fit: Fit) -> Result<String> {
        let mut writer = Writer { text: String::new(), fit, depth: 0 };
        match self {
            Value::Scalar(scalar) if scalar.ty() != Type::Char => return Ok(scalar.to_string()),
            _ => writer.value(self)?,
        }
        if matches!(self, Value::Table(_) | Value::Matrix(_) | Value::Dict(_)) {
            writer.text.pop();
        }
        Ok(writer.text)
    }

    /// The value as a script would write it: strings have quotes, and a null shows its type.
    pub fn literal(&self) -> String {
        match self {
            Value::Scalar(scalar) => Literal(scalar).to_string(),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.show(Fit::ALL).unwrap_or_else(|_| self.describe()))
    }
}

/// The letter that gives a literal its type, as in `3f` or the null `00d`.
pub const TYPE_SUFFIXES: [(&str, Type); 18] = [
    ("b", Type::Bool),
    ("c", Type::Char),
    ("h", Type::Short),
    ("i", Type::Int),
    ("l", Type::Long),
    ("L", Type::Long),
    ("f", Type::Float),
    ("F", Type::Double),
    ("d", Type::Date),
    ("M", Type::Month),
    ("t", Type::Time),
    ("m", Type::Minute),
    ("s", Type::Second),
    ("D", Type::DateTime),
    ("T", Type::Timestamp),
    ("n", Type::NanoTime),
    ("N", Type::NanoTimestamp),
    ("P", Type::Decimal64(0)),
];

struct Literal<'a>(&'a Scalar);

impl fmt::Display for Literal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Scalar::Symbol(_) | Scalar::String(_) | Scalar::Blob(_) => write!(f, "\"{}\"", self.0),
            Scalar::Int(Type::Char, 32..=126) => write!(f, "'{}'", self.0),
            scalar if !is_blank(scalar) => scalar.fmt(f),
            null => match TYPE_SUFFIXES.iter().find(|(_, ty)| *ty == null.ty()) {
                Some((suffix, _)) => write!(f, "00{suffix}"),
                None => f.write_str("NULL"),
            },
        }
    }
}

/// The nulls of UUID, IPADDR and INT128 show as zeros.
fn is_blank(scalar: &Scalar) -> bool {
    scalar.is_null() && !matches!(scalar.ty(), Type::Uuid | Type::IpAddr | Type::Int128)
}

/// Tables, matrices and dictionaries end in a newline here, which is how they show inside a tuple.
struct Writer {
    text: String,
    fit: Fit,
    depth: usize,
}

impl Writer {
    fn value(&mut self, value: &Value) -> Result<()> {
        if self.depth == SHOWN_DEPTH {
            self.text.push_str("...");
            return Ok(());
        }
        self.depth += 1;
        match value {
            Value::Nothing => {}
            Value::Scalar(scalar) => self.element(scalar),
            Value::Vector(column) => {
                self.list("[", "]", (0..column.len()).map(|row| Value::cell(column, row)))?
            }
            Value::Pair(pair) => {
                self.element(&pair.get(0));
                self.text.push_str(" : ");
                self.element(&pair.get(1));
            }
            Value::Tuple(tuple) => self.list("(", ")", tuple.items.iter().cloned())?,
            Value::Set(set) => {
                self.list("set(", ")", set.read().iter().cloned().map(Value::Scalar))?
            }
            Value::Dict(dict) => {
                // A copy, so that no lock is held while the values, which may be dictionaries, are
                // read.
                let dict = dict.read().clone();
                self.dict(&dict)?
            }
            Value::Matrix(matrix) => self.matrix(matrix)?,
            Value::Table(table) => self.frame(&table.read()?)?,
            Value::Function(function) => self.put(function),
            Value::Code(code) => self.put(format_args!("< {code} >")),
            Value::Object(object) => self.put(object.describe()),
        }
        self.depth -= 1;
        self.check_size()
    }

    /// Partitions that share their parts can make a small value's text endless.
    fn check_size(&self) -> Result<()> {
        if self.text.len() > 1 << 20 && memory::check(2 * self.text.len()).is_err() {
            bail!("there is not enough memory to show this value");
        }
        Ok(())
    }

    fn put(&mut self, item: impl fmt::Display) {
        let _ = write!(self.text, "{item}");
    }

    fn element(&mut self, scalar: &Scalar) {
        if !is_blank(scalar) {
            self.put(Literal(scalar));
        }
    }

    fn list(&mut self, open: &str, close: &str, items: impl Iterator<Item = Value>) -> Result<()> {
        self.text.push_str(open);
        for (position, item) in items.enumerate() {
            if position == self.fit.rows {
                self.text.push_str(",...");
                break;
            }
            self.text.push_str(if position == 0 { "" } else { "," });
            self.value(&item)?;
        }
        self.text.push_str(close);
        Ok(())
    }

    /// A value on its own, where a string needs no quotes.
    fn part(&self, value: &Value) -> Result<String> {
        let mut writer = Writer { text: String::new(), ..*self };
        match value {
            Value::Scalar(scalar) if scalar.ty() != Type::Char => writer.put(scalar),
            _ => writer.value(value)?,
        }
        Ok(writer.text)
    }

    fn dict(&mut self, dict: &Dict) -> Result<()> {
        for (key, value) in dict.entries.iter().take(self.fit.rows) {
            let text = self.part(value)?;
            self.put(format_args!("{}->", self.part(&key.clone().into())?));
            match value {
                Value::Dict(_) => {
                    text.lines().for_each(|line| self.put(format_args!("\n    {line}")))
                }
                Value::Table(_) | Value::Matrix(_) => {
                    self.put(format_args!("\n{}", text.strip_suffix('\n').unwrap_or(&text)))
                }
                _ => self.put(text),
            }
            self.text.push('\n');
            self.check_size()?;
        }
        self.text.push_str(if dict.entries.len() > self.fit.rows { "...\n" } else { "" });
        Ok(())
    }

    fn frame(&mut self, frame: &Frame) -> Result<()> {
        self.grid(
            frame.rows(),
            frame.iter().map(|(name, column)| (name.to_owned(), column.clone())),
        )
    }

    fn matrix(&mut self, matrix: &Matrix) -> Result<()> {
        let heading = |col: usize| match &matrix.col_labels {
            Some(labels) => Value::cell(labels, col).to_string(),
            None => format!("#{col}"),
        };
        let labels = matrix.row_labels.clone().map(|labels| (String::new(), labels));
        self.grid(
            matrix.rows,
            labels
                .into_iter()
                .chain((0..matrix.cols).map(|col| (heading(col), matrix.column(col)))),
        )
    }

    fn grid(&mut self, rows: usize, columns: impl Iterator<Item = (String, Column)>) -> Result<()> {
        const MORE: &str = "...";
        let shown = rows.min(self.fit.rows);
        // The heading, the rule, and then the rows.
        let mut lines = memory::try_vec(shown + 2)?;
        lines.resize(shown + 2, String::new());
        let mut used = 0;
        for (heading, column) in columns {
            let mut cells = vec![heading, String::new()];
            for row in 0..shown {
                let cell = self.part(&Value::cell(&column, row))?;
                cells.push(if cell.contains('\n') {
                    cell.trim_end().replace('\n', " ")
                } else {
                    cell
                });
            }
            let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0).max(1);
            if used > 0 && used + width + MORE.len() >= self.fit.width {
                lines.iter_mut().for_each(|line| line.push_str(MORE));
                break;
            }
            memory::check(width.saturating_mul(2 * shown))?;
            cells[1] = "-".repeat(width);
            for (line, cell) in lines.iter_mut().zip(cells) {
                line.push_str(&cell);
                line.extend(std::iter::repeat_n(' ', width + 1 - cell.width()));
            }
            used += width + 1;
        }
        lines.extend((shown < rows).then(|| format!("{MORE} ({rows} rows)")));
        lines.iter().for_each(|line| self.put(format_args!("{}\n", line.trim_end_matches(' '))));
        Ok(())
    }
}
