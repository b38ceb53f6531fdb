//! One call of a built-in, with getters whose errors name the parameter. The evaluator adds the
//! function's name.

use std::sync::Arc;

use super::{Builtin, Function, Host};
use crate::column::{Column, ColumnType, Frame, Scalar};
use crate::error::{Error, Result};
use crate::ir::{Expr, Name};
use crate::runtime::Runtime;
use crate::value::{Table, Value};

pub struct Call<'a> {
    pub host: &'a mut dyn Host,
    pub builtin: &'static Builtin,
    /// A `Mutating` function changes `args[0]`, which the evaluator moved here from its place and
    /// will move back.
    pub args: &'a mut [Value],
    /// The arguments as they were written. Empty when the function was called through another.
    pub written: &'a [Expr],
}

impl Call<'_> {
    pub fn runtime(&self) -> &Arc<Runtime> {
        self.host.runtime()
    }

    /// The argument, or `Nothing` if it was omitted.
    #[inline]
    pub fn arg(&self, index: usize) -> &Value {
        self.args.get(index).unwrap_or(&Value::Nothing)
    }

    /// Whether the argument is there and is not `NULL`.
    #[inline]
    pub fn has(&self, index: usize) -> bool {
        !self.arg(index).is_void()
    }

    /// `call.optional(2, Call::int)?.unwrap_or(1)` reads an argument that may be omitted or `NULL`.
    #[inline]
    pub fn optional<'s, T>(
        &'s self,
        index: usize,
        get: fn(&'s Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        self.has(index).then(|| get(self, index)).transpose()
    }

    /// The alias or variable that the argument was written as.
    pub fn label(&self, index: usize) -> Option<&Name> {
        self.written.get(index)?.label()
    }

    pub fn parameter(&self, index: usize) -> &'static str {
        self.builtin
            .parameters()
            .take(index + 1)
            .last()
            .map_or("the argument", |parameter| parameter.name)
    }

    /// The error `X must be <expected>, not <what it is>`.
    #[cold]
    pub fn wrong(&self, index: usize, expected: &str) -> Error {
        let found = match self.arg(index) {
            Value::Scalar(Scalar::Str(text)) if text.len() < 40 => format!("\"{}\"", &**text),
            Value::Scalar(scalar @ (Scalar::Int(..) | Scalar::Float(..))) if !scalar.is_null() => {
                scalar.to_string()
            }
            Value::Scalar(scalar) if scalar.is_null() => "NULL".into(),
            other => other.describe(),
        };
        Error::new(format!("{} must be {expected}, not {found}", self.parameter(index)))
    }

    /// Fails by name if the argument was given.
    pub fn unsupported(&self, index: usize) -> Result<()> {
        if self.has(index) {
            return Err(Error::unsupported(format!(
                "the argument {} is not supported",
                self.parameter(index)
            )));
        }
        Ok(())
    }

    #[inline]
    pub fn scalar(&self, index: usize) -> Result<&Scalar> {
        self.arg(index).as_scalar().ok_or_else(|| self.wrong(index, "a scalar"))
    }

    pub fn int(&self, index: usize) -> Result<i64> {
        let integer = self
            .arg(index)
            .as_scalar()
            .filter(|scalar| !scalar.ty().is_temporal())
            .and_then(Scalar::as_i64);
        integer.ok_or_else(|| self.wrong(index, "an integer"))
    }

    /// An integer that is not negative.
    pub fn count(&self, index: usize) -> Result<usize> {
        usize::try_from(self.int(index)?).map_err(|_| self.wrong(index, "zero or more"))
    }

    pub fn positive(&self, index: usize) -> Result<usize> {
        self.count(index)
            .ok()
            .filter(|&count| count > 0)
            .ok_or_else(|| self.wrong(index, "a positive integer"))
    }

    pub fn float(&self, index: usize) -> Result<f64> {
        self.arg(index)
            .as_scalar()
            .and_then(Scalar::as_f64)
            .ok_or_else(|| self.wrong(index, "a number"))
    }

    pub fn bool(&self, index: usize) -> Result<bool> {
        self.int(index).map(|value| value != 0).map_err(|_| self.wrong(index, "true or false"))
    }

    /// A Boolean argument that may be omitted.
    pub fn flag(&self, index: usize, default: bool) -> Result<bool> {
        Ok(self.optional(index, Call::bool)?.unwrap_or(default))
    }

    /// A STRING, or a CHAR as one.
    pub fn string(&self, index: usize) -> Result<String> {
        match self.arg(index).as_scalar() {
            Some(text) if text.ty().is_text() || text.ty() == crate::column::Type::Char => {
                Ok(text.to_string())
            }
            _ => Err(self.wrong(index, "a string")),
        }
    }

    /// One string or several.
    pub fn strings(&self, index: usize) -> Result<Vec<String>> {
        let is_text =
            |text: &&Scalar| text.ty().is_text() || text.ty() == crate::column::Type::Char;
        let text = |item: &Value| item.as_scalar().filter(is_text).map(Scalar::to_string);
        let texts: Option<_> = self.arg(index).items().iter().map(text).collect();
        texts.ok_or_else(|| self.wrong(index, "a string or a vector of strings"))
    }

    /// One of a fixed set of words, in any case.
    pub fn choice<T: Copy>(&self, index: usize, choices: &[(&str, T)]) -> Result<T> {
        let word = self.string(index).unwrap_or_default();
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word));
        chosen.map(|choice| choice.1).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
            self.wrong(index, &format!("one of {}", names.join(", ")))
        })
    }

    pub fn vector(&self, index: usize) -> Result<&Column> {
        self.arg(index).as_vector().ok_or_else(|| self.wrong(index, "a vector"))
    }

    /// The elements of a scalar, vector, pair, tuple, matrix or set.
    pub fn column(&self, index: usize) -> Result<Column> {
        self.arg(index).to_column().map_err(|_| self.wrong(index, "a scalar or a vector"))
    }

    #[inline]
    pub fn table(&self, index: usize) -> Result<&Table> {
        if let Value::Table(table) = self.arg(index) {
            Ok(table)
        } else {
            Err(self.wrong(index, "a table"))
        }
    }

    /// The rows that a table has now.
    pub fn frame(&self, index: usize) -> Result<Frame> {
        self.table(index)?.read()
    }

    pub fn function(&self, index: usize) -> Result<Function> {
        if let Value::Function(function) = self.arg(index) {
            Ok(function.clone())
        } else {
            Err(self.wrong(index, "a function"))
        }
    }

    pub fn data_type(&self, index: usize) -> Result<ColumnType> {
        self.arg(index).to_data_type().map_err(|error| error.context(self.parameter(index)))
    }
}

impl Value {
    /// Reads a type constant such as `INT`, or a name such as `"int"`.
    pub fn to_data_type(&self) -> Result<ColumnType> {
        // `x $ symbol` names a type by its conversion function.
        let name = if let Value::Function(function) = self {
            Some(function.name())
        } else {
            self.as_str()
        };
        match (name, self.as_scalar().and_then(Scalar::as_i64)) {
            (Some(name), _) => Ok(ColumnType::from_name(name)?),
            (_, Some(code)) => Ok(ColumnType::from_code(code)?),
            _ => Err(Error::new(format!(
                "expected a data type such as INT, not {}",
                self.describe()
            ))),
        }
    }
}
