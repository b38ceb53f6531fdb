//! The values of expressions.

use std::sync::Arc;

use super::Session;
use super::session::contents;
use crate::column::{Column, Data, Native, Scalar};
use crate::error::{Result, bail};
use crate::expr::Number;
use crate::function::{Host, Intrinsic};
use crate::ir::{Expr, ExprKind, Name, Notation, Slot};
use crate::sql;
use crate::value::Value;

impl Session {
    pub(super) fn value(&mut self, expr: &Expr) -> Result<Value> {
        match &expr.kind {
            ExprKind::Const(value) => Ok(value.clone()),
            ExprKind::Name { slot: Slot::Local(slot), .. }
                if let Some(value) = self.local(*slot) =>
            {
                Ok(value)
            }
            ExprKind::Call { notation: Notation::Operator(_), .. }
                if let Some(scalar) = self.number(expr).scalar() =>
            {
                Ok(scalar.into())
            }
            _ => self.general(expr),
        }
    }

    #[inline]
    pub(super) fn local(&self, slot: u32) -> Option<Value> {
        self.frame.slots.get(slot as usize).and_then(contents)
    }

    /// Tries for the value without making one. Nothing here has an effect, so a miss costs only the
    /// attempt.
    #[inline(always)]
    pub(super) fn number(&self, expr: &Expr) -> Number {
        let value = match &expr.kind {
            ExprKind::Const(value) => Some(value),
            ExprKind::Name { slot: Slot::Local(slot), .. } => self.frame.slots.get(*slot as usize),
            ExprKind::Call { notation: Notation::Operator(symbol), args, .. } => {
                return self.operation(symbol, args);
            }
            _ => None,
        };
        if let Some(Value::Scalar(scalar)) = value { Number::of(scalar) } else { Number::MISS }
    }

    #[inline(never)]
    fn operation(&self, symbol: &str, args: &[Expr]) -> Number {
        let [left, right] = args else { return Number::MISS };
        // Chains lean left, so starting on the right finds a miss soonest.
        let right = self.number(right);
        match symbol.as_bytes() {
            _ if right.is_miss() => right,
            b"[]" => self.element(left, right).as_ref().map_or(Number::MISS, Number::of),
            _ => self.number(left).apply(symbol, right),
        }
    }

    /// An element of a vector that is in a variable.
    #[inline]
    fn element(&self, vector: &Expr, position: Number) -> Option<Scalar> {
        Some(self.local_vector(vector)?.get(position.position()?))
    }

    #[inline(always)]
    fn local_vector(&self, vector: &Expr) -> Option<&Column> {
        let ExprKind::Name { slot: Slot::Local(slot), .. } = vector.kind else { return None };
        self.frame.slots.get(slot as usize)?.as_vector().filter(|column| column.is_flat())
    }

    /// Adds `x[i]` where `x` is a vector in a variable, which is what the arguments of a call in a
    /// loop mostly are.
    #[inline(always)]
    pub(super) fn push_element(&self, expr: &Expr, values: &mut Vec<Value>) -> Option<()> {
        let ExprKind::Call { notation: Notation::INDEX, args, .. } = &expr.kind else {
            return None;
        };
        let [vector, position] = args.as_slice() else { return None };
        let (column, row) = (self.local_vector(vector)?, self.number(position).position()?);
        // A value that is made in its place is much cheaper than one that is returned and then
        // moved.
        let place = values.push_mut(Value::Nothing);
        let mut put =
            |scalar: Scalar| std::mem::forget(std::mem::replace(place, Value::Scalar(scalar)));
        match (column.data(), column.ty()) {
            (Data::F64(all), ty) if row < all.len() => put(Scalar::Float(ty, all[row])),
            (Data::I64(all), ty) if row < all.len() => put(all[row].to_scalar(ty)),
            (Data::I32(all), ty) if row < all.len() => put(all[row].to_scalar(ty)),
            (Data::Symbol(all), _) if row < all.len() => put(Scalar::Symbol(all[row])),
            _ => put(column.get(row)),
        }
        Some(())
    }

    fn general(&mut self, expr: &Expr) -> Result<Value> {
        let outcome = match &expr.kind {
            ExprKind::Const(value) => Ok(value.clone()),
            ExprKind::Name { name, slot } => self.look_up(name, slot),
            ExprKind::Call { callee, args, notation: Notation::Operator(symbol) }
                if args.len() == 2 =>
            {
                self.binary(symbol, callee, args)
            }
            ExprKind::Call { callee, args, .. } => self.call_written(callee, args, &expr.span),
            _ => self.compound(expr),
        };
        outcome.map_err(|error| error.at(&expr.span))
    }

    fn binary(&mut self, symbol: &str, callee: &Expr, args: &[Expr]) -> Result<Value> {
        if symbol == "[]"
            && let Some(element) = self.element(&args[0], self.number(&args[1]))
        {
            return Ok(element.into());
        }
        // The attempt in registers has missed somewhere along the chain, and trying each link again
        // would be quadratic.
        let left = if let ExprKind::Call { .. } = args[0].kind {
            self.general(&args[0])?
        } else {
            self.value(&args[0])?
        };
        let mut operands = [left, self.value(&args[1])?];
        if let [Value::Scalar(x), Value::Scalar(y)] = &operands
            && let Some(result) = Number::of(x).apply(symbol, Number::of(y)).scalar()
        {
            return Ok(result.into());
        }
        match callee.as_constant() {
            Some(Value::Function(function)) => self.invoke(function, &mut operands, args),
            _ => self.value(callee).and_then(|callee| self.call_value(&callee, &mut operands)),
        }
    }

    /// The rarer forms, kept apart so that the common ones need little stack.
    #[inline(never)]
    fn compound(&mut self, expr: &Expr) -> Result<Value> {
        match &expr.kind {
            ExprKind::Member { base, name } => self.value(base)?.member(name),
            ExprKind::Alias { value, .. } => self.value(value),
            ExprKind::Vector(items) => Value::collect(self.elements(items)?),
            ExprKind::Tuple(items) => Ok(Value::tuple(self.elements(items)?)),
            ExprKind::Query(query) => sql::execute(self, query),
            ExprKind::Conditional(parts) => match self.value(&parts[0])? {
                condition @ Value::Scalar(_) => {
                    self.value(&parts[if condition.is_true()? { 1 } else { 2 }])
                }
                condition => {
                    let mut args = [condition, self.value(&parts[1])?, self.value(&parts[2])?];
                    self.call_builtin(Intrinsic::Iif, &mut args)
                }
            },
            ExprKind::Partial { callee, args } => self.partial(callee, args),
            ExprKind::Quote(code) => self.quote(code),
            ExprKind::Keyword { name, .. } => bail!("the keyword {name} cannot be used here"),
            ExprKind::Star(_) => bail!("`*` stands for columns only inside a query"),
            ExprKind::Const(_) | ExprKind::Name { .. } | ExprKind::Call { .. } => self.value(expr),
        }
    }

    fn elements(&mut self, items: &[Expr]) -> Result<Vec<Value>> {
        let element =
            |item| self.value(item).map(|value| if value.is_void() { Value::NULL } else { value });
        items.iter().map(element).collect()
    }

    pub(super) fn call_builtin(
        &mut self,
        intrinsic: Intrinsic,
        args: &mut [Value],
    ) -> Result<Value> {
        self.invoke(&self.intrinsic(intrinsic), args, &[])
    }

    /// A variable, a shared object or a function.
    pub(super) fn look_up(&mut self, name: &Name, slot: &Slot) -> Result<Value> {
        match self.object(name, slot) {
            Some(value) => Ok(value),
            None => {
                let function = self.namespace.read().resolve(name)?;
                function.map(Value::Function).ok_or_else(|| self.unknown(name))
            }
        }
    }

    /// Makes metacode. It takes the present values of the function's variables along, since it may
    /// outlive them.
    fn quote(&mut self, code: &Expr) -> Result<Value> {
        let mut code = code.clone();
        code.rewrite(&mut |part| {
            match &mut part.kind {
                ExprKind::Name { slot, .. } if let Slot::Local(local) = *slot => {
                    *slot = self
                        .local(local)
                        .map_or(Slot::Session, |value| Slot::Captured(Arc::new(value)));
                }
                ExprKind::Quote(inner) => part.kind = ExprKind::Const(self.quote(inner)?),
                _ => {}
            }
            Ok(())
        })?;
        code.expand_macros(&|name| {
            let local = self.slot_named(name).and_then(|slot| self.local(slot as u32));
            local.or_else(|| self.global(name)).ok_or_else(|| self.unknown(name))
        })?;
        Ok(code.into())
    }

    /// The outcome of a condition. `&&` and `||` stop as soon as it is known.
    #[inline]
    pub(super) fn holds(&mut self, condition: &Expr) -> Result<bool> {
        match self.number(condition).is_true() {
            Some(outcome) => Ok(outcome),
            None => self.holds_in_general(condition),
        }
    }

    fn holds_in_general(&mut self, condition: &Expr) -> Result<bool> {
        match &condition.kind {
            ExprKind::Call { notation: Notation::Operator("&&"), args, .. } => {
                Ok(self.holds_in_general(&args[0])? && self.holds(&args[1])?)
            }
            ExprKind::Call { notation: Notation::Operator("||"), args, .. } => {
                Ok(self.holds_in_general(&args[0])? || self.holds(&args[1])?)
            }
            _ => self.value(condition)?.is_true().map_err(|error| error.at(&condition.span)),
        }
    }
}
