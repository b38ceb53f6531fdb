//! The tree walker: the value of an expression, as it is written.

use std::sync::Arc;

use super::Session;
use super::session::contents;
use crate::error::{Result, bail};
use crate::function::{Host, Intrinsic};
use crate::ir::{Expr, ExprKind, Name, Slot};
use crate::sql;
use crate::value::Value;

impl Session {
    pub(super) fn value(&mut self, expr: &Expr) -> Result<Value> {
        let outcome = match &expr.kind {
            ExprKind::Const(value) => Ok(value.clone()),
            ExprKind::Name { slot: Slot::Local(slot), .. }
                if let Some(value) = self.local(*slot) =>
            {
                Ok(value)
            }
            ExprKind::Name { name, slot } => self.look_up(name, slot),
            ExprKind::Call { callee, args, .. } => self.call_written(expr, callee, args),
            _ => self.compound(expr),
        };
        outcome.map_err(|error| error.at(&expr.span))
    }

    #[inline]
    pub(super) fn local(&self, slot: u32) -> Option<Value> {
        self.slots().get(slot as usize).and_then(contents)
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
                    let mut values = [condition, self.value(&parts[1])?, self.value(&parts[2])?];
                    self.conditional(&mut values)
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
        items.iter().map(|item| self.value(item).map(as_element)).collect()
    }

    /// `condition ? a : b`, given the three values.
    pub(super) fn conditional(&mut self, parts: &mut [Value]) -> Result<Value> {
        match &parts[0] {
            condition @ Value::Scalar(_) => {
                let chosen = if condition.is_true()? { 1 } else { 2 };
                Ok(std::mem::take(&mut parts[chosen]))
            }
            _ => self.call_builtin(Intrinsic::Iif, parts),
        }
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
}

/// A value as an item of a vector or a tuple.
pub(super) fn as_element(value: Value) -> Value {
    if value.is_void() { Value::NULL } else { value }
}
