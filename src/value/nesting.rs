//! Keeps values that hold values from exhausting the stack.

use std::cell::{Cell, RefCell};

use super::{Dict, Instance, Tuple, Value};
use crate::error::{Result, bail};
use crate::function::{Function, Partial};

/// How deeply values, and the operators of one expression, may nest.
pub const MAX_DEPTH: usize = 2000;

impl Value {
    /// What a variable or a container stores when it is given this value.
    ///
    /// A dictionary or set that something else still holds is copied, because assignment copies. A
    /// shared one is not.
    #[inline]
    pub fn stored(self) -> Result<Value> {
        Ok(match self {
            Value::Nothing => Value::NULL,
            Value::Set(set) if !set.is_unique() => Value::from(set.read().clone()),
            Value::Dict(_) if self.is_shared() => self,
            Value::Dict(dict) if !dict.is_unique() => {
                return Value::from(dict.read().clone()).stored();
            }
            Value::Tuple(_) | Value::Dict(_) | Value::Function(_)
                if self.is_too_deep(0, &mut (4 * MAX_DEPTH)) =>
            {
                bail!("the value is nested too deeply: the depth limit is {MAX_DEPTH}")
            }
            other => other,
        })
    }

    /// Looks at a bounded number of parts, so that storing a large value stays cheap.
    fn is_too_deep(&self, depth: usize, budget: &mut usize) -> bool {
        const WIDTH: usize = 16;
        if depth > MAX_DEPTH || *budget == 0 {
            return depth > MAX_DEPTH;
        }
        let mut any = |parts: &mut dyn Iterator<Item = &Value>| {
            *budget -= 1;
            parts.take(WIDTH).any(|part| part.is_too_deep(depth + 1, budget))
        };
        match self {
            Value::Tuple(tuple) => any(&mut tuple.items.iter()),
            Value::Dict(dict) => {
                dict.try_read().is_some_and(|dict| any(&mut dict.entries.values()))
            }
            Value::Function(Function::Partial(partial)) => {
                any(&mut std::iter::once(&Value::Function(partial.function.clone()))
                    .chain(&partial.args))
            }
            _ => false,
        }
    }

    fn holds_values(&self) -> bool {
        matches!(
            self,
            Value::Tuple(_)
                | Value::Dict(_)
                | Value::Function(_)
                | Value::Table(_)
                | Value::Code(_)
                | Value::Object(_)
        )
    }
}

thread_local! {
    static DROP_DEPTH: Cell<usize> = const { Cell::new(0) };
    static POSTPONED: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) };
}

/// Frees values. Below some depth it hands them to the outermost call, since the check on storing
/// is not exhaustive.
fn release(values: impl Iterator<Item = Value>) {
    const DIRECT_DEPTH: usize = 64;
    let depth = DROP_DEPTH.get();
    if depth == DIRECT_DEPTH {
        let deep: Vec<Value> = values.filter(Value::holds_values).collect();
        let _ = POSTPONED.try_with(|postponed| postponed.borrow_mut().extend(deep));
        return;
    }
    DROP_DEPTH.set(depth + 1);
    values.for_each(drop);
    while depth == 0
        && POSTPONED
            .try_with(|postponed| postponed.borrow_mut().pop())
            .is_ok_and(|next| next.is_some())
    {}
    DROP_DEPTH.set(depth);
}

impl Drop for Tuple {
    fn drop(&mut self) {
        release(self.items.drain(..));
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        release(self.entries.drain(..).map(|(_, value)| value));
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        release(self.values.get_mut().drain(..));
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        release(self.args.drain(..));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_very_deep_value_is_freed_on_a_small_stack() {
        drop((0..200_000).fold(Value::NULL, |inner, _| Value::tuple(vec![inner])));
    }
}
