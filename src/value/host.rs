//! How the lower layers call back into the evaluator.

use std::sync::Arc;

use super::{Error, Expr, Function, Result, Value, World};

/// A running session.
pub trait Host {
    fn world(&self) -> &Arc<World>;

    /// Calls a function. The arguments may be moved out of the slice.
    fn call(&mut self, function: &Function, args: &mut [Value]) -> Result<Value>;

    /// Evaluates code in the scope of the running function, or of the session if none is running.
    fn evaluate(&mut self, code: &Expr) -> Result<Value>;

    /// A built-in or script function.
    fn function(&self, name: &str) -> Option<Function>;

    /// A session for a handler or a job: the same world, functions and output, and no variables.
    fn fork(&self) -> Box<dyn Host + Send>;

    fn print(&mut self, text: &str) -> Result<()>;

    /// Tells the user, on standard error, of something that is not a failure.
    fn warn(&mut self, message: &str);

    /// Shows an error that has no caller to catch it, such as a handler's, and makes the run fail.
    fn report(&mut self, error: &Error);

    /// Fails if the user has interrupted the run or memory is exhausted. Long loops call it.
    fn poll(&mut self) -> Result<()>;
}
