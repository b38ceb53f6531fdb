//! Numbers to text and back.

use super::placeholders::string_format;
use crate::builtins::shared::{lifted_type, map_texts};
use crate::builtins::temporal::format_times;
use crate::column::{Column, NULL_I64, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::{Call, builtins, lift};
use crate::kernels::number_pattern::NumberPattern;
use crate::value::{Fit, Value};

builtins! {
    /// `decimalFormat` for numbers, and `temporalFormat` for times.
    /// > format(0.256, "0.0%")
    /// > format(2024.05.17, "dd/MM")
    /// 25.6%
    /// 17/05
    "format(X: numbers, format: string) -> STRING", Elementwise, format;
    /// Numbers as text by a pattern such as `#,##0.00`, `0.0%` or `0.00E00`. After `;` comes the
    /// pattern for negatives.
    /// > decimalFormat([1234.5, -0.126], "#,##0.00;(0.00)")
    /// ["1,234.50","(0.13)"]
    "decimalFormat(X: numbers, format: string) -> STRING", Elementwise, format_numbers;
    /// Fills placeholders such as `%i`, `%10.3F`, `%W` and `%(name)d`. The letters are those of the
    /// types' literals.
    /// > stringFormat("%i lots of %W at %.2F", 3, "tea", 9.5)
    /// 3 lots of tea at 9.50
    "stringFormat(format: string, [args...]) -> STRING", General, string_format,
        result_type = |_| Ok(Type::String.into());
    /// The text that `print` would show.
    /// > strlen(snippet(10 20))
    /// 7
    "snippet(X) -> STRING", General, |call| Ok(call.arg(0).show(Fit::ALL)?.into()),
        result_type = |_| Ok(Type::String.into());
    /// The integer at the start of each string, in a base from 2 to 16.
    /// > parseInteger(["ff", "-10"], INT, 16)
    /// [255,-16]
    "parseInteger(X: text, type: type, [radix: integer = 10]) -> numbers",
        Elementwise, parse_integer, aliases = "parseInt",
        result_type = |call| lifted_type(&call.args[..1], integer_type(call)?);
}

fn format(call: &mut Call) -> Result<Value> {
    let is_temporal = call.column(0).is_ok_and(|column| column.ty().is_temporal());
    if is_temporal { format_times(call) } else { format_numbers(call) }
}

fn format_numbers(call: &mut Call) -> Result<Value> {
    let pattern = NumberPattern::new(&call.string("format")?)?;
    lift::map(call.arg(0), |column| {
        if !column.ty().is_numeric() && column.ty() != Type::Void || !column.is_flat() {
            bail!("X must be numbers, not {}", column.column_type());
        }
        Column::from_strings(column.scalars().map(|number| match number {
            _ if number.is_null() => String::new(),
            Scalar::Float(_, value) if !value.is_finite() => value.to_string(),
            Scalar::Float(Type::Float, value) => pattern.format(&(value as f32).to_string()),
            Scalar::Float(_, value) => pattern.format(&value.to_string()),
            _ => pattern.format(
                &number.as_i64().map_or_else(|| number.to_string(), |whole| whole.to_string()),
            ),
        }))
    })
}

fn integer_type(call: &Call) -> Result<Type> {
    match call.data_type("type")? {
        ty if ty.element.is_integral() && !ty.array => Ok(ty.element),
        _ => Err(call.wrong("type", "CHAR, SHORT, INT or LONG")),
    }
}

fn parse_integer(call: &mut Call) -> Result<Value> {
    let ty = integer_type(call)?;
    let Ok(radix @ 2..=16) = u32::try_from(call.int("radix")?) else {
        return Err(call.wrong("radix", "from 2 to 16"));
    };
    map_texts(call, &|texts| {
        let integers = texts.texts().map(|text| leading_integer(text, radix, ty));
        Ok(Column::from_i64s(ty, integers.collect::<Result<_>>()?))
    })
}

fn leading_integer(text: &str, radix: u32, ty: Type) -> Result<i64> {
    let signed = text.trim_start();
    if signed.is_empty() {
        return Ok(NULL_I64);
    }
    let mut digits = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    if radix == 16 {
        digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
    }
    let digits = &digits[..digits.find(|c: char| !c.is_digit(radix)).unwrap_or(digits.len())];
    let Ok(magnitude) = i64::from_str_radix(digits, radix) else {
        bail!("\"{text}\" does not start with an integer in base {radix} that {ty} can hold")
    };
    let value = if signed.starts_with('-') { -magnitude } else { magnitude };
    if Scalar::wrapping(ty, value).as_i64() != Some(value) {
        bail!("{value} is too large for {ty}");
    }
    Ok(value)
}
