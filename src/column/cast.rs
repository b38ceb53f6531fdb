//! Conversions between types. `cast` is what a script asks for; `coerce` is the narrower set that a
//! write applies.
//!
//! [`Scalar::cast`] defines every conversion. Columns only add faster loops for the common ones.

use super::{
    Arrays, Buf, Category, Column, ColumnType, Data, NULL_I64, Native, Scalar, TextWriter, Type,
    calendar, decimal, foreign, map, parse, with_native,
};
use crate::error::{Result, bail};

impl Type {
    /// Whether a column of this type stores the scalar as it is.
    #[inline]
    pub fn holds(self, value: &Scalar) -> bool {
        if let Scalar::Int(ty, _) | Scalar::Float(ty, _) = value {
            return *ty == self;
        }
        matches!(
            (self, value),
            (Type::Symbol, Scalar::Symbol(_) | Scalar::String(_)) | (Type::Any, Scalar::Void)
        ) || value.ty() == self
    }

    /// Whether a write converts this type to `to` without being asked.
    pub fn coerces_to(self, to: Type) -> bool {
        use Category::*;
        match (self.category(), to.category()) {
            (Nothing, _) | (Literal, Literal) | (Integral, Temporal) | (Temporal, Integral) => true,
            (Temporal, Temporal) => calendar::converts(self, to),
            (Literal, Decimal) => true,
            (Integral, Literal) => self == Type::Char,
            _ => self == to || self.is_numeric() && to.is_numeric(),
        }
    }

    fn casts_to(self, to: Type) -> bool {
        let is_number = |ty: Type| ty.is_numeric() || ty.is_temporal();
        match (self, to) {
            _ if self.coerces_to(to) => true,
            (Type::Any, _) | (_, Type::Any | Type::Void) => false,
            (
                Type::Uuid | Type::IpAddr | Type::Int128,
                Type::Uuid | Type::IpAddr | Type::Int128,
            ) => true,
            _ if self.is_temporal() && to.is_temporal() => false,
            _ => self.is_text() || to.is_text() || is_number(self) && is_number(to),
        }
    }
}

impl Scalar {
    pub fn coerce(&self, to: Type) -> Result<Scalar> {
        if !self.ty().coerces_to(to) {
            bail!("incompatible type: expected {to}, not {}", self.ty());
        }
        self.cast(to)
    }

    /// A cast to SYMBOL gives a STRING, as there are no SYMBOL scalars.
    pub fn cast(&self, to: Type) -> Result<Scalar> {
        let from = self.ty();
        if to.holds(self) {
            return Ok(self.clone());
        }
        if !from.casts_to(to) {
            bail!("cannot convert {from} to {to}");
        }
        Ok(match (self, to) {
            (Scalar::Wide(..), _) if to.is_text() && !from.is_decimal() => {
                Scalar::from(self.to_string()).cast(to)?
            }
            _ if self.is_null() => Scalar::null(to),
            (_, Type::Blob) if let Some(text) = self.as_string() => {
                Scalar::Blob(foreign::to_bytes(text).into())
            }
            (_, Type::Blob) => Scalar::Blob(self.to_string().as_bytes().into()),
            (Scalar::Blob(bytes), Type::String | Type::Symbol) => {
                Scalar::from(&*foreign::from_bytes(bytes))
            }
            (_, Type::String | Type::Symbol) => Scalar::String(ecow::eco_format!("{self}")),
            // Only a cast reads "inf" and "nan" as numbers; in a file they are text.
            (_, Type::Float | Type::Double)
                if let Some(text) = self.as_string()
                    && let Ok(number) = text.trim().parse::<f64>() =>
            {
                Scalar::from(number).cast(to)?
            }
            (Scalar::Symbol(_) | Scalar::String(_) | Scalar::Blob(_), _) => {
                parse::scalar(to, self.as_str().unwrap_or_default())?
            }
            (Scalar::Wide(_, bits), _) if !from.is_decimal() => Scalar::Wide(to, *bits),
            (_, Type::Bool) => (self.as_f64() != Some(0.0)).into(),
            (_, Type::Double) => self.as_f64().unwrap_or_default().into(),
            (_, Type::Float) => f32::from_f64(self.as_f64().unwrap_or_default()).to_scalar(to),
            (Scalar::Float(_, value), _) if !value.is_finite() => Scalar::null(to),
            (Scalar::Float(Type::Float, value), _) if to.is_decimal() => {
                parse::scalar(to, &format!("{:e}", *value as f32))?
            }
            (Scalar::Float(_, value), _) if to.is_decimal() => {
                decimal::scalar(to, decimal::from_f64(*value, to.scale()))?
            }
            (Scalar::Float(_, value), _) => Scalar::Int(to, within_day(to, rounded(*value, to))),
            (Scalar::Int(_, value), _) if from.is_temporal() && to.is_temporal() => {
                Scalar::Int(to, calendar::convert(from, to, *value))
            }
            (Scalar::Int(_, value), _) if !from.is_decimal() && !to.is_decimal() => {
                Scalar::wrapping(to, within_day(to, *value))
            }
            _ => {
                let digits = decimal::rescale(
                    i128::from_scalar(self),
                    from.scale().into(),
                    to.scale().into(),
                );
                match digits.and_then(|digits| i64::try_from(digits).ok()) {
                    _ if to.is_decimal() => decimal::scalar(to, digits)?,
                    value => Scalar::wrapping(to, within_day(to, value.unwrap_or(NULL_I64))),
                }
            }
        })
    }
}

/// The nearest value of an integer-backed type, or null if that is out of its range.
fn rounded(value: f64, ty: Type) -> i64 {
    match ty.width() {
        1 => i8::from_f64(value).to_i64(),
        2 => i16::from_f64(value).to_i64(),
        4 => i32::from_f64(value).to_i64(),
        _ => i64::from_f64(value),
    }
}

/// A number that names no time of day is null as one.
fn within_day(ty: Type, value: i64) -> i64 {
    match ty.tick_nanos() {
        Some(tick)
            if ty.is_time_of_day() && !(0..calendar::NANOS_PER_DAY / tick).contains(&value) =>
        {
            NULL_I64
        }
        _ => value,
    }
}

impl Column {
    /// Converts as a write does. For an array type, each element of a plain column becomes a row of
    /// one value.
    pub fn coerce(&self, to: impl Into<ColumnType>) -> Result<Column> {
        let to = to.into();
        if self.column_type() == to {
            return Ok(self.clone());
        }
        if self.ty == Type::Void && !self.is_array() {
            return Column::nulls(to, self.len());
        }
        if !self.ty.coerces_to(to.element) || self.is_array() && !to.array {
            bail!("incompatible type: expected {to}, not {}", self.column_type());
        }
        let converted = self.cast(to.element)?;
        if to.array && !self.is_array() {
            return Ok(Column::from_arrays(Arrays::new(
                (1..=self.len() as u32).collect(),
                converted,
            )?));
        }
        Ok(converted)
    }

    /// Converts every value. An array vector stays one.
    pub fn cast(&self, to: Type) -> Result<Column> {
        let from = self.ty;
        if from == to {
            return Ok(self.clone());
        }
        if !from.casts_to(to) {
            bail!("cannot convert {from} to {to}");
        }
        let is_plain = |ty: Type| ty.is_temporal() || ty.is_numeric() && !ty.is_decimal();
        Ok(match (&self.data, to) {
            (Data::Array(arrays), _) => {
                Column::from_arrays(arrays.with_values(arrays.values().cast(to)?))
            }
            _ if from == Type::Void => Column::nulls(to, self.len())?,
            (Data::Text(_), Type::Symbol) if from == Type::String => {
                Column::from_symbols(self.texts())?
            }
            (Data::Symbol(_), Type::String) => Column::from_strings(self.texts())?,
            (_, Type::Double) if from.is_decimal() => {
                let real = |digits| match digits {
                    decimal::NULL => f64::NULL,
                    _ => decimal::to_f64(digits, from.scale()),
                };
                map(&decimal::digits(self), real).into()
            }
            (Data::F64(values), _) if to.is_decimal() => {
                let digits = |&value: &f64| match value {
                    _ if value.is_null() || !value.is_finite() => Some(decimal::NULL),
                    _ => decimal::from_f64(value, to.scale()),
                };
                decimal::column(to, values.iter().map(digits))?
            }
            _ if to.is_decimal() && (from.is_decimal() || from.is_integral()) => {
                let rescaled = |&digits: &i128| match digits {
                    decimal::NULL => Some(digits),
                    _ => decimal::rescale(digits, from.scale().into(), to.scale().into()),
                };
                decimal::column(to, decimal::digits(self).iter().map(rescaled))?
            }
            _ if is_plain(from) && to.is_text() => {
                let mut texts = TextWriter::with_rows(self.len())?;
                for value in self.scalars() {
                    texts.write(|text| value.write_to(text))?;
                }
                texts.finish(to)?
            }
            _ if from.is_temporal() && to.is_temporal() => {
                Column::from_i64s(to, convert_times(from, to, &self.to_i64s()?))
            }
            _ if is_plain(from) && to.is_time_of_day() => Column::from_i64s(
                to,
                self.to_i64s()?.iter().map(|&value| within_day(to, value)).collect(),
            ),
            _ if is_plain(from) && to == Type::Bool => {
                let truth =
                    |value: f64| if value.is_null() { i8::NULL } else { i8::from(value != 0.0) };
                Column::new(to, map(&self.to_f64s()?, truth))
            }
            _ if is_plain(from) && is_plain(to) => {
                with_native!(&Column::empty(to).data,
                    storage => self.converted_like(to, storage),
                    _ => self.clone(),
                )
            }
            _ => {
                let mut column = Column::empty(to);
                column.reserve(self.len())?;
                self.scalars().try_for_each(|value| column.push(&value.cast(to)?))?;
                column
            }
        })
    }

    fn converted_like<T: Native>(&self, to: Type, _storage: &Buf<T>) -> Column {
        if T::unwrap(&self.data).is_some() {
            self.clone().retyped(to)
        } else {
            Column::new(to, self.converted::<T>())
        }
    }

    /// The stored numbers in another storage type.
    pub(super) fn converted<T: Native>(&self) -> Vec<T> {
        fn of_integers<A: Native + Into<i64>, T: Native>(values: &[A]) -> Vec<T> {
            map(values, |value| if value.is_null() { T::NULL } else { T::from_i64(value.into()) })
        }
        match &self.data {
            Data::F32(values) => map(values, |value| T::from_f64(value.to_f64())),
            Data::F64(values) => map(values, T::from_f64),
            Data::I8(values) => of_integers(values),
            Data::I16(values) => of_integers(values),
            Data::I32(values) => of_integers(values),
            Data::I64(values) => of_integers(values),
            _ => vec![T::NULL; self.len()],
        }
    }
}

/// Times come in runs, so the last answer is usually the next one too.
fn convert_times(from: Type, to: Type, values: &[i64]) -> Vec<i64> {
    let step = match (from.tick_nanos(), to.tick_nanos().unwrap_or(calendar::NANOS_PER_DAY)) {
        (Some(fine), coarse) if coarse > fine => coarse / fine,
        _ => 1,
    };
    let (mut run, mut answer) = (0..0, NULL_I64);
    let convert = |&value: &i64| {
        if value == NULL_I64 {
            return NULL_I64;
        }
        if !run.contains(&value) {
            let start = value.saturating_sub(value.rem_euclid(step));
            run = start..start.saturating_add(step);
            answer = calendar::convert(from, to, value);
        }
        answer
    };
    values.iter().map(convert).collect()
}
