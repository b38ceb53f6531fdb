//! The operators, under their function names.

use crate::column::{Column, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::kernels::arithmetic::{self, Arithmetic};
use crate::kernels::compare::{self, Comparison, Logic};
use crate::kernels::elementwise::merged_type;
use crate::value::{Set, Value};

builtins! {
    /// `X + Y`: adds numbers, joins text, or moves a time by a count or a duration.
    "add(X, Y)", Elementwise, |call| compute(call, Arithmetic::Add), intrinsic = Intrinsic::Add;
    /// `X - Y`: the difference of numbers, times or sets.
    "sub(X, Y)", Elementwise, |call| compute(call, Arithmetic::Sub), intrinsic = Intrinsic::Sub;
    /// `X * Y`: multiplies element by element.
    "mul(X, Y)", Elementwise, |call| compute(call, Arithmetic::Mul), intrinsic = Intrinsic::Mul;
    /// `X / Y`: divides, rounding down if both are integers. Division by zero gives null.
    "div(X, Y)", Elementwise, |call| compute(call, Arithmetic::Div), intrinsic = Intrinsic::Div;
    /// `X \ Y`: divides as DOUBLE, whatever the types.
    "ratio(X, Y)", Elementwise, |call| compute(call, Arithmetic::Ratio),
        intrinsic = Intrinsic::Ratio;
    /// `X % Y`: the remainder, which has the sign of `Y`.
    "mod(X, Y)", Elementwise, |call| compute(call, Arithmetic::Mod), intrinsic = Intrinsic::Mod;
    /// `-X`.
    "neg(X)", Elementwise, |call| match call.arg(0) {
        Value::Scalar(number @ Scalar::Int(Type::Int | Type::Long, _)) => Ok(Arithmetic::Sub.scalars(&0.into(), number)?.into()),
        _ => lift::numbers(call.args, |x| arithmetic::negate(&x[0], false)),
    }, intrinsic = Intrinsic::Neg;
    /// `X & Y`: the bits, or the members of sets, that both have.
    "bitAnd(X, Y)", Elementwise, |call| compute(call, Arithmetic::BitAnd), aliases = "intersection";
    /// `X | Y`: the bits, or the members of sets, that either has.
    "bitOr(X, Y)", Elementwise, |call| compute(call, Arithmetic::BitOr), aliases = "union";
    /// `X ^ Y`: the bits, or the members of sets, that only one has.
    "bitXor(X, Y)", Elementwise, |call| compute(call, Arithmetic::BitXor), aliases = "symmetricDifference";
    /// Flips every bit.
    "bitNot(X)", Elementwise, |call| lift::numbers(call.args, |x| {
        Arithmetic::BitXor.columns(&x[0], &Column::from_i64s(Type::Char, vec![-1]))
    });
    /// `X << a`: shifts bits left.
    "lshift(X, a)", Elementwise, |call| compute(call, Arithmetic::ShiftLeft);
    /// `X >> a`: shifts bits right, keeping the sign.
    "rshift(X, a)", Elementwise, |call| compute(call, Arithmetic::ShiftRight);
    /// `X == Y`. Two nulls are equal.
    "eq(X, Y)", Elementwise, |call| compare(call, Comparison::Eq), intrinsic = Intrinsic::Eq;
    /// `X != Y`.
    "ne(X, Y)", Elementwise, |call| compare(call, Comparison::Ne), intrinsic = Intrinsic::Ne;
    /// `X < Y`. Null is the lowest value; a set is less than those that hold it and more.
    "lt(X, Y)", Elementwise, |call| compare(call, Comparison::Lt), intrinsic = Intrinsic::Lt;
    /// `X <= Y`.
    "le(X, Y)", Elementwise, |call| compare(call, Comparison::Le), intrinsic = Intrinsic::Le;
    /// `X > Y`.
    "gt(X, Y)", Elementwise, |call| compare(call, Comparison::Gt), intrinsic = Intrinsic::Gt;
    /// `X >= Y`.
    "ge(X, Y)", Elementwise, |call| compare(call, Comparison::Ge), intrinsic = Intrinsic::Ge;
    /// Whether each element lies within the pair `Y`, ends included.
    "between(X, Y)", Elementwise, between, intrinsic = Intrinsic::Between;
    /// The opposite of `between`.
    "notBetween(X, Y)", Elementwise, |call| lift::map(&between(call)?, compare::not);
    /// `X && Y`. Null if either is null.
    "and(X, Y)", Elementwise, |call| logic(call, Logic::And), intrinsic = Intrinsic::And;
    /// `X || Y`. Null only if both are null.
    "or(X, Y)", Elementwise, |call| logic(call, Logic::Or), intrinsic = Intrinsic::Or;
    /// Whether exactly one is true.
    "xor(X, Y)", Elementwise, |call| logic(call, Logic::Xor);
    /// `!X`. Null stays null.
    "not(X)", Elementwise, |call| match truth(call.arg(0)) {
        Some(truth) => Ok((!truth).into()),
        None => lift::numbers(call.args, |x| compare::not(&x[0])),
    }, intrinsic = Intrinsic::Not;
    /// Multiplies decimals and rounds the product to `scale` places, if that lies between the lesser scale and their sum.
    "decimalMultiply(X, Y, scale)", Elementwise, decimal_multiply;
}

fn compute(call: &mut Call, op: Arithmetic) -> Result<Value> {
    match &*call.args {
        [Value::Scalar(a), Value::Scalar(b)] => Ok(op.scalars(a, b)?.into()),
        [Value::Set(_), _] | [_, Value::Set(_)] => combine_sets(call, op),
        args => lift::numbers(args, |operands| op.columns(&operands[0], &operands[1])),
    }
}

/// Both arguments as sets of one type.
fn sets(call: &Call) -> Result<(Set, Set)> {
    let members = |index| {
        if let Value::Set(set) = call.arg(index) {
            set.read().to_column()
        } else {
            Err(call.wrong(index, "a set"))
        }
    };
    let (a, b) = (members(0)?, members(1)?);
    let ty = merged_type(&a, &b)?;
    Ok((Set::from_column(&a.cast(ty)?), Set::from_column(&b.cast(ty)?)))
}

fn combine_sets(call: &Call, op: Arithmetic) -> Result<Value> {
    let (a, b) = sets(call)?;
    let items = match op {
        Arithmetic::Sub => &a.items - &b.items,
        Arithmetic::BitAnd => &a.items & &b.items,
        Arithmetic::BitOr => &a.items | &b.items,
        Arithmetic::BitXor => &a.items ^ &b.items,
        _ => bail!("sets can only be combined with -, &, | and ^"),
    };
    Ok(Set::new(a.ty, items).into())
}

fn compare(call: &mut Call, op: Comparison) -> Result<Value> {
    match &*call.args {
        [Value::Scalar(a), Value::Scalar(b)] => Ok(op.scalars(a, b)?.into()),
        [Value::Set(_), _] | [_, Value::Set(_)] => {
            let (a, b) = sets(call)?;
            Ok(match (a.items.is_subset(&b.items), b.items.is_subset(&a.items)) {
                (false, false) => op == Comparison::Ne,
                (within, around) => op.holds(&around, &within),
            }
            .into())
        }
        [Value::Function(a), Value::Function(b)] => Ok(op.holds(a.name(), b.name()).into()),
        args => lift::zip(args, |operands| op.columns(&operands[0], &operands[1])),
    }
}

fn between(call: &mut Call) -> Result<Value> {
    let range = call
        .column(1)
        .ok()
        .filter(|range| range.len() == 2)
        .ok_or_else(|| call.wrong(1, "a pair"))?;
    lift::map(call.arg(0), |values| {
        compare::between(values, &range.slice(0..1), &range.slice(1..2))
    })
}

fn truth(value: &Value) -> Option<bool> {
    value.as_scalar().and_then(Scalar::as_i64).map(|value| value != 0)
}

fn logic(call: &mut Call, op: Logic) -> Result<Value> {
    match (truth(call.arg(0)), truth(call.arg(1)), op) {
        (Some(a), Some(b), Logic::And) => Ok((a && b).into()),
        (Some(a), Some(b), Logic::Or) => Ok((a || b).into()),
        _ => lift::numbers(call.args, |operands| op.columns(&operands[0], &operands[1])),
    }
}

fn decimal_multiply(call: &mut Call) -> Result<Value> {
    let scale = call.count(2)? as i64;
    lift::numbers(&call.args[..2], |operands| {
        let (a, b) = (operands[0].ty(), operands[1].ty());
        let (left, right) = (i64::from(a.scale()), i64::from(b.scale()));
        if a.is_decimal() && b.is_decimal() && (left.min(right)..=left + right).contains(&scale) {
            arithmetic::decimals(Arithmetic::Mul, &operands[0], &operands[1], Some(scale))
        } else if a.is_decimal() || b.is_decimal() {
            Arithmetic::Mul.columns(&operands[0], &operands[1])
        } else {
            bail!("X or Y must be a decimal, not {a} and {b}")
        }
    })
}
