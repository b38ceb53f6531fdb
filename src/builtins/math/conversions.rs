//! Conversions between types. Called with no argument, each gives the null of its type.

use crate::column::{Column, Data, Scalar, Type, Wide, symbols};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, Property, builtins, lift};
use crate::kernels::elementwise::{paired_len, zip};
use crate::value::{Matrix, Set, Value};

builtins! {
    /// `X $ Y`: converts to the type `Y` or with the function `Y`, or reshapes into a matrix if `Y` is a pair of rows and columns.
    "cast(X, Y)", Elementwise, cast, intrinsic = Intrinsic::Cast;
    /// Converts to BOOL: any number but zero is true.
    "bool([X])", Elementwise, |call| convert(call, Type::Bool);
    /// Converts to CHAR.
    "char([X])", Elementwise, |call| convert(call, Type::Char);
    /// Converts to SHORT, rounding fractions.
    "short([X])", Elementwise, |call| convert(call, Type::Short);
    /// Converts to INT, rounding fractions. Text is read up to its first character that is not a digit.
    "int([X])", Elementwise, |call| convert(call, Type::Int), intrinsic = Intrinsic::ToInt;
    /// Converts to LONG, rounding fractions.
    "long([X])", Elementwise, |call| convert(call, Type::Long);
    /// Converts to FLOAT.
    "float([X])", Elementwise, |call| convert(call, Type::Float);
    /// Converts to DOUBLE.
    "double([X])", Elementwise, |call| convert(call, Type::Double),
        intrinsic = Intrinsic::ToDouble;
    /// Converts to DECIMAL32 with `scale` places, from 0 to 9.
    "decimal32(X, scale)", Elementwise, |call| convert(call, Type::Decimal32(0).with_scale(call.int(1)?)?);
    /// Converts to DECIMAL64 with `scale` places, from 0 to 18.
    "decimal64(X, scale)", Elementwise, |call| convert(call, Type::Decimal64(0).with_scale(call.int(1)?)?);
    /// Converts to DECIMAL128 with `scale` places, from 0 to 38.
    "decimal128(X, scale)", Elementwise, |call| convert(call, Type::Decimal128(0).with_scale(call.int(1)?)?);
    /// Converts to STRING.
    "string([X])", Elementwise, |call| convert(call, Type::String);
    /// Converts a vector to SYMBOL, which stores each distinct text once.
    "symbol(X)", Elementwise, |call| convert(call, Type::Symbol);
    /// Numbers the distinct symbols from 1, in the order that they first occur. Null is 0.
    "symbolCode(X)", General, |call| lift::map(call.arg(0), symbol_codes);
    /// Converts text to BLOB.
    "blob([X])", Elementwise, |call| convert(call, Type::Blob);
    /// Reads text as a UUID.
    "uuid([X])", Elementwise, |call| convert(call, Type::Uuid);
    /// Reads text as an IPv4 or IPv6 address.
    "ipaddr([X])", Elementwise, |call| convert(call, Type::IpAddr);
    /// Reads 32 hexadecimal digits as an INT128.
    "int128([X])", Elementwise, |call| convert(call, Type::Int128);
    /// Converts to DATE. A number counts days from 1970.
    "date([X])", Elementwise, |call| convert(call, Type::Date),
        properties = &[Property::Monotonic], intrinsic = Intrinsic::ToDate;
    /// Converts to MONTH.
    "month([X])", Elementwise, |call| convert(call, Type::Month),
        properties = &[Property::Monotonic];
    /// Converts to TIME, a time of day in milliseconds.
    "time([X])", Elementwise, |call| convert(call, Type::Time);
    /// Converts to MINUTE, a time of day.
    "minute([X])", Elementwise, |call| convert(call, Type::Minute);
    /// Converts to SECOND, a time of day.
    "second([X])", Elementwise, |call| convert(call, Type::Second);
    /// Converts to DATETIME. A number counts seconds from 1970.
    "datetime([X])", Elementwise, |call| convert(call, Type::DateTime),
        properties = &[Property::Monotonic];
    /// Converts to DATEHOUR.
    "datehour([X])", Elementwise, |call| convert(call, Type::DateHour),
        properties = &[Property::Monotonic];
    /// Converts to TIMESTAMP. A number counts milliseconds from 1970.
    "timestamp([X])", Elementwise, |call| convert(call, Type::Timestamp),
        properties = &[Property::Monotonic];
    /// Converts to NANOTIME, a time of day in nanoseconds.
    "nanotime([X])", Elementwise, |call| convert(call, Type::NanoTime);
    /// Converts to NANOTIMESTAMP. A number counts nanoseconds from 1970.
    "nanotimestamp([X])", Elementwise, |call| convert(call, Type::NanoTimestamp);
    /// Reads text such as `"5m"` as a DURATION.
    "duration(X)", Elementwise, |call| convert(call, Type::Duration);
    /// The complex number with real part `X` and imaginary part `Y`.
    "complex(X, Y)", Elementwise, |call| lift::zip(call.args, |parts| pair_up(Type::Complex, parts));
    /// The point with coordinates `X` and `Y`.
    "point(X, Y)", Elementwise, |call| lift::zip(call.args, |parts| pair_up(Type::Point, parts));
    /// The upper eight bytes of a 16-byte value as a DOUBLE: an imaginary part, or a point's `Y`.
    "highDouble(X)", Elementwise, |call| lift::map(call.arg(0), |x| half(x, true, Type::Double));
    /// The lower eight bytes of a 16-byte value as a DOUBLE: a real part, or a point's `X`.
    "lowDouble(X)", Elementwise, |call| lift::map(call.arg(0), |x| half(x, false, Type::Double));
    /// The upper eight bytes of a 16-byte value as a LONG.
    "highLong(X)", Elementwise, |call| lift::map(call.arg(0), |x| half(x, true, Type::Long));
    /// The lower eight bytes of a 16-byte value as a LONG.
    "lowLong(X)", Elementwise, |call| lift::map(call.arg(0), |x| half(x, false, Type::Long));
}

fn convert(call: &Call, ty: Type) -> Result<Value> {
    Ok(match call.arg(0) {
        Value::Nothing => Scalar::null(ty).into(),
        Value::Scalar(scalar) => scalar.cast(ty)?.into(),
        Value::Set(set) => Set::from_column(&set.read().to_column()?.cast(ty)?).into(),
        other @ (Value::Function(_) | Value::Code(_) | Value::Object(_)) if ty == Type::String => {
            other.literal().into()
        }
        Value::Tuple(tuple) if tuple.items.iter().all(|item| item.as_scalar().is_some()) => {
            let scalars =
                tuple.items.iter().filter_map(Value::as_scalar).map(|scalar| scalar.cast(ty));
            Column::from_scalars(ty, scalars.collect::<Result<Vec<_>>>()?)?.into()
        }
        other => lift::map(other, |column| column.cast(ty))?,
    })
}

fn cast(call: &mut Call) -> Result<Value> {
    if let Value::Pair(_) = call.arg(1) {
        let (rows, cols) = super::dimensions(call, 1)?;
        let values = call
            .column(0)
            .ok()
            .filter(Column::is_flat)
            .ok_or_else(|| call.wrong(0, "a vector or a matrix"))?;
        return Ok(Matrix::new(values, rows, cols)?.into());
    }
    if let Value::Function(conversion) = call.arg(1).clone() {
        return call.host.call(&conversion, &mut call.args[..1]);
    }
    match call.data_type(1)? {
        ty if ty.element == Type::Any => Ok(Value::tuple(call.arg(0).items())),
        ty if ty.array => Ok(convert(call, ty.element)?.to_column_of(ty)?.into()),
        ty => convert(call, ty.element),
    }
}

fn symbol_codes(column: &Column) -> Result<Column> {
    let Data::Symbol(codes) = column.data() else { bail!("X must be SYMBOL, not {}", column.ty()) };
    let mut seen = indexmap::IndexSet::from([symbols::NULL]);
    Ok(codes.iter().map(|&code| seen.insert_full(code).0 as i32).collect::<Vec<_>>().into())
}

fn pair_up(ty: Type, parts: &[Column]) -> Result<Column> {
    paired_len(&[&parts[0], &parts[1]])?;
    Ok(Column::new(
        ty,
        zip(&parts[0].to_f64s()?, &parts[1].to_f64s()?, |x, y| Wide::from_pair(x, y).get()),
    ))
}

fn half(column: &Column, high: bool, ty: Type) -> Result<Column> {
    let Some(values) = column.values::<i128>().filter(|_| !column.ty().is_decimal()) else {
        bail!("X must be a UUID, IPADDR, INT128, COMPLEX or POINT, not {}", column.ty());
    };
    let bits = values.iter().map(|&value| match (column.ty(), Wide::new(value)) {
        (Type::Complex | Type::Point, wide) => {
            if high { wide.pair().1 } else { wide.pair().0 }.to_bits()
        }
        (_, wide) => (wide.bits() >> if high { 64 } else { 0 }) as u64,
    });
    Ok(match ty {
        Type::Double => bits.map(f64::from_bits).collect::<Vec<_>>().into(),
        _ => bits.map(|bits| bits as i64).collect::<Vec<_>>().into(),
    })
}
