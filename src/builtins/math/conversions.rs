//! Conversions between types. Called with no argument, each gives the null of its type.

use crate::builtins::shared::{dimensions, flat_column, lifted_type};
use crate::column::{Column, ColumnType, Data, Native, Scalar, Type, Wide, symbols};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, Property, builtins, lift};
use crate::kernels::elementwise::{paired_len, zip};
use crate::value::{Matrix, Set, Value};

builtins! {
    /// `X $ Y`: converts to the type `Y` or with the function `Y`, or reshapes into a matrix if `Y`
    /// is a pair of rows and columns.
    /// > cast(1.2 3.8, INT)
    /// > 1..4 $ 2:2
    /// [1,4]
    /// #0 #1
    /// -- --
    /// 1  3
    /// 2  4
    "cast(X, Y) -> any", Elementwise, cast, intrinsic = Intrinsic::Cast, scalar = cast_scalar,
        result_type = cast_type;
    /// Converts to BOOL: any number but zero is true.
    /// > bool([0, 0.2, NULL])
    /// [false,true,]
    "bool([X]) -> BOOL", Elementwise, |call| convert(call, Type::Bool),
        scalar = |args| convert_scalar(args, Type::Bool);
    /// Converts to CHAR.
    /// > char(72 105)
    /// ['H','i']
    "char([X]) -> CHAR", Elementwise, |call| convert(call, Type::Char),
        scalar = |args| convert_scalar(args, Type::Char);
    /// Converts to SHORT, rounding fractions.
    /// > short(7.5)
    /// 8
    "short([X]) -> SHORT", Elementwise, |call| convert(call, Type::Short),
        scalar = |args| convert_scalar(args, Type::Short);
    /// Converts to INT, rounding fractions. Text is read up to its first character that is not a
    /// digit.
    /// > int([2.5, -2.4])
    /// > int("42 lots")
    /// [3,-2]
    /// 42
    "int([X]) -> INT", Elementwise, |call| convert(call, Type::Int),
        scalar = |args| convert_scalar(args, Type::Int);
    /// Converts to LONG, rounding fractions.
    /// > long(2147483647) + 1
    /// 2147483648
    "long([X]) -> LONG", Elementwise, |call| convert(call, Type::Long),
        intrinsic = Intrinsic::ToLong,
        scalar = |args| convert_scalar(args, Type::Long);
    /// Converts to FLOAT.
    /// > float("0.25")
    /// 0.25
    "float([X]) -> FLOAT", Elementwise, |call| convert(call, Type::Float),
        scalar = |args| convert_scalar(args, Type::Float);
    /// Converts to DOUBLE.
    /// > double(7) / 2
    /// 3.5
    "double([X]) -> DOUBLE", Elementwise, |call| convert(call, Type::Double),
        scalar = |args| convert_scalar(args, Type::Double);
    /// Converts to DECIMAL32 with `scale` places, from 0 to 9.
    /// > decimal32(2.5, 3)
    /// 2.500
    "decimal32(X, scale: integer) -> numbers",
        Elementwise, |call| to_decimal(call, Type::Decimal32(0)),
        result_type = |call| decimal_type(call, Type::Decimal32(0));
    /// Converts to DECIMAL64 with `scale` places, from 0 to 18.
    /// > decimal64("19.99", 4)
    /// 19.9900
    "decimal64(X, scale: integer) -> numbers",
        Elementwise, |call| to_decimal(call, Type::Decimal64(0)),
        result_type = |call| decimal_type(call, Type::Decimal64(0));
    /// Converts to DECIMAL128 with `scale` places, from 0 to 38.
    /// > decimal128(1, 20) / 4
    /// 0.25000000000000000000
    "decimal128(X, scale: integer) -> numbers",
        Elementwise, |call| to_decimal(call, Type::Decimal128(0)),
        result_type = |call| decimal_type(call, Type::Decimal128(0));
    /// Converts to STRING.
    /// > string(2024.05.17 2024.05.18)
    /// ["2024.05.17","2024.05.18"]
    "string([X]) -> STRING", Elementwise, |call| convert(call, Type::String),
        scalar = |args| convert_scalar(args, Type::String);
    /// Converts a vector to SYMBOL, which stores each distinct text once.
    /// > typestr(symbol(["buy", "sell", "buy"]))
    /// FAST SYMBOL VECTOR
    "symbol(X) -> SYMBOL", Elementwise, |call| convert(call, Type::Symbol),
        scalar = |args| convert_scalar(args, Type::Symbol);
    /// Numbers the distinct symbols from 1, in the order that they first occur. Null is 0.
    /// > symbolCode(symbol(["sell", "buy", "", "sell"]))
    /// [1,2,0,1]
    "symbolCode(X: text) -> INT", General, |call| lift::map(call.arg(0), symbol_codes);
    /// Converts text to BLOB.
    /// > typestr(blob("raw"))
    /// BLOB
    "blob([X]) -> BLOB", Elementwise, |call| convert(call, Type::Blob),
        scalar = |args| convert_scalar(args, Type::Blob);
    /// Reads text as a UUID.
    /// > uuid("0A1B2C3D-0000-4000-8000-00000000BEEF")
    /// 0a1b2c3d-0000-4000-8000-00000000beef
    "uuid([X]) -> UUID", Elementwise, |call| convert(call, Type::Uuid),
        scalar = |args| convert_scalar(args, Type::Uuid);
    /// Reads text as an IPv4 or IPv6 address.
    /// > lowLong(ipaddr("0.0.1.2"))
    /// 258
    "ipaddr([X]) -> IPADDR", Elementwise, |call| convert(call, Type::IpAddr),
        scalar = |args| convert_scalar(args, Type::IpAddr);
    /// Reads 32 hexadecimal digits as an INT128.
    /// > lowLong(int128("000000000000000000000000000000ff"))
    /// 255
    "int128([X]) -> INT128", Elementwise, |call| convert(call, Type::Int128),
        scalar = |args| convert_scalar(args, Type::Int128);
    /// Converts to DATE. A number counts days from 1970.
    /// > date(2024.05.17T09:30:15)
    /// > date(31)
    /// 2024.05.17
    /// 1970.02.01
    "date([X]) -> DATE", Elementwise, |call| convert(call, Type::Date),
        properties = &[Property::Monotonic], intrinsic = Intrinsic::ToDate,
        scalar = |args| convert_scalar(args, Type::Date);
    /// Converts to MONTH.
    /// > month(2024.05.17)
    /// 2024.05M
    "month([X]) -> MONTH", Elementwise, |call| convert(call, Type::Month),
        properties = &[Property::Monotonic], scalar = |args| convert_scalar(args, Type::Month);
    /// Converts to TIME, a time of day in milliseconds.
    /// > time(2024.05.17T09:30:15)
    /// 09:30:15.000
    "time([X]) -> TIME", Elementwise, |call| convert(call, Type::Time),
        scalar = |args| convert_scalar(args, Type::Time);
    /// Converts to MINUTE, a time of day.
    /// > minute(09:30:59)
    /// 09:30m
    "minute([X]) -> MINUTE", Elementwise, |call| convert(call, Type::Minute),
        scalar = |args| convert_scalar(args, Type::Minute);
    /// Converts to SECOND, a time of day.
    /// > second(09:30:15.999)
    /// 09:30:15
    "second([X]) -> SECOND", Elementwise, |call| convert(call, Type::Second),
        scalar = |args| convert_scalar(args, Type::Second);
    /// Converts to DATETIME. A number counts seconds from 1970.
    /// > datetime(90)
    /// 1970.01.01T00:01:30
    "datetime([X]) -> DATETIME", Elementwise, |call| convert(call, Type::DateTime),
        properties = &[Property::Monotonic], scalar = |args| convert_scalar(args, Type::DateTime);
    /// Converts to DATEHOUR.
    /// > datehour(2024.05.17T09:30:15)
    /// 2024.05.17T09
    "datehour([X]) -> DATEHOUR", Elementwise, |call| convert(call, Type::DateHour),
        properties = &[Property::Monotonic], scalar = |args| convert_scalar(args, Type::DateHour);
    /// Converts to TIMESTAMP. A number counts milliseconds from 1970.
    /// > timestamp(1500)
    /// 1970.01.01T00:00:01.500
    "timestamp([X]) -> TIMESTAMP", Elementwise, |call| convert(call, Type::Timestamp),
        properties = &[Property::Monotonic], scalar = |args| convert_scalar(args, Type::Timestamp);
    /// Converts to NANOTIME, a time of day in nanoseconds.
    /// > nanotime(09:30:15.250)
    /// 09:30:15.250000000
    "nanotime([X]) -> NANOTIME", Elementwise, |call| convert(call, Type::NanoTime),
        scalar = |args| convert_scalar(args, Type::NanoTime);
    /// Converts to NANOTIMESTAMP. A number counts nanoseconds from 1970.
    /// > nanotimestamp(1500)
    /// 1970.01.01T00:00:00.000001500
    "nanotimestamp([X]) -> NANOTIMESTAMP", Elementwise, |call| convert(call, Type::NanoTimestamp),
        scalar = |args| convert_scalar(args, Type::NanoTimestamp);
    /// Reads text such as `"5m"` as a DURATION.
    /// > 09:30m + duration("45m")
    /// 10:15m
    "duration(X) -> DURATION", Elementwise, |call| convert(call, Type::Duration),
        scalar = |args| convert_scalar(args, Type::Duration);
    /// The complex number with real part `X` and imaginary part `Y`.
    /// > complex(3, -4)
    /// 3.0-4.0i
    "complex(X: numbers, Y: numbers) -> COMPLEX", Elementwise, |call| pair_up(call, Type::Complex);
    /// The point with coordinates `X` and `Y`.
    /// > point(1.5, 8)
    /// (1.5, 8.0)
    "point(X: numbers, Y: numbers) -> POINT", Elementwise, |call| pair_up(call, Type::Point);
    /// The upper eight bytes of a 16-byte value as a DOUBLE: an imaginary part, or a point's `Y`.
    /// > highDouble(point(1.5, 8))
    /// 8
    "highDouble(X) -> DOUBLE", Elementwise, |call| half(call, Half::High, Type::Double);
    /// The lower eight bytes of a 16-byte value as a DOUBLE: a real part, or a point's `X`.
    /// > lowDouble(point(1.5, 8))
    /// 1.5
    "lowDouble(X) -> DOUBLE", Elementwise, |call| half(call, Half::Low, Type::Double);
    /// The upper eight bytes of a 16-byte value as a LONG.
    /// > highLong(int128("00000000000000070000000000000010"))
    /// 7
    "highLong(X) -> LONG", Elementwise, |call| half(call, Half::High, Type::Long);
    /// The lower eight bytes of a 16-byte value as a LONG.
    /// > lowLong(int128("00000000000000070000000000000010"))
    /// 16
    "lowLong(X) -> LONG", Elementwise, |call| half(call, Half::Low, Type::Long);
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

#[inline(always)]
fn convert_scalar(args: &[&Value], ty: Type) -> Option<Value> {
    let [Value::Scalar(x)] = args else { return None };
    Some(match (x, ty) {
        (Scalar::Int(Type::Int | Type::Long, x), Type::Int | Type::Long) => {
            Scalar::wrapping(ty, *x).into()
        }
        (Scalar::Int(Type::Int | Type::Long, x), Type::Double) => x.to_f64().into(),
        (Scalar::Float(_, x), Type::Int) => i32::from_f64(*x).into(),
        (Scalar::Float(_, x), Type::Long) => i64::from_f64(*x).into(),
        _ => x.cast(ty).ok()?.into(),
    })
}

fn to_decimal(call: &Call, unscaled: Type) -> Result<Value> {
    convert(call, unscaled.with_scale(call.int("scale")?)?)
}

fn decimal_type(call: &Call, unscaled: Type) -> Result<ColumnType> {
    lifted_type(call.args, unscaled.with_scale(call.int("scale")?)?)
}

fn cast_scalar(args: &[&Value]) -> Option<Value> {
    let [x, to @ Value::Scalar(_)] = args else { return None };
    let ty = to.to_data_type().ok().filter(|ty| !ty.array && ty.element != Type::Any)?;
    convert_scalar(&[x], ty.element)
}

fn cast_type(call: &Call) -> Result<ColumnType> {
    // A script's own function may bear the name of a type and give anything.
    if matches!(call.arg("Y"), Value::Function(function) if function.as_builtin().is_none()) {
        bail!("Y may give any type");
    }
    match call.data_type("Y")? {
        ty if ty.array || ty.element == Type::Any => Ok(ty),
        ty => lifted_type(&call.args[..1], ty.element),
    }
}

fn cast(call: &mut Call) -> Result<Value> {
    if let Value::Pair(_) = call.arg(1) {
        let (rows, cols) = dimensions(call, 1)?;
        let values = flat_column(call, 0)?;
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

fn pair_up(call: &Call, ty: Type) -> Result<Value> {
    lift::zip(call.args, |parts| {
        paired_len(&[&parts[0], &parts[1]])?;
        let (xs, ys) = (parts[0].to_f64s()?, parts[1].to_f64s()?);
        Ok(Column::new(ty, zip(&xs, &ys, |x, y| Wide::from_pair(x, y).get())))
    })
}

/// Eight bytes of a 16-byte value.
#[derive(Clone, Copy)]
enum Half {
    Low,
    High,
}

impl Half {
    fn bits(self, ty: Type, value: Wide) -> u64 {
        match (self, ty) {
            (Half::Low, Type::Complex | Type::Point) => value.pair().0.to_bits(),
            (Half::High, Type::Complex | Type::Point) => value.pair().1.to_bits(),
            (Half::Low, _) => value.bits() as u64,
            (Half::High, _) => (value.bits() >> 64) as u64,
        }
    }
}

fn half(call: &Call, half: Half, ty: Type) -> Result<Value> {
    lift::map(call.arg(0), |column| {
        let Some(values) = column.values::<i128>().filter(|_| !column.ty().is_decimal()) else {
            bail!("X must be a UUID, IPADDR, INT128, COMPLEX or POINT, not {}", column.ty());
        };
        let bits = values.iter().map(|&value| half.bits(column.ty(), Wide::new(value)));
        Ok(match ty {
            Type::Double => bits.map(f64::from_bits).collect::<Vec<_>>().into(),
            _ => bits.map(u64::cast_signed).collect::<Vec<_>>().into(),
        })
    })
}
