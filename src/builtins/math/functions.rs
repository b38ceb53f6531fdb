//! Element-wise mathematics. A result that is not a finite number is null.

use crate::column::{Column, NULL_F64, Native, Scalar, Type, decimal};
use crate::error::{Result, bail};
use crate::function::{Call, builtins, lift};
use crate::kernels::arithmetic::{self, Arithmetic};
use crate::kernels::elementwise::{finite_or_null, map_real, zip_real};
use crate::value::Value;

builtins! {
    /// The absolute value.
    "abs(X)", Elementwise, |call| match call.arg(0) {
        Value::Scalar(number @ Scalar::Float(ty, value)) if !number.is_null() => Ok(Scalar::Float(*ty, value.abs()).into()),
        _ => lift::numbers(call.args, |x| arithmetic::negate(&x[0], true)),
    };
    /// 1, 0 or -1, by the sign.
    "signum(X)", Elementwise, |call| lift::numbers(call.args, |x| {
        map_real(&x[0], |x| if x == 0.0 { 0.0 } else { x.signum() })?.cast(Type::Int)
    }), aliases = "sign";
    /// Whether the sign bit is set, as it is for negative numbers and for -0.0.
    "signbit(X)", Elementwise, |call| lift::numbers(call.args, |x| {
        map_real(&x[0], |x| x.is_sign_negative().into())?.cast(Type::Bool)
    });
    /// Rounds half away from zero: to a LONG, or to a DOUBLE with `precision` places.
    "round(X, [precision])", Elementwise, round;
    /// The greatest integer that is not above `X`.
    "floor(X)", Elementwise, |call| lift::numbers(call.args, |x| whole(&x[0], false));
    /// The least integer that is not below `X`.
    "ceil(X)", Elementwise, |call| lift::numbers(call.args, |x| whole(&x[0], true));
    /// `X` to the power `Y`, as a DOUBLE.
    "pow(X, Y)", Elementwise, |call| lift::numbers(call.args, |x| arithmetic::power(&x[0], &x[1])), aliases = "power";
    /// `X * X`, as a DOUBLE.
    "square(X)", Elementwise, |call| lift::numbers(call.args, |x| map_real(&x[0], |x| x * x));
    /// The square root.
    "sqrt(X)", Elementwise, |call| real(call, f64::sqrt);
    /// The cube root.
    "cbrt(X)", Elementwise, |call| real(call, f64::cbrt);
    /// `1 \ X`.
    "reciprocal(X)", Elementwise, |call| real(call, f64::recip);
    /// e to the power `X`.
    "exp(X)", Elementwise, |call| real(call, f64::exp);
    /// 2 to the power `X`.
    "exp2(X)", Elementwise, |call| real(call, f64::exp2);
    /// `exp(X) - 1`, accurate near zero.
    "expm1(X)", Elementwise, |call| real(call, f64::exp_m1);
    /// The logarithm to base `Y`, or the natural one.
    "log(X, [Y])", Elementwise, |call| match call.has(1) {
        true => lift::numbers(call.args, |x| zip_real(&x[0], &x[1], |x, base| if base > 0.0 { x.log2() / base.log2() } else { NULL_F64 })),
        false => real(call, f64::ln),
    };
    /// The logarithm to base 2.
    "log2(X)", Elementwise, |call| real(call, f64::log2);
    /// The logarithm to base 10.
    "log10(X)", Elementwise, |call| real(call, f64::log10);
    /// `log(1 + X)`, accurate near zero.
    "log1p(X)", Elementwise, |call| real(call, f64::ln_1p);
    /// The sine of an angle in radians.
    "sin(X)", Elementwise, |call| real(call, f64::sin);
    /// The cosine of an angle in radians.
    "cos(X)", Elementwise, |call| real(call, f64::cos);
    /// The tangent of an angle in radians.
    "tan(X)", Elementwise, |call| real(call, f64::tan);
    /// The inverse sine.
    "asin(X)", Elementwise, |call| real(call, f64::asin);
    /// The inverse cosine.
    "acos(X)", Elementwise, |call| real(call, f64::acos);
    /// The inverse tangent.
    "atan(X)", Elementwise, |call| real(call, f64::atan);
    /// The hyperbolic sine.
    "sinh(X)", Elementwise, |call| real(call, f64::sinh);
    /// The hyperbolic cosine.
    "cosh(X)", Elementwise, |call| real(call, f64::cosh);
    /// The hyperbolic tangent.
    "tanh(X)", Elementwise, |call| real(call, f64::tanh);
    /// The inverse hyperbolic sine.
    "asinh(X)", Elementwise, |call| real(call, f64::asinh);
    /// The inverse hyperbolic cosine.
    "acosh(X)", Elementwise, |call| real(call, f64::acosh);
    /// The inverse hyperbolic tangent.
    "atanh(X)", Elementwise, |call| real(call, f64::atanh);
    /// The chance that a normally distributed value is at most `X`.
    "cdfNormal(mean, stdev, X)", Elementwise, |call| {
        let (mean, deviation) = (call.float(0)?, call.float(1)?);
        if deviation <= 0.0 {
            return Err(call.wrong(1, "positive"));
        }
        lift::numbers(&call.args[2..], |x| map_real(&x[0], |x| libm::erfc((mean - x) / deviation / std::f64::consts::SQRT_2) / 2.0))
    };
    /// Degrees as radians.
    "deg2rad(X)", Elementwise, |call| real(call, f64::to_radians);
    /// Radians as degrees.
    "rad2deg(X)", Elementwise, |call| real(call, f64::to_degrees);
}

fn real(call: &Call, function: fn(f64) -> f64) -> Result<Value> {
    match call.arg(0).as_scalar().and_then(Scalar::as_f64) {
        Some(value) => Ok(finite_or_null(function(value)).into()),
        None => lift::numbers(&call.args[..1], |x| map_real(&x[0], function)),
    }
}

fn whole(column: &Column, upward: bool) -> Result<Column> {
    let ty = column.ty();
    if ty.is_decimal() {
        let one = Column::from(vec![if upward { -1 } else { 1 }]);
        return Arithmetic::Sub
            .columns(column, &Arithmetic::Mod.columns(column, &one)?)?
            .cast(Type::Long);
    }
    if ty.is_integral() {
        return Ok(column.clone());
    }
    // Correcting the nearest integer avoids a library call for each value.
    let bound = |&value: &f64| match i64::from_f64(value) {
        nearest if nearest.is_null() => nearest,
        nearest if upward => nearest + i64::from((nearest as f64) < value),
        nearest => nearest - i64::from(nearest as f64 > value),
    };
    Ok(column.to_f64s()?.iter().map(bound).collect::<Vec<_>>().into())
}

fn round(call: &mut Call) -> Result<Value> {
    let places = call.optional(1, Call::count)?.unwrap_or(0);
    if places > 10 {
        return Err(call.wrong(1, "from 0 to 10"));
    }
    let unit = decimal::pow10(places as u8) as f64;
    lift::numbers(&call.args[..1], |x| match x[0].ty() {
        ty if ty.is_text() => bail!("X must be numbers, not {ty}"),
        ty if places == 0 => x[0].cast(if ty.is_integral() { ty } else { Type::Long }),
        ty if ty.is_decimal() => {
            x[0].cast(Type::Decimal128(ty.scale().min(places as u8)))?.cast(Type::Double)
        }
        _ => map_real(&x[0], |x| match i64::from_f64(x * unit) {
            steps if steps.is_null() => x,
            steps => steps as f64 / unit,
        }),
    })
}
