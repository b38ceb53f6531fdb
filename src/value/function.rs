//! Functions as values.

use std::sync::Arc;

use super::{Builtin, Class, Name, Value};

#[derive(Debug, Clone)]
pub enum Function {
    Builtin(&'static Builtin),
    Script(Arc<ScriptFunction>),
    Partial(Arc<Partial>),
}

/// A function written in script.
#[derive(Debug)]
pub struct ScriptFunction {
    pub name: Name,
    /// Declared with `defg`.
    pub aggregate: bool,
    /// Declared with `@state`.
    pub stateful: bool,
}

/// `function{a, , b}`. A `Nothing` among `args` is filled by the call.
#[derive(Debug)]
pub struct Partial {
    pub function: Function,
    pub args: Vec<Value>,
}

impl Function {
    pub fn name(&self) -> &str {
        match self {
            Function::Builtin(builtin) => builtin.name(),
            Function::Script(function) => &function.name,
            Function::Partial(partial) => partial.function.name(),
        }
    }

    pub fn class(&self) -> Class {
        match self {
            Function::Builtin(builtin) => builtin.class,
            Function::Script(function) if function.aggregate => Class::Aggregate,
            Function::Script(_) => Class::General,
            Function::Partial(partial) => partial.function.class(),
        }
    }
}
