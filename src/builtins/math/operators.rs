//! The operators, under their function names.

use crate::builtins::shared::{element_type, lifted_type};
use crate::builtins::temporal::{add_trading_durations, has_trading_days};
use crate::column::{Column, ColumnType, Native, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, Property, builtins, lift};
use crate::kernels::arithmetic::Arithmetic::{self, *};
use crate::kernels::arithmetic::Sign;
use crate::kernels::compare::Comparison::{self, *};
use crate::kernels::compare::{self, Logic, truth};
use crate::kernels::decimals::{decimals, fixed_decimal_type};
use crate::kernels::elementwise::merged_type;
use crate::value::{Set, Value};

builtins! {
    /// `X + Y`: adds numbers, joins text, or moves a time by a count or a duration.
    /// > add(1 2 NULL, 10)
    /// > 2024.02.28 + 2d
    /// [11,12,]
    /// 2024.03.01
    "add(X, Y) -> any", Elementwise, |call| compute(call, Add), intrinsic = Intrinsic::Add,
        scalar = |args| compute_scalars(args, Add), result_type = |call| computed_type(call, Add);
    /// `X - Y`: the difference of numbers, times or sets.
    /// > sub(2024.03.01, 2024.02.01)
    /// 29
    "sub(X: numbers, Y) -> numbers", Elementwise, |call| compute(call, Sub),
        intrinsic = Intrinsic::Sub, scalar = |args| compute_scalars(args, Sub),
        result_type = |call| computed_type(call, Sub);
    /// `X * Y`: multiplies element by element.
    /// > mul(2 3 4, 1.5)
    /// [3,4.5,6]
    "mul(X: numbers, Y: numbers) -> numbers", Elementwise, |call| compute(call, Mul),
        intrinsic = Intrinsic::Mul, scalar = |args| compute_scalars(args, Mul),
        result_type = |call| computed_type(call, Mul);
    /// `X / Y`: divides, rounding down if both are integers. Division by zero gives null.
    /// > div([7, -7, 7], [2, 2, 0])
    /// [3,-4,]
    "div(X: numbers, Y: numbers) -> numbers", Elementwise, |call| compute(call, Div),
        intrinsic = Intrinsic::Div, scalar = |args| compute_scalars(args, Div),
        result_type = |call| computed_type(call, Div);
    /// `X \ Y`: divides as DOUBLE, whatever the types.
    /// > ratio(7, 2)
    /// 3.5
    "ratio(X: numbers, Y: numbers) -> DOUBLE", Elementwise, |call| compute(call, Ratio),
        intrinsic = Intrinsic::Ratio, scalar = |args| compute_scalars(args, Ratio);
    /// `X % Y`: the remainder, which has the sign of `Y`.
    /// > mod([7, -7], 3)
    /// [1,2]
    "mod(X: numbers, Y: numbers) -> numbers", Elementwise, |call| compute(call, Mod),
        intrinsic = Intrinsic::Mod, scalar = |args| compute_scalars(args, Mod),
        result_type = |call| computed_type(call, Mod);
    /// `-X`.
    /// > neg([4, -1, NULL])
    /// [-4,1,]
    "neg(X) -> X", Elementwise, |call| lift::numbers(call.args, |x| Sign::Negate.column(&x[0])),
        intrinsic = Intrinsic::Neg, scalar = negate_scalar, result_type = negated_type;
    /// `X & Y`: the bits, or the members of sets, that both have.
    /// > bitAnd(12, 10)
    /// 8
    "bitAnd(X: numbers, Y: numbers) -> numbers", Elementwise, |call| compute(call, BitAnd),
        aliases = "intersection", scalar = |args| compute_scalars(args, BitAnd),
        result_type = |call| computed_type(call, BitAnd);
    /// `X | Y`: the bits, or the members of sets, that either has.
    /// > bitOr(12, 10)
    /// 14
    "bitOr(X: numbers, Y: numbers) -> numbers", Elementwise, |call| compute(call, BitOr),
        aliases = "union", scalar = |args| compute_scalars(args, BitOr),
        result_type = |call| computed_type(call, BitOr);
    /// `X ^ Y`: the bits, or the members of sets, that only one has.
    /// > bitXor(12, 10)
    /// 6
    "bitXor(X: numbers, Y: numbers) -> numbers", Elementwise, |call| compute(call, BitXor),
        aliases = "symmetricDifference", scalar = |args| compute_scalars(args, BitXor),
        result_type = |call| computed_type(call, BitXor);
    /// Flips every bit.
    /// > bitNot(0 5)
    /// [-1,-6]
    "bitNot(X: numbers) -> numbers", Elementwise, bit_not, scalar = bit_not_scalar,
        result_type = bit_not_type;
    /// `X << a`: shifts bits left.
    /// > lshift(1 3, 4)
    /// [16,48]
    "lshift(X: numbers, a: numbers) -> numbers", Elementwise, |call| compute(call, ShiftLeft),
        scalar = |args| compute_scalars(args, ShiftLeft),
        result_type = |call| computed_type(call, ShiftLeft);
    /// `X >> a`: shifts bits right, keeping the sign.
    /// > rshift([20, -20], 2)
    /// [5,-5]
    "rshift(X: numbers, a: numbers) -> numbers", Elementwise, |call| compute(call, ShiftRight),
        scalar = |args| compute_scalars(args, ShiftRight),
        result_type = |call| computed_type(call, ShiftRight);
    /// `X == Y`. Two nulls are equal.
    /// > eq(1 2 NULL, 1 3 NULL)
    /// [true,false,true]
    "eq(X, Y) -> BOOL", Elementwise, |call| compare(call, Eq), intrinsic = Intrinsic::Eq,
        scalar = |args| compare_scalars(args, Eq);
    /// `X != Y`.
    /// > ne(`ask`bid, `bid)
    /// [true,false]
    "ne(X, Y) -> BOOL", Elementwise, |call| compare(call, Ne), intrinsic = Intrinsic::Ne,
        scalar = |args| compare_scalars(args, Ne);
    /// `X < Y`. Null is the lowest value; a set is less than those that hold it and more.
    /// > lt([NULL, 4, 5], 5)
    /// [true,true,false]
    "lt(X, Y) -> BOOL", Elementwise, |call| compare(call, Lt), intrinsic = Intrinsic::Lt,
        scalar = |args| compare_scalars(args, Lt);
    /// `X <= Y`.
    /// > le(4 5 6, 5)
    /// [true,true,false]
    "le(X, Y) -> BOOL", Elementwise, |call| compare(call, Le), intrinsic = Intrinsic::Le,
        scalar = |args| compare_scalars(args, Le);
    /// `X > Y`.
    /// > gt(4 5 6, 5)
    /// [false,false,true]
    "gt(X, Y) -> BOOL", Elementwise, |call| compare(call, Gt), intrinsic = Intrinsic::Gt,
        scalar = |args| compare_scalars(args, Gt);
    /// `X >= Y`.
    /// > ge(4 5 6, 5)
    /// [false,true,true]
    "ge(X, Y) -> BOOL", Elementwise, |call| compare(call, Ge), intrinsic = Intrinsic::Ge,
        scalar = |args| compare_scalars(args, Ge);
    /// Whether each element lies within the pair `Y`, ends included.
    /// > between(1 2 4 5, 2:4)
    /// [false,true,true,false]
    "between(X, Y) -> BOOL", Elementwise, between, intrinsic = Intrinsic::Between,
        properties = &[Property::TakesWhole(1)],
        scalar = |args| is_between(args).map(Value::from);
    /// The opposite of `between`.
    /// > notBetween(1 2 4 5, 2:4)
    /// [true,false,false,true]
    "notBetween(X, Y) -> BOOL", Elementwise, |call| lift::map(&between(call)?, compare::not),
        properties = &[Property::TakesWhole(1)],
        scalar = |args| Some((!is_between(args)?).into());
    /// `X && Y`. Null if either is null.
    /// > and([true, true, NULL], [true, false, true])
    /// [true,false,]
    "and(X: numbers, Y: numbers) -> BOOL", Elementwise, |call| logic(call, Logic::And),
        intrinsic = Intrinsic::And, scalar = |args| logic_scalars(args, Logic::And);
    /// `X || Y`. Null only if both are null.
    /// > or([false, false, NULL], [true, false, true])
    /// [true,false,true]
    "or(X: numbers, Y: numbers) -> BOOL", Elementwise, |call| logic(call, Logic::Or),
        intrinsic = Intrinsic::Or, scalar = |args| logic_scalars(args, Logic::Or);
    /// Whether exactly one is true.
    /// > xor([true, true, false], [true, false, false])
    /// [false,true,false]
    "xor(X: numbers, Y: numbers) -> BOOL", Elementwise, |call| logic(call, Logic::Xor),
        scalar = |args| logic_scalars(args, Logic::Xor);
    /// `!X`. Null stays null.
    /// > not([0, 3, NULL])
    /// [true,false,]
    "not(X: numbers) -> BOOL",
        Elementwise, |call| lift::numbers(call.args, |x| compare::not(&x[0])),
        intrinsic = Intrinsic::Not, scalar = not_scalar;
    /// Multiplies decimals and rounds the product to `scale` places, if that lies between the
    /// lesser scale and their sum.
    /// > decimalMultiply(decimal32(1.25, 2), decimal32(0.25, 2), 3)
    /// 0.313
    "decimalMultiply(X: numbers, Y: numbers, scale: integer) -> numbers",
        Elementwise, decimal_multiply, result_type = decimal_product_type;
}

fn compute(call: &mut Call, op: Arithmetic) -> Result<Value> {
    let is_text = |value: &Value| value.as_str().is_some();
    match &*call.args {
        // Text is joined to the name of a function, and to each member of a set.
        [a, b] if op == Add && (is_text(a) || is_text(b)) => {
            let operand = |value: &Value| match value {
                Value::Function(function) => function.to_string().into(),
                _ => value.clone(),
            };
            lift::numbers(&[operand(a), operand(b)], |both| op.columns(&both[0], &both[1]))
        }
        [Value::Set(_), _] | [_, Value::Set(_)] => combine_sets(call, op),
        args @ [_, by] if matches!(op, Add | Sub) && has_trading_days(by) => {
            let (markets, sign) = (&call.runtime().markets, if op == Add { 1 } else { -1 });
            lift::zip(args, |x| add_trading_durations(markets, &x[0], &x[1], sign))
        }
        args @ [by, _] if op == Add && has_trading_days(by) => {
            lift::zip(args, |x| add_trading_durations(&call.runtime().markets, &x[1], &x[0], 1))
        }
        args => lift::numbers(args, |operands| op.columns(&operands[0], &operands[1])),
    }
}

#[inline(always)]
fn compute_scalars(args: &[&Value], op: Arithmetic) -> Option<Value> {
    let [Value::Scalar(a), Value::Scalar(b)] = args else { return None };
    op.scalars(a, b).ok().map(Value::from)
}

fn computed_type(call: &Call, op: Arithmetic) -> Result<ColumnType> {
    lifted_type(call.args, op.result_type(element_type(call, 0)?, element_type(call, 1)?)?)
}

fn negate_scalar(args: &[&Value]) -> Option<Value> {
    let [Value::Scalar(x)] = args else { return None };
    Sign::Negate.scalar(x).map(Value::from)
}

fn negated_type(call: &Call) -> Result<ColumnType> {
    lifted_type(call.args, Sign::Negate.result_type(element_type(call, 0)?))
}

/// Of the narrowest type, so that it widens no operand.
const ALL_BITS: Scalar = Scalar::Int(Type::Char, -1);

fn bit_not(call: &mut Call) -> Result<Value> {
    lift::numbers(call.args, |x| BitXor.columns(&x[0], &Column::repeat(&ALL_BITS, 1)?))
}

fn bit_not_scalar(args: &[&Value]) -> Option<Value> {
    let [Value::Scalar(x)] = args else { return None };
    BitXor.scalars(x, &ALL_BITS).ok().map(Value::from)
}

fn bit_not_type(call: &Call) -> Result<ColumnType> {
    lifted_type(call.args, BitXor.result_type(element_type(call, 0)?, ALL_BITS.ty())?)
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
        Sub => &a.items - &b.items,
        BitAnd => &a.items & &b.items,
        BitOr => &a.items | &b.items,
        BitXor => &a.items ^ &b.items,
        _ => bail!("sets can only be combined with -, &, | and ^"),
    };
    Ok(Set::new(a.ty, items).into())
}

fn compare(call: &mut Call, op: Comparison) -> Result<Value> {
    match &*call.args {
        [Value::Set(_), _] | [_, Value::Set(_)] => {
            let (a, b) = sets(call)?;
            let holds = match (a.items.is_subset(&b.items), b.items.is_subset(&a.items)) {
                (false, false) => op == Ne,
                (within, around) => op.holds(&around, &within),
            };
            Ok(holds.into())
        }
        [Value::Function(a), Value::Function(b)] => Ok(op.holds(a.name(), b.name()).into()),
        _ if matches!(op, Eq | Ne)
            && let Some((text, constant)) = text_and_constant(call) =>
        {
            Ok(op.holds(text, constant).into())
        }
        args => lift::zip(args, |operands| op.columns(&operands[0], &operands[1])),
    }
}

/// In `typestr(x) == CODE`, the constant stands for its name.
fn text_and_constant<'a>(call: &'a Call) -> Option<(&'a str, &'a str)> {
    let constant = |position: usize| call.written.get(position)?.constant_name();
    [0, 1].into_iter().find_map(|text| call.arg(text).as_str().zip(constant(1 - text)))
}

#[inline(always)]
fn compare_scalars(args: &[&Value], op: Comparison) -> Option<Value> {
    let [Value::Scalar(a), Value::Scalar(b)] = args else { return None };
    op.holds_for(a, b).ok().map(Value::from)
}

fn between(call: &mut Call) -> Result<Value> {
    let (low, high) = match call.column(1) {
        Ok(range) if range.len() == 2 => (range.slice(0..1), range.slice(1..2)),
        _ => return Err(call.wrong(1, "a pair")),
    };
    lift::map(call.arg(0), |values| compare::between(values, &low, &high))
}

fn is_between(args: &[&Value]) -> Option<bool> {
    let [Value::Scalar(x), Value::Pair(range)] = args else { return None };
    if !range.is_flat() {
        return None;
    }
    Some(Ge.holds_for(x, &range.get(0)).ok()? && Le.holds_for(x, &range.get(1)).ok()?)
}

fn logic(call: &mut Call, op: Logic) -> Result<Value> {
    lift::numbers(call.args, |operands| op.columns(&operands[0], &operands[1]))
}

#[inline(always)]
fn logic_scalars(args: &[&Value], op: Logic) -> Option<Value> {
    let [Value::Scalar(a), Value::Scalar(b)] = args else { return None };
    Some(op.on_truths(truth(a)?, truth(b)?).to_scalar(Type::Bool).into())
}

fn not_scalar(args: &[&Value]) -> Option<Value> {
    let [Value::Scalar(x)] = args else { return None };
    Some(Logic::Xor.on_truths(truth(x)?, 1).to_scalar(Type::Bool).into())
}

/// The scale that a product of two types is rounded to, or `None` if it is an ordinary one.
fn product_scale(call: &Call, a: Type, b: Type) -> Result<Option<i64>> {
    let scale = call.count("scale")? as i64;
    if !a.is_decimal() && !b.is_decimal() {
        bail!("X or Y must be a decimal, not {a} and {b}");
    }
    let (left, right) = (i64::from(a.scale()), i64::from(b.scale()));
    let is_within = (left.min(right)..=left + right).contains(&scale);
    Ok((a.is_decimal() && b.is_decimal() && is_within).then_some(scale))
}

fn decimal_multiply(call: &mut Call) -> Result<Value> {
    call.count("scale")?;
    lift::numbers(&call.args[..2], |x| match product_scale(call, x[0].ty(), x[1].ty())? {
        Some(scale) => decimals(Mul, &x[0], &x[1], Some(scale)),
        None => Mul.columns(&x[0], &x[1]),
    })
}

fn decimal_product_type(call: &Call) -> Result<ColumnType> {
    let (a, b) = (element_type(call, 0)?, element_type(call, 1)?);
    let element = match product_scale(call, a, b)? {
        Some(scale) => fixed_decimal_type(Mul, a, b, Some(scale))?,
        None => Mul.result_type(a, b)?,
    };
    lifted_type(call.args, element)
}
