//! One call of a built-in, with getters whose errors name the parameter. The evaluator adds the
//! function's name.

use std::sync::Arc;

use super::{Builtin, Function, Host, Kind};
use crate::column::{Column, ColumnType, Frame, Scalar, Type};
use crate::error::{Error, Result};
use crate::ir::{Expr, Name};
use crate::runtime::Runtime;
use crate::value::{Table, Value};

/// A call of a built-in: its arguments, and the session that it runs in.
pub struct Call<'a> {
    pub host: &'a mut dyn Host,
    pub builtin: &'static Builtin,
    /// A `Mutating` function changes `args[0]`, which the evaluator moved here from its place and
    /// will move back.
    pub args: &'a mut [Value],
    /// The arguments as they were written. Empty when the function was called through another.
    pub written: &'a [Expr],
}

/// A parameter, by its name or its position. A name that the function lacks reads as omitted, so
/// that the functions of a family can share a body.
pub trait Which: Copy {
    fn position(self, builtin: &Builtin) -> usize;
}

impl Which for usize {
    #[inline]
    fn position(self, _: &Builtin) -> usize {
        self
    }
}

impl Which for &str {
    fn position(self, builtin: &Builtin) -> usize {
        builtin.position(self)
    }
}

impl Call<'_> {
    /// Checks the kinds of the arguments, whose number is right, and runs the built-in.
    #[inline]
    pub fn run(&mut self) -> Result<Value> {
        self.fit_kinds()?;
        (self.builtin.run)(self)
    }

    /// As [`check_kinds`](Self::check_kinds), after the conversions that a call makes.
    #[inline]
    pub fn fit_kinds(&mut self) -> Result<()> {
        self.check_kinds().or_else(|_| {
            self.convert_whole_numbers();
            self.check_kinds()
        })
    }

    /// Fails unless each argument is of a kind that its parameter declares.
    #[inline]
    pub fn check_kinds(&self) -> Result<()> {
        let signature = self.builtin.signature();
        for (position, arg) in self.args.iter().enumerate() {
            if let Some(parameter) = signature.parameter(position)
                && !parameter.accepts(arg)
            {
                return Err(self.wrong(position, &parameter.expected()));
            }
        }
        Ok(())
    }

    /// Makes integers of the whole floating-point numbers that stand where only an integer can, as
    /// `n \ 2` often does.
    #[cold]
    pub fn convert_whole_numbers(&mut self) {
        let signature = self.builtin.signature();
        for (position, arg) in self.args.iter_mut().enumerate() {
            if let Some(parameter) = signature.parameter(position)
                && parameter.kinds.contains(&Kind::Integer)
                && !parameter.accepts(arg)
                && let Some(whole) = arg.as_scalar().and_then(whole_number)
            {
                *arg = i32::try_from(whole).map_or(whole.into(), Value::from);
            }
        }
    }

    #[inline]
    pub fn position(&self, which: impl Which) -> usize {
        which.position(self.builtin)
    }

    /// Whether the function has a parameter of this name.
    pub fn takes(&self, name: &str) -> bool {
        self.position(name) != Builtin::ABSENT
    }

    pub fn runtime(&self) -> &Arc<Runtime> {
        self.host.runtime()
    }

    /// The argument, or `Nothing` if it was omitted.
    #[inline]
    pub fn arg(&self, which: impl Which) -> &Value {
        self.args.get(self.position(which)).unwrap_or(&Value::Nothing)
    }

    /// The argument, or the declared default if it was omitted or is `NULL`. All the readers of
    /// scalars go through this.
    #[inline]
    pub fn or_default(&self, which: impl Which) -> &Value {
        let position = self.position(which);
        let arg = self.arg(position);
        if !arg.is_void() {
            return arg;
        }
        let parameter = self.builtin.parameters().get(position);
        parameter.and_then(|parameter| parameter.default.as_ref()).unwrap_or(arg)
    }

    /// The type of a scalar or a vector.
    pub fn type_of(&self, which: impl Which) -> Result<ColumnType> {
        match self.arg(which) {
            Value::Nothing => Ok(Type::Void.into()),
            Value::Scalar(scalar) => Ok(scalar.ty().into()),
            Value::Vector(column) => Ok(column.column_type()),
            _ => Err(self.wrong(which, "a scalar or a vector")),
        }
    }

    /// Whether the argument is there and is not `NULL`.
    #[inline]
    pub fn has(&self, which: impl Which) -> bool {
        !self.arg(which).is_void()
    }

    /// `call.optional("limit", Call::int)?` reads an argument that may be omitted or `NULL`.
    #[inline]
    pub fn optional<'s, T>(
        &'s self,
        which: impl Which,
        get: fn(&'s Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        let position = self.position(which);
        self.has(position).then(|| get(self, position)).transpose()
    }

    /// The alias or variable that the argument was written as.
    pub fn label(&self, which: impl Which) -> Option<&Name> {
        self.written.get(self.position(which))?.label()
    }

    /// The parameter's name, for a message.
    pub fn parameter(&self, which: impl Which) -> &'static str {
        let parameters = self.builtin.parameters();
        let parameter = parameters.get(self.position(which)).or(parameters.last());
        parameter.map_or("the argument", |parameter| parameter.name)
    }

    /// The error `X must be <expected>, not <what it is>`.
    #[cold]
    pub fn wrong(&self, which: impl Which, expected: &str) -> Error {
        let found = match self.arg(which) {
            Value::Scalar(scalar)
                if let Some(text) = scalar.as_string().filter(|text| text.len() < 40) =>
            {
                format!("\"{text}\"")
            }
            // Otherwise it would look like an integer.
            Value::Scalar(scalar @ Scalar::Float(ty, _)) if whole_number(scalar).is_some() => {
                format!("the {ty} {scalar}")
            }
            Value::Scalar(scalar @ (Scalar::Int(..) | Scalar::Float(..))) if !scalar.is_null() => {
                scalar.to_string()
            }
            Value::Scalar(scalar) if scalar.is_null() => "NULL".into(),
            other => other.describe(),
        };
        Error::new(format!("{} must be {expected}, not {found}", self.parameter(which)))
    }

    /// Fails by name if the argument was given.
    pub fn unsupported(&self, which: impl Which) -> Result<()> {
        if self.has(which) {
            return Err(Error::unsupported(format!(
                "the argument {} is not supported",
                self.parameter(which)
            )));
        }
        Ok(())
    }

    #[inline]
    pub fn scalar(&self, which: impl Which) -> Result<&Scalar> {
        self.or_default(which).as_scalar().ok_or_else(|| self.wrong(which, "a scalar"))
    }

    pub fn int(&self, which: impl Which) -> Result<i64> {
        let integer = self
            .or_default(which)
            .as_scalar()
            .filter(|scalar| !scalar.ty().is_temporal())
            .and_then(Scalar::as_i64);
        integer.ok_or_else(|| self.wrong(which, "an integer"))
    }

    /// An integer that is not negative.
    pub fn count(&self, which: impl Which) -> Result<usize> {
        usize::try_from(self.int(which)?).map_err(|_| self.wrong(which, "zero or more"))
    }

    pub fn positive(&self, which: impl Which) -> Result<usize> {
        self.count(which)
            .ok()
            .filter(|&count| count > 0)
            .ok_or_else(|| self.wrong(which, "a positive integer"))
    }

    pub fn float(&self, which: impl Which) -> Result<f64> {
        self.or_default(which)
            .as_scalar()
            .and_then(Scalar::as_f64)
            .ok_or_else(|| self.wrong(which, "a number"))
    }

    pub fn bool(&self, which: impl Which) -> Result<bool> {
        self.int(which).map(|value| value != 0).map_err(|_| self.wrong(which, "true or false"))
    }

    /// A Boolean that is false if it is omitted and has no default.
    pub fn flag(&self, which: impl Which) -> Result<bool> {
        if self.or_default(which).is_void() { Ok(false) } else { self.bool(which) }
    }

    /// A STRING, or a CHAR as one.
    pub fn string(&self, which: impl Which) -> Result<String> {
        match self.or_default(which).as_scalar() {
            Some(text) if text.ty().is_text() || text.ty() == Type::Char => Ok(text.to_text()),
            _ => Err(self.wrong(which, "a string")),
        }
    }

    /// One string or several.
    pub fn strings(&self, which: impl Which) -> Result<Vec<String>> {
        let is_text = |text: &&Scalar| text.ty().is_text() || text.ty() == Type::Char;
        let text = |item: &Value| item.as_scalar().filter(is_text).map(Scalar::to_text);
        let texts: Option<_> = self.arg(which).items().iter().map(text).collect();
        texts.ok_or_else(|| self.wrong(which, "a string or a vector of strings"))
    }

    /// One of a fixed set of words, in any case.
    pub fn choice<T: Copy>(&self, which: impl Which, choices: &[(&str, T)]) -> Result<T> {
        let word = self.string(which).unwrap_or_default();
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word));
        chosen.map(|choice| choice.1).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
            self.wrong(which, &format!("one of {}", names.join(", ")))
        })
    }

    pub fn vector(&self, which: impl Which) -> Result<&Column> {
        self.arg(which).as_vector().ok_or_else(|| self.wrong(which, "a vector"))
    }

    /// The elements of a scalar, vector, pair, tuple, matrix or set.
    pub fn column(&self, which: impl Which) -> Result<Column> {
        self.arg(which).to_column().map_err(|_| self.wrong(which, "a scalar or a vector"))
    }

    #[inline]
    pub fn table(&self, which: impl Which) -> Result<&Table> {
        if let Value::Table(table) = self.arg(which) {
            Ok(table)
        } else {
            Err(self.wrong(which, "a table"))
        }
    }

    /// The rows that a table has now.
    pub fn frame(&self, which: impl Which) -> Result<Frame> {
        self.table(which)?.read()
    }

    pub fn function(&self, which: impl Which) -> Result<Function> {
        if let Value::Function(function) = self.arg(which) {
            Ok(function.clone())
        } else {
            Err(self.wrong(which, "a function"))
        }
    }

    pub fn data_type(&self, which: impl Which) -> Result<ColumnType> {
        self.arg(which).to_data_type().map_err(|error| error.context(self.parameter(which)))
    }
}

/// An integer, or a floating-point number that is exactly one.
pub fn whole_number(number: &Scalar) -> Option<i64> {
    match *number {
        Scalar::Float(_, real) if real.fract() == 0.0 && real.abs() <= (1_u64 << 53) as f64 => {
            Some(real as i64)
        }
        _ => number.as_i64(),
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

    /// `DECIMAL64(4)`, if this is a decimal type and the other an integer.
    pub fn scaled_type(&self, scale: &Value) -> Option<Result<Value>> {
        let ty = self.as_scalar().and(self.to_data_type().ok())?.element;
        let scale = scale.as_scalar()?.as_i64().filter(|_| ty.is_decimal())?;
        let scaled = || Ok((ColumnType::from(ty.with_scale(scale)?).code() as i32).into());
        Some(scaled())
    }
}
