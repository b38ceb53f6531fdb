//! Shortcuts: the commonest calls on the commonest scalars, each as a small function of its own.
//!
//! Most of a script loop's time would go into moving and testing values, not into the work. So a
//! shortcut is compiled for one operator and one way of finding its operands, and reads and writes
//! numbers in place. For a null, another type or an exceptional result it does nothing, and the
//! built-in decides.

use std::mem::ManuallyDrop;

use super::bytecode::Target;
use super::number::{Number, code_in, integer, is_free, number_in};
use super::{Destination, Operand, Register, Write};
use crate::column::{NULL_F64, NULL_I64, Scalar, Type};
use crate::function::{Builtin, Intrinsic, ScalarKernel};
use crate::value::{Dict, Value};

/// Does the work and gives the position to go on from, or does nothing.
type Run = fn(&Shortcut, &mut [Value]) -> Option<Target>;

/// An instruction that stands before the general ones that mean the same. If it knows the operands,
/// it does their work and skips them.
#[derive(Debug)]
pub struct Shortcut {
    run: Run,
    left: Register,
    right: Register,
    /// In place of one of the two registers.
    constant: Value,
    /// The constant again, if it is an INT that is not null.
    int: i32,
    kernel: Option<ScalarKernel>,
    to: Register,
    /// Where to go on.
    pub then: Target,
    /// Where a comparison that does not hold goes on.
    pub or: Target,
}

/// Where a shortcut's operands are: both in registers, or the left or the right one a constant.
type Layout = u8;
const REGISTERS: Layout = 0;
const CONSTANT_LEFT: Layout = 1;
const CONSTANT_RIGHT: Layout = 2;
/// The commonest constant, whose type then needs no test.
const INT_RIGHT: Layout = 3;

/// A generic shortcut's function for each layout.
macro_rules! for_layouts {
    ($run:ident $(, $operator:ty)?) => {
        [
            $run::<$($operator,)? REGISTERS> as Run,
            $run::<$($operator,)? CONSTANT_LEFT>,
            $run::<$($operator,)? CONSTANT_RIGHT>,
            $run::<$($operator,)? INT_RIGHT>,
        ]
    };
}

impl Shortcut {
    /// For a call whose result goes to a register.
    pub fn of_call(
        builtin: &Builtin,
        args: &[Operand],
        to: &Destination,
        then: Target,
    ) -> Option<Shortcut> {
        let runs = match (builtin.intrinsic, args) {
            (Some(Intrinsic::Add), _) => for_layouts!(arithmetic, Add),
            (Some(Intrinsic::Sub), _) => for_layouts!(arithmetic, Subtract),
            (Some(Intrinsic::Mul), _) => for_layouts!(arithmetic, Multiply),
            (Some(Intrinsic::Div), _) => for_layouts!(arithmetic, Divide),
            (Some(Intrinsic::Mod), _) => for_layouts!(arithmetic, Remainder),
            (Some(Intrinsic::Ratio), _) => for_layouts!(ratio),
            // A container in a temporary would have to be released.
            (Some(Intrinsic::At), [Operand::Variable(..), _]) => for_layouts!(element),
            (Some(Intrinsic::In), [_, Operand::Variable(..)]) => for_layouts!(contains),
            // A kernel's result may be too large to leave behind, or be meant for a reference.
            _ if matches!(to.write, Write::Discard | Write::Update(_)) => return None,
            (_, [_, _]) if builtin.scalar.is_some() => for_layouts!(of_scalars),
            (_, [only]) => {
                let run = if let Operand::Variable(..) = only { of_variable } else { of_scalar };
                let (left, kernel) = (only.register()?, Some(builtin.scalar?));
                let constant = Value::Nothing;
                return Some(Shortcut {
                    run,
                    left,
                    right: left,
                    constant,
                    int: 0,
                    kernel,
                    to: to.register,
                    then,
                    or: then,
                });
            }
            _ => return None,
        };
        Some(Shortcut {
            to: to.register,
            kernel: builtin.scalar,
            ..Shortcut::of_two(runs, args, then, then)?
        })
    }

    /// For a comparison, and the branch on its result.
    pub fn of_test(
        function: Intrinsic,
        args: &[Operand],
        then: Target,
        or: Target,
    ) -> Option<Shortcut> {
        // Numbers that are not null are in a total order, so three comparisons serve for six.
        match function {
            Intrinsic::Lt => Shortcut::of_two(for_layouts!(compare, Less), args, then, or),
            Intrinsic::Ge => Shortcut::of_two(for_layouts!(compare, Less), args, or, then),
            Intrinsic::Gt => Shortcut::of_two(for_layouts!(compare, Greater), args, then, or),
            Intrinsic::Le => Shortcut::of_two(for_layouts!(compare, Greater), args, or, then),
            Intrinsic::Eq => Shortcut::of_two(for_layouts!(compare, Equal), args, then, or),
            Intrinsic::Ne => Shortcut::of_two(for_layouts!(compare, Equal), args, or, then),
            _ => None,
        }
    }

    fn of_two(runs: [Run; 4], args: &[Operand], then: Target, or: Target) -> Option<Shortcut> {
        let (layout, left, right, constant) = match args {
            [Operand::Constant(left), right] => (CONSTANT_LEFT, 0, right.register()?, left.clone()),
            [left, Operand::Constant(right)] => {
                (CONSTANT_RIGHT, left.register()?, 0, right.clone())
            }
            [left, right] => (REGISTERS, left.register()?, right.register()?, Value::Nothing),
            _ => return None,
        };
        let int = match constant {
            Value::Scalar(Scalar::Int(Type::Int, number)) => i32::try_from(number).ok(),
            _ => None,
        };
        let layout = if layout == CONSTANT_RIGHT && int.is_some() { INT_RIGHT } else { layout };
        let (run, int) = (runs[usize::from(layout)], int.unwrap_or_default());
        Some(Shortcut { run, left, right, constant, int, kernel: None, to: 0, then, or })
    }

    #[inline(always)]
    pub fn run(&self, registers: &mut [Value]) -> Option<Target> {
        (self.run)(self, registers)
    }

    #[inline(always)]
    fn operands<'a, const LAYOUT: Layout>(
        &'a self,
        registers: &'a [Value],
    ) -> Option<(&'a Value, &'a Value)> {
        let register = |register: Register| registers.get(register as usize);
        Some(match LAYOUT {
            CONSTANT_LEFT => (&self.constant, register(self.right)?),
            CONSTANT_RIGHT | INT_RIGHT => (register(self.left)?, &self.constant),
            _ => (register(self.left)?, register(self.right)?),
        })
    }

    /// A dictionary that nothing else holds, and a key of its type. The key is the constant, unless
    /// a register is given.
    #[inline(always)]
    fn dict_and_key<'a>(
        &'a self,
        registers: &'a mut [Value],
        dict: Register,
        key: Option<Register>,
    ) -> Option<(&'a mut Dict, &'a Scalar)> {
        let (dict, key) = match key {
            Some(key) => {
                let [dict, key] = registers.get_disjoint_mut([dict as usize, key as usize]).ok()?;
                (dict, &*key)
            }
            None => (registers.get_mut(dict as usize)?, &self.constant),
        };
        let (dict, key) = (dict.own_dict()?, key.as_scalar()?);
        dict.key_type.holds(key).then_some((dict, key))
    }

    /// Dropping what the destination holds is left to the general call too. An operator's shortcut
    /// then calls nothing, and so has no machine registers to save.
    #[inline(always)]
    fn finish(&self, result: Number, registers: &mut [Value]) -> Option<Target> {
        let to = registers.get_mut(self.to as usize)?;
        if !is_free(to) {
            return None;
        }
        result.overwrite(to);
        Some(self.then)
    }

    /// A kernel's result. Any other than a scalar or a vector is left to the general call, which
    /// knows how to assign it.
    #[inline(always)]
    fn finish_with(&self, mut result: Option<Value>, registers: &mut [Value]) -> Option<Target> {
        // A number is read where the kernel has left it: moving it first would stall on the writes.
        if let Some(number) = result.as_ref().and_then(Number::of) {
            std::mem::forget(result);
            number.put(registers.get_mut(self.to as usize)?);
            return Some(self.then);
        }
        let Some(data @ (Value::Scalar(_) | Value::Vector(_))) = &mut result else { return None };
        std::mem::swap(registers.get_mut(self.to as usize)?, data);
        Some(self.then)
    }
}

/// The operands of an operator, in the type that it works in. Neither is null.
enum Operands {
    Int(i64, i64),
    Long(i64, i64),
    Double(f64, f64),
}

/// Gives `work` the operands, if both are INT, LONG or DOUBLE. Each arm then has its own copy of
/// the work, with nothing left to decide.
macro_rules! with_operands {
    ($this:ident, $registers:ident, $operands:ident => $work:expr) => {{
        use Scalar::{Float, Int};
        let (left, right) = $this.operands::<LAYOUT>($registers)?;
        let int = ManuallyDrop::new(Value::Scalar(Int(Type::Int, $this.int.into())));
        let right = if LAYOUT == INT_RIGHT { &*int } else { right };
        // One `match` would test both tags for every case before it tested for the first.
        if let Value::Scalar(Int(x_type, x)) = *left {
            if let Value::Scalar(Int(y_type, y)) = *right {
                if let (Type::Int, Type::Int) = (x_type, y_type) {
                    let $operands = Operands::Int(valid(x)?, valid(y)?);
                    $work
                } else {
                    let $operands = Operands::Long(integer(left)?.1, integer(right)?.1);
                    $work
                }
            } else {
                let $operands = Operands::Double(integer(left)?.1 as f64, double(right)?);
                $work
            }
        } else if let Value::Scalar(Float(..)) = right {
            let $operands = Operands::Double(double(left)?, double(right)?);
            $work
        } else {
            let $operands = Operands::Double(double(left)?, integer(right)?.1 as f64);
            $work
        }
    }};
}

#[inline(always)]
fn valid(number: i64) -> Option<i64> {
    (number != NULL_I64).then_some(number)
}

/// A DOUBLE that is finite and not null.
#[inline(always)]
fn double(value: &Value) -> Option<f64> {
    let Value::Scalar(Scalar::Float(Type::Double, number)) = *value else { return None };
    ordinary(number)
}

/// Both infinities, NaN and the null fail this one comparison.
#[inline(always)]
fn ordinary(number: f64) -> Option<f64> {
    (number.abs() < -NULL_F64).then_some(number)
}

/// An arithmetic operator.
trait Arithmetic {
    fn on_integers(x: i64, y: i64) -> Option<i64>;
    fn on_doubles(x: f64, y: f64) -> Option<f64>;

    #[inline(always)]
    fn apply(operands: Operands) -> Option<Number> {
        Some(match operands {
            Operands::Int(x, y) => match Self::on_integers(x, y)? as i32 {
                i32::MIN => return None,
                wrapped => Number::Int(Type::Int, wrapped.into()),
            },
            Operands::Long(x, y) => Number::Int(Type::Long, Self::on_integers(x, y)?),
            Operands::Double(x, y) => {
                Number::Float(Type::Double, ordinary(Self::on_doubles(x, y)?)?)
            }
        })
    }
}

macro_rules! operators {
    ($($name:ident($x:ident, $y:ident) = $integers:expr, $doubles:expr;)*) => {$(
        struct $name;

        impl Arithmetic for $name {
            #[inline(always)]
            fn on_integers($x: i64, $y: i64) -> Option<i64> {
                $integers
            }

            #[inline(always)]
            fn on_doubles($x: f64, $y: f64) -> Option<f64> {
                $doubles
            }
        }
    )*};
}

operators! {
    Add(x, y) = Some(x.wrapping_add(y)), Some(x + y);
    Subtract(x, y) = Some(x.wrapping_sub(y)), Some(x - y);
    Multiply(x, y) = Some(x.wrapping_mul(y)), Some(x * y);
    Divide(x, y) = Some(divided(x, y)?.0), Some(x / y);
}

struct Remainder;

impl Arithmetic for Remainder {
    #[inline(always)]
    fn on_integers(x: i64, y: i64) -> Option<i64> {
        Some(divided(x, y)?.1)
    }

    fn on_doubles(_: f64, _: f64) -> Option<f64> {
        None
    }
}

/// The quotient and remainder for a positive `y`. Many processors divide 32 bits several times
/// faster than 64.
#[inline(always)]
fn divided(x: i64, y: i64) -> Option<(i64, i64)> {
    match (u32::try_from(x), u32::try_from(y)) {
        _ if y <= 0 => None,
        (Ok(x), Ok(y)) => Some(((x / y).into(), (x % y).into())),
        _ => Some((x.div_euclid(y), x.rem_euclid(y))),
    }
}

fn arithmetic<O: Arithmetic, const LAYOUT: Layout>(
    this: &Shortcut,
    registers: &mut [Value],
) -> Option<Target> {
    with_operands!(this, registers,
        operands => this.finish(O::apply(operands)?, registers)
    )
}

/// `x \ y`, which divides integers as DOUBLE too.
fn ratio<const LAYOUT: Layout>(this: &Shortcut, registers: &mut [Value]) -> Option<Target> {
    let quotient = |operands| match operands {
        Operands::Int(x, y) | Operands::Long(x, y) => ordinary(x as f64 / y as f64),
        Operands::Double(x, y) => ordinary(x / y),
    };
    let result = with_operands!(this, registers, operands => quotient(operands));
    this.finish(Number::Float(Type::Double, result?), registers)
}

/// A comparison.
trait Relation {
    fn holds<T: PartialOrd>(x: T, y: T) -> bool;
}

struct Less;
struct Greater;
struct Equal;

impl Relation for Less {
    fn holds<T: PartialOrd>(x: T, y: T) -> bool {
        x < y
    }
}

impl Relation for Greater {
    fn holds<T: PartialOrd>(x: T, y: T) -> bool {
        x > y
    }
}

impl Relation for Equal {
    fn holds<T: PartialOrd>(x: T, y: T) -> bool {
        x == y
    }
}

fn compare<R: Relation, const LAYOUT: Layout>(
    this: &Shortcut,
    registers: &mut [Value],
) -> Option<Target> {
    with_operands!(this, registers, operands => {
        let holds = match operands {
            Operands::Int(x, y) | Operands::Long(x, y) => R::holds(x, y),
            Operands::Double(x, y) => R::holds(x, y),
        };
        if holds {
            // As a branch, the next instruction can start before the comparison has ended.
            std::hint::cold_path();
            return Some(this.then);
        }
        Some(this.or)
    })
}

/// `container[index]`, for an element of a vector or a number in a dictionary.
fn element<const LAYOUT: Layout>(this: &Shortcut, registers: &mut [Value]) -> Option<Target> {
    let (Value::Vector(column), index) = this.operands::<LAYOUT>(registers)? else {
        return entry::<LAYOUT>(this, registers);
    };
    match number_in(column, integer(index)?.1 as usize) {
        Some(number) => this.finish(number, registers),
        None => other_element::<LAYOUT>(this, registers),
    }
}

#[inline(never)]
fn other_element<const LAYOUT: Layout>(this: &Shortcut, registers: &mut [Value]) -> Option<Target> {
    let (vector, index) = this.operands::<LAYOUT>(registers)?;
    if let Some(code) = code_in(vector.as_vector()?, integer(index)?.1 as usize) {
        code.put(registers.get_mut(this.to as usize)?);
        return Some(this.then);
    }
    this.finish_with(this.kernel?(&[vector, index]), registers)
}

#[inline(never)]
fn entry<const LAYOUT: Layout>(this: &Shortcut, registers: &mut [Value]) -> Option<Target> {
    let key = (LAYOUT == REGISTERS).then_some(this.right);
    let (dict, key) = this.dict_and_key(registers, this.left, key)?;
    // Finding any other value would be wasted.
    if dict.value_type.is_text() {
        return None;
    }
    let found = Number::of(dict.find(key)?)?;
    // The destination is often the key's register.
    found.put(registers.get_mut(this.to as usize)?);
    Some(this.then)
}

/// `key in container`
fn contains<const LAYOUT: Layout>(this: &Shortcut, registers: &mut [Value]) -> Option<Target> {
    let key = (LAYOUT == REGISTERS).then_some(this.left);
    let (dict, key) = this.dict_and_key(registers, this.right, key)?;
    let found = Number::Int(Type::Bool, dict.find(key).is_some().into());
    found.put(registers.get_mut(this.to as usize)?);
    Some(this.then)
}

/// A kernel's call on a variable, unless that is not set or is a reference.
fn of_variable(this: &Shortcut, registers: &mut [Value]) -> Option<Target> {
    match registers.get(this.left as usize)? {
        Value::Nothing | Value::Object(_) => None,
        value => this.finish_with(this.kernel?(&[value]), registers),
    }
}

/// A kernel's call on a temporary. Unlike a vector, a scalar can stay there.
fn of_scalar(this: &Shortcut, registers: &mut [Value]) -> Option<Target> {
    let value @ Value::Scalar(_) = registers.get(this.left as usize)? else { return None };
    this.finish_with(this.kernel?(&[value]), registers)
}

fn of_scalars<const LAYOUT: Layout>(this: &Shortcut, registers: &mut [Value]) -> Option<Target> {
    let (x @ Value::Scalar(_), y @ Value::Scalar(_)) = this.operands::<LAYOUT>(registers)? else {
        return None;
    };
    this.finish_with(this.kernel?(&[x, y]), registers)
}
