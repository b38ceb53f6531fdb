//! Element-wise mathematics. A result that is not a finite number is null.

use super::numerics::distributions::{each_under, mean_and_deviation};
use crate::builtins::shared::{element_type, lifted_type};
use crate::column::{Column, ColumnType, NULL_F64, Native, Scalar, Type, decimal, map};
use crate::error::{Result, bail};
use crate::function::{Call, builtins, lift};
use crate::kernels::arithmetic::{Arithmetic, Sign, power};
use crate::kernels::elementwise::{finite_or_null, map_real, real, zip_real};
use crate::value::Value;

builtins! {
    /// The absolute value.
    /// > abs([-3, 0, NULL, 8])
    /// [3,0,,8]
    "abs(X) -> X", Elementwise, |call| lift::numbers(call.args, |x| Sign::Absolute.column(&x[0])),
        scalar = abs_scalar;
    /// 1, 0 or -1, by the sign.
    /// > signum([-2.5, 0, 40])
    /// [-1,0,1]
    "signum(X: numbers) -> INT", Elementwise, |call| each_real_as(call, Type::Int, sign),
        aliases = "sign", scalar = |args| of_real_as(args, Type::Int, sign);
    /// Whether the sign bit is set, as it is for negative numbers and for -0.0.
    /// > signbit([-2.5, 0, 40])
    /// [true,false,false]
    "signbit(X: numbers) -> BOOL", Elementwise, |call| each_real_as(call, Type::Bool, sign_bit),
        scalar = |args| of_real_as(args, Type::Bool, sign_bit);
    /// Rounds half away from zero: to a LONG, or to a DOUBLE with `precision` places.
    /// > round([2.5, -2.5, 2.4])
    /// > round(3.14159, 2)
    /// [3,-3,2]
    /// 3.14
    "round(X: numbers, [precision: integer = 0]) -> numbers", Elementwise, round,
        scalar = round_scalar, result_type = rounded_type;
    /// The greatest integer that is not above `X`.
    /// > floor([2.7, -2.2])
    /// [2,-3]
    "floor(X: numbers) -> numbers", Elementwise, |call| whole(call, Toward::Below),
        scalar = |args| whole_scalar(args, Toward::Below), result_type = whole_type;
    /// The least integer that is not below `X`.
    /// > ceil([2.2, -2.7])
    /// [3,-2]
    "ceil(X: numbers) -> numbers", Elementwise, |call| whole(call, Toward::Above),
        scalar = |args| whole_scalar(args, Toward::Above), result_type = whole_type;
    /// `X` to the power `Y`, as a DOUBLE.
    /// > pow(2 9, 3 0.5)
    /// [8,3]
    "pow(X: numbers, Y: numbers) -> DOUBLE", Elementwise, pow,
        aliases = "power", scalar = |args| of_pair(args, power);
    /// `X * X`, as a DOUBLE.
    /// > square(3 1.5)
    /// [9,2.25]
    "square(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, squared),
        scalar = |args| of_real(args, squared);
    /// The square root.
    /// > sqrt([16, 2.25, -1])
    /// [4,1.5,]
    "sqrt(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::sqrt),
        scalar = |args| of_real(args, f64::sqrt);
    /// The cube root.
    /// > cbrt([27, -8])
    /// [3,-2]
    "cbrt(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::cbrt),
        scalar = |args| of_real(args, f64::cbrt);
    /// `1 \ X`.
    /// > reciprocal(4 0)
    /// [0.25,]
    "reciprocal(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::recip),
        scalar = |args| of_real(args, f64::recip);
    /// e to the power `X`.
    /// > round(exp(0 1), 4)
    /// [1,2.7183]
    "exp(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::exp),
        scalar = |args| of_real(args, f64::exp);
    /// 2 to the power `X`.
    /// > exp2([10, -1])
    /// [1024,0.5]
    "exp2(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::exp2),
        scalar = |args| of_real(args, f64::exp2);
    /// `exp(X) - 1`, accurate near zero.
    /// > expm1(1e-20)
    /// 1E-20
    "expm1(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::exp_m1),
        scalar = |args| of_real(args, f64::exp_m1);
    /// The logarithm to base `Y`, or the natural one.
    /// > log(1 0)
    /// > log(81, 3)
    /// [0,]
    /// 4
    "log(X: numbers, [Y: numbers]) -> DOUBLE", Elementwise, log, scalar = log_scalar;
    /// The logarithm to base 2.
    /// > log2(8 0.5)
    /// [3,-1]
    "log2(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::log2),
        scalar = |args| of_real(args, f64::log2);
    /// The logarithm to base 10.
    /// > log10(1000 0)
    /// [3,]
    "log10(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::log10),
        scalar = |args| of_real(args, f64::log10);
    /// `log(1 + X)`, accurate near zero.
    /// > log1p(1e-20)
    /// 1E-20
    "log1p(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::ln_1p),
        scalar = |args| of_real(args, f64::ln_1p);
    /// The sine of an angle in radians.
    /// > sin(pi / 6)
    /// 0.5
    "sin(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::sin),
        scalar = |args| of_real(args, f64::sin);
    /// The cosine of an angle in radians.
    /// > cos([0, pi])
    /// [1,-1]
    "cos(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::cos),
        scalar = |args| of_real(args, f64::cos);
    /// The tangent of an angle in radians.
    /// > tan(pi / 4)
    /// 1
    "tan(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::tan),
        scalar = |args| of_real(args, f64::tan);
    /// The inverse sine.
    /// > asin(1 2) / pi
    /// [0.5,]
    "asin(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::asin),
        scalar = |args| of_real(args, f64::asin);
    /// The inverse cosine.
    /// > acos([1, -1]) / pi
    /// [0,1]
    "acos(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::acos),
        scalar = |args| of_real(args, f64::acos);
    /// The inverse tangent.
    /// > atan(1) / pi
    /// 0.25
    "atan(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::atan),
        scalar = |args| of_real(args, f64::atan);
    /// The hyperbolic sine.
    /// > sinh(log(2))
    /// 0.75
    "sinh(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::sinh),
        scalar = |args| of_real(args, f64::sinh);
    /// The hyperbolic cosine.
    /// > cosh(log(2))
    /// 1.25
    "cosh(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::cosh),
        scalar = |args| of_real(args, f64::cosh);
    /// The hyperbolic tangent.
    /// > tanh(log(2))
    /// 0.6
    "tanh(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::tanh),
        scalar = |args| of_real(args, f64::tanh);
    /// The inverse hyperbolic sine.
    /// > exp(asinh(0.75))
    /// 2
    "asinh(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::asinh),
        scalar = |args| of_real(args, f64::asinh);
    /// The inverse hyperbolic cosine.
    /// > exp(acosh(1.25))
    /// 2
    "acosh(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::acosh),
        scalar = |args| of_real(args, f64::acosh);
    /// The inverse hyperbolic tangent.
    /// > exp(atanh(0.6))
    /// 2
    "atanh(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::atanh),
        scalar = |args| of_real(args, f64::atanh);
    /// The chance that a normally distributed value is at most `X`.
    /// > round(cdfNormal(100, 15, 100 115), 4)
    /// [0.5,0.8413]
    "cdfNormal(mean: number, stdev: number, X: numbers) -> DOUBLE", Elementwise, cdf_normal,
        scalar = cdf_normal_scalar;
    /// Degrees as radians.
    /// > deg2rad(90 360) / pi
    /// [0.5,2]
    "deg2rad(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::to_radians),
        scalar = |args| of_real(args, f64::to_radians);
    /// Radians as degrees.
    /// > rad2deg(pi / 4)
    /// 45
    "rad2deg(X: numbers) -> DOUBLE", Elementwise, |call| each_real(call, f64::to_degrees),
        scalar = |args| of_real(args, f64::to_degrees);
}

fn each_real(call: &Call, function: impl Fn(f64) -> f64 + Copy) -> Result<Value> {
    lift::numbers(&call.args[..1], |x| map_real(&x[0], function))
}

#[inline(always)]
fn on_real(x: &Value, function: impl Fn(f64) -> f64) -> Option<f64> {
    let x = real(x.as_scalar()?)?;
    Some(if x.is_null() { x } else { finite_or_null(function(x)) })
}

#[inline(always)]
fn of_real(args: &[&Value], function: impl Fn(f64) -> f64) -> Option<Value> {
    let [x] = args else { return None };
    on_real(x, function).map(Value::from)
}

/// As [`each_real`], for a function whose values are those of an integer-backed type.
fn each_real_as<T: Native>(
    call: &Call,
    ty: Type,
    function: impl Fn(f64) -> T + Copy,
) -> Result<Value> {
    let apply = move |x: f64| if x.is_null() { T::NULL } else { function(x) };
    lift::numbers(call.args, |x| Ok(Column::new(ty, map(&x[0].to_f64s()?, apply))))
}

#[inline(always)]
fn of_real_as<T: Native>(args: &[&Value], ty: Type, function: fn(f64) -> T) -> Option<Value> {
    let [Value::Scalar(x)] = args else { return None };
    let x = real(x)?;
    Some(if x.is_null() { T::NULL } else { function(x) }.to_scalar(ty).into())
}

fn each_pair(call: &Call, function: impl Fn(f64, f64) -> f64 + Copy) -> Result<Value> {
    lift::numbers(call.args, |x| zip_real(&x[0], &x[1], function))
}

#[inline(always)]
fn of_pair(args: &[&Value], function: impl Fn(f64, f64) -> f64) -> Option<Value> {
    let [x, Value::Scalar(y)] = args else { return None };
    let y = y.as_f64()?;
    on_real(x, |x| function(x, y)).map(Value::from)
}

fn abs_scalar(args: &[&Value]) -> Option<Value> {
    let [Value::Scalar(x)] = args else { return None };
    Sign::Absolute.scalar(x).map(Value::from)
}

fn sign(x: f64) -> i32 {
    if x.is_nan() { i32::NULL } else { i32::from(x > 0.0) - i32::from(x < 0.0) }
}

fn sign_bit(x: f64) -> i8 {
    x.is_sign_negative().into()
}

fn squared(x: f64) -> f64 {
    x * x
}

fn pow(call: &mut Call) -> Result<Value> {
    // A loop that may call the library cannot use vector registers.
    if call.arg("Y").as_scalar().and_then(Scalar::as_f64) == Some(2.0) {
        return each_real(call, squared);
    }
    each_pair(call, power)
}

fn log_to_base(x: f64, base: f64) -> f64 {
    if base > 0.0 { x.log2() / base.log2() } else { NULL_F64 }
}

fn log(call: &mut Call) -> Result<Value> {
    if call.has("Y") { each_pair(call, log_to_base) } else { each_real(call, f64::ln) }
}

fn log_scalar(args: &[&Value]) -> Option<Value> {
    if args.len() == 1 { of_real(args, f64::ln) } else { of_pair(args, log_to_base) }
}

fn normal_share(mean: f64, deviation: f64, x: f64) -> f64 {
    libm::erfc((mean - x) / deviation / std::f64::consts::SQRT_2) / 2.0
}

fn cdf_normal(call: &mut Call) -> Result<Value> {
    each_under(call, mean_and_deviation, |&(mean, deviation), x| normal_share(mean, deviation, x))
}

fn cdf_normal_scalar(args: &[&Value]) -> Option<Value> {
    let [Value::Scalar(mean), Value::Scalar(deviation), x] = args else { return None };
    let (mean, deviation) = (mean.as_f64()?, deviation.as_f64().filter(|&own| own > 0.0)?);
    on_real(x, |x| normal_share(mean, deviation, x)).map(Value::from)
}

/// Where a number between two integers goes.
#[derive(Clone, Copy, PartialEq)]
enum Toward {
    Below,
    Above,
}

impl Toward {
    /// Correcting the nearest integer avoids a library call for each value.
    #[inline]
    fn integer(self, value: f64) -> i64 {
        let nearest = i64::from_f64(value);
        match self {
            _ if nearest.is_null() => nearest,
            Toward::Above => nearest + i64::from((nearest as f64) < value),
            Toward::Below => nearest - i64::from(nearest as f64 > value),
        }
    }
}

fn whole(call: &Call, toward: Toward) -> Result<Value> {
    lift::numbers(call.args, |x| match x[0].ty() {
        ty if ty.is_integral() => Ok(x[0].clone()),
        ty if ty.is_decimal() => {
            let one = Column::from(vec![if toward == Toward::Above { -1 } else { 1 }]);
            let fractions = Arithmetic::Mod.columns(&x[0], &one)?;
            Arithmetic::Sub.columns(&x[0], &fractions)?.cast(Type::Long)
        }
        _ => Ok(map(&x[0].to_f64s()?, |x| toward.integer(x)).into()),
    })
}

#[inline(always)]
fn whole_scalar(args: &[&Value], toward: Toward) -> Option<Value> {
    match args {
        [Value::Scalar(Scalar::Float(_, x))] => Some(toward.integer(*x).into()),
        [Value::Scalar(x)] if x.ty().is_integral() => Some(x.clone().into()),
        _ => None,
    }
}

fn whole_type(call: &Call) -> Result<ColumnType> {
    let ty = element_type(call, 0)?;
    lifted_type(call.args, if ty.is_integral() { ty } else { Type::Long })
}

const MOST_PLACES: u8 = 10;

fn places(call: &Call) -> Result<u8> {
    match u8::try_from(call.count("precision")?) {
        Ok(places @ ..=MOST_PLACES) => Ok(places),
        _ => Err(call.wrong("precision", &format!("from 0 to {MOST_PLACES}"))),
    }
}

/// A number too large to count in such steps has no fraction to round.
#[inline]
fn to_steps(x: f64, steps_in_one: f64) -> f64 {
    let steps = i64::from_f64(x * steps_in_one);
    if steps.is_null() { x } else { steps as f64 / steps_in_one }
}

fn round(call: &mut Call) -> Result<Value> {
    let places = places(call)?;
    let steps_in_one = decimal::pow10(places) as f64;
    lift::numbers(&call.args[..1], |x| match x[0].ty() {
        ty if ty.is_text() => bail!("X must be numbers, not {ty}"),
        ty if places == 0 => x[0].cast(if ty.is_integral() { ty } else { Type::Long }),
        ty if ty.is_decimal() => {
            x[0].cast(Type::Decimal128(ty.scale().min(places)))?.cast(Type::Double)
        }
        _ => map_real(&x[0], |x| to_steps(x, steps_in_one)),
    })
}

fn round_scalar(args: &[&Value]) -> Option<Value> {
    let (x, places) = match args {
        [x] => (x, 0),
        [x, Value::Scalar(Scalar::Int(Type::Int, places))] => (x, u8::try_from(*places).ok()?),
        _ => return None,
    };
    match (x.as_scalar()?, places) {
        (Scalar::Float(_, x), 0) => Some(x.to_i64().into()),
        (Scalar::Float(..), 1..=MOST_PLACES) => {
            on_real(x, |x| to_steps(x, 10_u64.pow(places.into()) as f64)).map(Value::from)
        }
        (x, 0) if x.ty().is_integral() => Some(x.clone().into()),
        _ => None,
    }
}

fn rounded_type(call: &Call) -> Result<ColumnType> {
    if places(call)? == 0 { whole_type(call) } else { lifted_type(call.args, Type::Double) }
}
