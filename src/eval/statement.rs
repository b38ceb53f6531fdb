//! Running statements.

use std::sync::Arc;
use std::time::Instant;

use super::Session;
use super::place::is_handle;
use crate::builtins;
use crate::column::{NULL_I64, Scalar, Type};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::function::{Function, Host, Intrinsic};
use crate::ir::{Expr, ExprKind, Notation, Slot, Stmt, StmtKind};
use crate::value::{Turn, Value};

/// A test case reports no more failed assertions than this, however long it loops.
const KEPT_ASSERTIONS: usize = 20;

/// How a statement ended. The value of a `return` is in the session, which keeps this small.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Next,
    Break,
    Continue,
    Return,
}

impl Session {
    pub(super) fn block(&mut self, statements: &[Stmt]) -> Result<Flow> {
        for statement in statements {
            match self.statement(statement) {
                Ok(Flow::Next) => {}
                Ok(flow) => return Ok(flow),
                Err(error) => return Err(error.at(&statement.span)),
            }
        }
        Ok(Flow::Next)
    }

    #[inline(always)]
    fn statement(&mut self, statement: &Stmt) -> Result<Flow> {
        match &statement.kind {
            StmtKind::Assign { target, value } | StmtKind::Update { target, result: value } => {
                if let ExprKind::Name { slot: Slot::Local(slot), .. } = target.kind
                    && let Some(number) = self.number(value).scalar()
                {
                    self.set_number(slot, number);
                } else {
                    self.assignment(
                        target,
                        value,
                        matches!(statement.kind, StmtKind::Update { .. }),
                    )?;
                }
            }
            StmtKind::Expr(expr) => drop(self.value(expr)?),
            StmtKind::If { arms, otherwise } => {
                for (condition, body) in arms {
                    if self.holds(condition)? {
                        return self.block(body);
                    }
                }
                return if otherwise.is_empty() { Ok(Flow::Next) } else { self.block(otherwise) };
            }
            StmtKind::Return(value) => {
                self.returned = self.value(value)?;
                return Ok(Flow::Return);
            }
            StmtKind::Break => return Ok(Flow::Break),
            StmtKind::Continue => return Ok(Flow::Continue),
            _ => return self.compound_statement(statement),
        }
        Ok(Flow::Next)
    }

    /// Overwriting one number with another needs no call to free the old value.
    #[inline(always)]
    fn set_number(&mut self, slot: u32, number: Scalar) {
        match (&mut self.frame.slots[slot as usize], number) {
            (Value::Scalar(Scalar::Int(ty, bits)), Scalar::Int(new_type, new)) => {
                (*ty, *bits) = (new_type, new)
            }
            (Value::Scalar(Scalar::Float(ty, bits)), Scalar::Float(new_type, new)) => {
                (*ty, *bits) = (new_type, new)
            }
            (slot, number) => *slot = number.into(),
        }
    }

    #[inline(never)]
    fn assignment(&mut self, target: &Expr, source: &Expr, through: bool) -> Result<()> {
        let is_read = matches!(
            source.kind,
            ExprKind::Name { .. }
                | ExprKind::Member { .. }
                | ExprKind::Call { notation: Notation::INDEX, .. }
        );
        let _held = self
            .turn_for_assignment(target, source)
            .map(|turn| Turn::take(self, [&turn]))
            .transpose()?;
        let value = match self.value(source)? {
            Value::Table(table) if is_read && matches!(target.kind, ExprKind::Name { .. }) => {
                table.assigned().into()
            }
            value => value,
        };
        self.assign(target, value, through)
    }

    #[inline(never)]
    fn compound_statement(&mut self, statement: &Stmt) -> Result<Flow> {
        match &statement.kind {
            StmtKind::For { slot, over, body } => return self.for_loop(*slot, over, body),
            StmtKind::DoWhile { body, condition } => loop {
                if let Some(flow) = self.turn(body)? {
                    return Ok(flow);
                }
                if !self.holds(condition)? {
                    break;
                }
            },
            StmtKind::Try { body, slot, handler } => {
                return match self.block(body) {
                    Err(error) if !error.is_interruption() => {
                        self.frame.slots[*slot as usize] = caught(&error)?;
                        self.block(handler)
                    }
                    outcome => outcome,
                };
            }
            StmtKind::Timer { repeats, body } => return self.timer(repeats.as_ref(), body),
            StmtKind::Unpack { targets, value } => {
                let turns: Vec<_> = targets
                    .iter()
                    .filter_map(|target| self.turn_for_assignment(target, value))
                    .collect();
                let _held = Turn::take(self, &turns)?;
                let value = self.value(value)?;
                self.unpack(targets, &value)?;
            }
            StmtKind::Reference { slot, value: source } => {
                self.frame.slots[*slot as usize] = match (self.value(source)?, &source.kind) {
                    (value, ExprKind::Name { slot: Slot::Local(source), .. })
                        if !is_handle(&value) =>
                    {
                        self.shared_slot(*source)
                    }
                    (value, _) if value.is_void() => Value::NULL,
                    (value, _) => value,
                };
            }
            StmtKind::Throw(value) => {
                let value = self.value(value)?;
                let message = if let Value::Pair(caught) = &value {
                    caught.get(1).to_string()
                } else {
                    value.to_string()
                };
                return Err(Error::of_kind(ErrorKind::Thrown(Arc::new(value)), message));
            }
            StmtKind::Assert { label, condition } => self.assert(label.as_deref(), condition)?,
            _ => return self.block(std::slice::from_ref(statement)),
        }
        Ok(Flow::Next)
    }

    /// One turn of a loop, and how the loop ends if it does.
    #[inline]
    fn turn(&mut self, body: &[Stmt]) -> Result<Option<Flow>> {
        self.step()?;
        Ok(match self.block(body)? {
            Flow::Next | Flow::Continue => None,
            Flow::Break => Some(Flow::Next),
            Flow::Return => Some(Flow::Return),
        })
    }

    fn for_loop(&mut self, slot: u32, over: &Expr, body: &[Stmt]) -> Result<Flow> {
        let sequence = match &over.kind {
            // `a..b` is counted through, never built.
            ExprKind::Call { notation: Notation::Operator(".."), args, .. } => {
                let mut ends = [self.value(&args[0])?, self.value(&args[1])?];
                if let [
                    Value::Scalar(Scalar::Int(ty, first)),
                    Value::Scalar(Scalar::Int(other, last)),
                ] = ends
                    && ty == other
                    && matches!(ty, Type::Int | Type::Long)
                    && first.min(last) != NULL_I64
                {
                    return self.count_through(slot, ty, first, last, body);
                }
                self.call_builtin(Intrinsic::Seq, &mut ends)
            }
            _ => self.value(over),
        };
        let sequence = sequence.map_err(|error| error.at(&over.span))?;
        match &sequence {
            Value::Pair(range) => match (range.get(0).as_i64(), range.get(1).as_i64()) {
                (Some(start), Some(end)) if start == end => Ok(Flow::Next),
                (Some(start), Some(end)) if start < end => {
                    self.count_through(slot, range.ty(), start, end - 1, body)
                }
                (Some(start), Some(end)) => {
                    self.count_through(slot, range.ty(), start - 1, end, body)
                }
                _ => bail!(
                    "a loop needs both ends of its range to be integers or times that are not null"
                ),
            },
            Value::Vector(column) => {
                self.go_through(slot, (0..column.len()).map(|row| Value::cell(column, row)), body)
            }
            Value::Matrix(matrix) => {
                self.go_through(slot, (0..matrix.cols).map(|col| matrix.column(col).into()), body)
            }
            Value::Table(table) => {
                let frame = table.read()?;
                self.go_through(slot, (0..frame.rows()).map(|row| Value::record(&frame, row)), body)
            }
            Value::Set(_) => {
                self.go_through(slot, sequence.to_column()?.scalars().map(Value::Scalar), body)
            }
            Value::Tuple(_) | Value::Scalar(_) => {
                self.go_through(slot, sequence.items().into_iter(), body)
            }
            _ => {
                Err(Error::new(format!("cannot loop over {}", sequence.describe())).at(&over.span))
            }
        }
    }

    fn count_through(
        &mut self,
        slot: u32,
        ty: Type,
        first: i64,
        last: i64,
        body: &[Stmt],
    ) -> Result<Flow> {
        let (mut next, step) = (first, if first <= last { 1 } else { -1 });
        loop {
            self.set_number(slot, Scalar::Int(ty, next));
            match self.turn(body)? {
                Some(flow) => return Ok(flow),
                None if next == last => return Ok(Flow::Next),
                None => next += step,
            }
        }
    }

    fn go_through(
        &mut self,
        slot: u32,
        values: impl Iterator<Item = Value>,
        body: &[Stmt],
    ) -> Result<Flow> {
        for value in values {
            self.frame.slots[slot as usize] = value;
            if let Some(flow) = self.turn(body)? {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn timer(&mut self, repeats: Option<&Expr>, body: &[Stmt]) -> Result<Flow> {
        let repeats = repeats.map(|repeats| self.value(repeats)).transpose()?.unwrap_or(1.into());
        let Some(repeats) =
            repeats.as_scalar().and_then(Scalar::as_i64).filter(|&repeats| repeats > 0)
        else {
            bail!("timer needs a positive number of repeats, not {}", repeats.literal());
        };
        let (started, virtual_start) = (Instant::now(), self.runtime().clock.utc_nanos());
        let mut flow = Flow::Next;
        for _ in 0..repeats {
            self.step()?;
            flow = self.block(body)?;
            if flow != Flow::Next {
                break;
            }
        }
        let clock = &self.runtime().clock;
        let micros = if clock.is_virtual() {
            (clock.utc_nanos() - virtual_start) / 1000
        } else {
            started.elapsed().as_micros() as i64
        };
        self.print(&format!("Time elapsed: {} ms", micros as f64 / 1000.0))?;
        Ok(flow)
    }

    fn unpack(&mut self, targets: &[Expr], value: &Value) -> Result<()> {
        let parts = match value {
            _ if targets.is_empty() => return Ok(()),
            Value::Vector(_) | Value::Pair(_) | Value::Tuple(_) => value.items(),
            Value::Matrix(matrix) => {
                (0..matrix.cols).map(|col| matrix.column(col).into()).collect()
            }
            Value::Table(table) => {
                let frame = table.read()?;
                if frame.rows() != targets.len() {
                    bail!("cannot assign {} rows to {} variables", frame.rows(), targets.len());
                }
                (0..frame.rows()).map(|row| Value::record(&frame, row)).collect()
            }
            _ => vec![value.clone(); targets.len()],
        };
        if parts.len() != targets.len() {
            bail!("cannot assign {} values to {} variables", parts.len(), targets.len());
        }
        targets.iter().zip(parts).try_for_each(|(target, part)| self.assign(target, part, false))
    }

    /// A vector or a tuple passes if all its elements do.
    fn assert(&mut self, label: Option<&str>, condition: &Expr) -> Result<()> {
        fn passes(outcome: &Value) -> Result<bool> {
            match outcome {
                Value::Matrix(matrix) => passes(&matrix.values.clone().into()),
                Value::Vector(_) | Value::Pair(_) | Value::Tuple(_) => {
                    outcome.items().iter().try_fold(true, |all, item| Ok(all && passes(item)?))
                }
                _ => outcome.is_true(),
            }
        }
        let (outcome, difference) = match condition.as_builtin_call() {
            // The arguments are kept, to say where they differ.
            Some((builtin, args @ ([_, _] | [_, _, _]))) if builtin.is(Intrinsic::EqObj) => {
                let values = args.iter().map(|arg| self.value(arg)).collect::<Result<Vec<_>>>()?;
                let outcome = self.call(&Function::Builtin(builtin), &mut values.clone());
                let outcome = outcome.map_err(|error| error.at(&condition.span))?;
                let difference =
                    if outcome.is_true()? { None } else { builtins::first_difference(&values)? };
                (outcome, difference)
            }
            _ => (self.value(condition)?, None),
        };
        if passes(&outcome)? {
            return Ok(());
        }
        let label = label.map_or(String::new(), |label| format!(" {label}"));
        let case = self
            .settings
            .get("testing_case")
            .map_or(String::new(), |case| format!(" in the case {case}"));
        let error = Error::new(format!("assertion{label} failed{case}"))
            .with_help(difference)
            .at(&condition.span);
        match &mut self.failed_assertions {
            Some(failed) if failed.len() < KEPT_ASSERTIONS => failed.push(error),
            Some(_) => {}
            None => return Err(error),
        }
        Ok(())
    }
}

/// What `catch` binds: a pair of the error's origin and its message.
fn caught(error: &Error) -> Result<Value> {
    let thrown = match &error.kind {
        ErrorKind::Thrown(value) => value.downcast_ref::<Value>(),
        _ => None,
    };
    match thrown {
        Some(pair @ Value::Pair(_)) => Ok(pair.clone()),
        Some(Value::Scalar(_)) => Value::pair(&"USER".into(), &error.message.as_str().into()),
        Some(other) => Ok(Value::tuple(vec!["USER".into(), other.clone()])),
        None => Value::pair(&"SYSTEM_Runtime".into(), &error.message.as_str().into()),
    }
}
