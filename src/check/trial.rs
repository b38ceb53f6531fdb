//! The host on which the planner and the engines are tried. It runs no script function, nothing
//! with an effect, and nothing that could take long.

use std::sync::Arc;

use super::known::{Known, MAX_ELEMENTS, is_guess, placeholder};
use crate::column::Scalar;
use crate::error::{Error, ErrorKind, Result, error};
use crate::eval::in_builtin;
use crate::function::{Builtin, Call, Class, Function, Host, Intrinsic, SessionControl};
use crate::ir::{Expr, ExprKind, Slot};
use crate::runtime::Runtime;
use crate::stream::engines;
use crate::value::Value;

/// An integer argument may be a size, as that of `repeat` is.
const MAX_SIZE_ARGUMENT: u64 = 64;

pub struct Trial {
    session: Box<dyn Host + Send>,
    /// Whether anything since the last [`attempt`](Self::attempt) began was not really known.
    guessed: bool,
}

/// What a trial has shown.
pub enum Outcome {
    Gives(Value),
    /// The script would fail in the same way.
    Fails(Error),
    Nothing,
}

impl Outcome {
    /// A table that may have other columns fails for certain only where one is plainly misspelt.
    pub fn given_open(self, is_open: bool) -> Outcome {
        let is_misspelt =
            |error: &Error| matches!(error.kind, ErrorKind::UnknownColumn) && error.help.is_some();
        match self {
            Outcome::Fails(error) if is_open && !is_misspelt(&error) => Outcome::Nothing,
            outcome => outcome,
        }
    }
}

impl Trial {
    pub fn new(session: &dyn Host) -> Trial {
        Trial { session: session.fork(), guessed: false }
    }

    /// After a guess, an error counts only if no value could have caused it.
    pub fn attempt(
        &mut self,
        guessed: bool,
        action: impl FnOnce(&mut Trial) -> Result<Value>,
    ) -> Outcome {
        self.guessed = guessed;
        match action(self) {
            Ok(value) => Outcome::Gives(value),
            Err(error) if matches!(error.kind, ErrorKind::UnknownColumn | ErrorKind::Misfit) => {
                Outcome::Fails(error)
            }
            Err(_) if self.guessed => Outcome::Nothing,
            Err(error) => Outcome::Fails(error),
        }
    }

    /// Runs a built-in that the caller knows to be harmless.
    pub fn run(
        &mut self,
        builtin: &'static Builtin,
        args: &mut [Value],
        written: &[Expr],
    ) -> Result<Value> {
        self.guessed |= args.iter().any(is_guess);
        builtin.check_count(args.len())?;
        Call { host: self, builtin, args, written }
            .run()
            .map_err(|error| in_builtin(builtin, error))
    }

    fn guess(&mut self) -> Value {
        self.guessed = true;
        placeholder()
    }
}

/// Whether a call on small constants is pure, and quick whatever they are.
pub fn can_fold(builtin: &Builtin, args: &[Value]) -> bool {
    let is_data = |arg: &Value| match arg {
        Value::Vector(column) => column.is_flat(),
        Value::Nothing | Value::Scalar(_) | Value::Pair(_) => true,
        _ => false,
    };
    let number = |at: usize| args.get(at).and_then(Value::as_scalar).and_then(Scalar::as_i64);
    let is_size = |arg: &Value| {
        let is_large =
            |own: &Scalar| own.as_f64().is_some_and(|n| n.abs() as u64 > MAX_SIZE_ARGUMENT);
        arg.items()
            .iter()
            .filter_map(Value::as_scalar)
            .any(|own| own.ty().is_numeric() && is_large(own))
    };
    if !args.iter().all(is_data) {
        return false;
    }
    match builtin.intrinsic {
        Some(Intrinsic::Seq) => number(0).zip(number(1)).is_some_and(|(first, last)| {
            first.abs_diff(last) < MAX_ELEMENTS as u64 && args[0].describe() == args[1].describe()
        }),
        Some(Intrinsic::Take) => number(1).is_some_and(|n| n.unsigned_abs() <= MAX_ELEMENTS as u64),
        // Without an index, it repeats each position as often as the element there says.
        Some(Intrinsic::At) if args.len() == 1 => !is_size(&args[0]),
        Some(Intrinsic::At) if matches!(args, [_, Value::Scalar(_)]) => true,
        Some(Intrinsic::At | Intrinsic::Slice | Intrinsic::Array) => {
            !args.iter().skip(1).any(is_size)
        }
        Some(Intrinsic::Join | Intrinsic::Append | Intrinsic::Pair | Intrinsic::Size) => true,
        Some(operator) if operator.is_operator() => true,
        _ => {
            builtin.class_with(args.len()) == Class::Elementwise
                && !args.iter().skip(1).any(is_size)
        }
    }
}

/// Whether it is a function of rows that is given none, which is how engines find types.
fn has_no_rows(builtin: &Builtin, args: &[Value]) -> bool {
    let is_empty = |arg: &Value| arg.as_vector().is_some_and(|column| column.is_empty());
    let is_plain =
        |arg: &Value| matches!(arg, Value::Nothing | Value::Scalar(_) | Value::Vector(_));
    builtin.class.is_of_rows() && args.first().is_some_and(is_empty) && args.iter().all(is_plain)
}

impl Host for Trial {
    fn runtime(&self) -> &Arc<Runtime> {
        self.session.runtime()
    }

    fn call(&mut self, function: &Function, args: &mut [Value]) -> Result<Value> {
        match function.as_builtin() {
            Some(builtin) if has_no_rows(builtin, args) || engines::is_constructor(builtin) => {
                self.run(builtin, args, &[])
            }
            Some(builtin) if can_fold(builtin, args) || builtin.is(Intrinsic::Now) => {
                match Known::of(self.run(builtin, args, &[])?) {
                    Known::Exactly(value) => Ok(value),
                    _ => Ok(self.guess()),
                }
            }
            _ => Ok(self.guess()),
        }
    }

    fn evaluate(&mut self, code: &Expr) -> Result<Value> {
        let is_made = |code: &Expr| {
            code.operands()
                .iter()
                .all(|part| part.as_constant().is_some_and(|value| !is_guess(value)))
        };
        match &code.kind {
            ExprKind::Const(value) => {
                self.guessed |= is_guess(value);
                Ok(value.clone())
            }
            ExprKind::Name { name, slot } => {
                let value =
                    self.object(name, slot).or_else(|| self.function(name).map(Value::from));
                self.guessed |= value.as_ref().is_none_or(is_guess);
                value.ok_or_else(|| error!("{name} is not defined"))
            }
            ExprKind::Vector(_) | ExprKind::Tuple(_) | ExprKind::Partial { .. }
                if is_made(code) =>
            {
                self.session.evaluate(code)
            }
            _ => Ok(self.guess()),
        }
    }

    fn function(&self, name: &str) -> Option<Function> {
        self.session.function(name)
    }

    fn builtin(&self, name: &str) -> Result<Function> {
        self.session.builtin(name)
    }

    fn intrinsic(&self, intrinsic: Intrinsic) -> Function {
        self.session.intrinsic(intrinsic)
    }

    fn fork(&self) -> Box<dyn Host + Send> {
        Box::new(Trial::new(&*self.session))
    }

    fn print(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn warn(&mut self, _: &str) {}

    fn log(&mut self, _: &str) {}

    fn report(&mut self, _: &Error) {}

    fn poll(&mut self) -> Result<()> {
        Ok(())
    }

    fn wait_until(&mut self, _: &dyn Fn() -> Result<bool>) -> Result<()> {
        Ok(())
    }

    /// The checker puts each variable's value into the code that names it.
    fn object(&self, _: &str, slot: &Slot) -> Option<Value> {
        if let Slot::Captured(value) = slot { Some(Value::clone(value)) } else { None }
    }

    fn session(&self) -> &dyn SessionControl {
        self.session.session()
    }

    fn session_mut(&mut self) -> &mut dyn SessionControl {
        self.session.session_mut()
    }
}
