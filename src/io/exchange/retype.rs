//! Converting a column to the type that a schema asks for, and finding what that costs.

use crate::column::{Arrays, Column, Scalar, Type, calendar, parse};
use crate::error::{Result, bail};
use crate::io::from_arrow::{Losses, restore};

/// Converts as a cast does, but fails where a cast wraps around.
pub fn retype(column: Column, ty: Type, losses: &mut Losses) -> Result<Column> {
    let cast = restore(column.clone(), ty)?;
    if column.ty() == ty
        || column.ty().is_text() && ty.is_text()
        || matches!(ty, Type::Void | Type::Duration)
    {
        return Ok(cast);
    }
    let [before, after] =
        [&column, &cast].map(|column| column.arrays().map_or(column, Arrays::values));
    for (before, after) in
        before.scalars().zip(after.scalars()).filter(|(before, _)| !before.is_null())
    {
        let before = meaning(before, ty);
        if after.is_null() {
            losses.nulled = true;
        } else if !is_same(&before, &after) {
            if has_wrapped(&before, &after) {
                bail!("{before} is outside the range of {ty}");
            }
            losses.rounded = true;
        }
    }
    Ok(cast)
}

/// The number or time that a text spells, in a type that holds all of it. Any other value stands
/// for itself.
fn meaning(value: Scalar, ty: Type) -> Scalar {
    let spelled = value.as_str().map(str::trim).and_then(|text| match ty {
        _ if ty.is_temporal() => {
            parse::temporal(text.as_bytes()).map(|(found, time)| Scalar::Int(found, time))
        }
        _ if ty.is_decimal() => exact_decimal(text),
        _ if ty.is_numeric() => text
            .parse::<i64>()
            .map(Scalar::from)
            .or_else(|_| text.parse::<f64>().map(Scalar::from))
            .ok(),
        _ => None,
    });
    spelled.unwrap_or(value)
}

fn exact_decimal(text: &str) -> Option<Scalar> {
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if text.contains(['e', 'E']) {
        text.parse::<f64>().map(Scalar::from).ok()
    } else {
        parse::scalar(Type::Decimal128(0).with_scale(places as i64).ok()?, text).ok()
    }
}

fn is_same(before: &Scalar, after: &Scalar) -> bool {
    match (before, after) {
        // Taking the time of day is what was asked for.
        (Scalar::Int(from, value), Scalar::Int(to, time))
            if from.has_date() && to.is_time_of_day() =>
        {
            calendar::split(*from, *value).map(|parts| parts.1)
                == calendar::split(*to, *time).map(|parts| parts.1)
        }
        // A cast takes the number from the start of "12 lots", where any other type reads all of a
        // text or nothing.
        _ if let Some(text) = before.as_string() => {
            !after.ty().is_numeric()
                || after.ty() == Type::Char
                || text.trim().eq_ignore_ascii_case(&after.to_string())
        }
        (_, Scalar::Symbol(_) | Scalar::String(_) | Scalar::Blob(_))
            if !before.ty().is_floating() =>
        {
            true
        }
        _ => after.cast(before.ty()).is_ok_and(|back| back == *before),
    }
}

fn has_wrapped(before: &Scalar, after: &Scalar) -> bool {
    let keeps_unit =
        after.ty().is_integral() || after.ty().is_temporal() && !before.ty().is_temporal();
    keeps_unit
        && before
            .as_f64()
            .zip(after.as_f64())
            .is_some_and(|(before, after)| (before - after).abs() >= 1.0)
}
