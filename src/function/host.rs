//! How the lower layers call back into the evaluator.

use std::sync::Arc;

use super::{Function, Intrinsic};
use crate::error::{Error, Result};
use crate::ir::{Expr, Name, Slot};
use crate::runtime::Runtime;
use crate::runtime::clients::Client;
use crate::runtime::library::{Definition, Module, ModuleSearch};
use crate::value::Value;

/// The stack that a thread needs to run scripts. Only the part in use takes memory.
pub const STACK_BYTES: usize = 256 << 20;

/// How a case of a unit-test file went.
pub struct Verdict {
    pub case: String,
    pub failures: Vec<Error>,
}

/// A running session, as what evaluates code and takes its output.
pub trait Host {
    fn runtime(&self) -> &Arc<Runtime>;

    /// Calls a function. The arguments may be moved out of the slice; those that it changes in
    /// place are left there.
    fn call(&mut self, function: &Function, args: &mut [Value]) -> Result<Value>;

    /// Evaluates code in the scope of the running function, or of the session if none is running.
    fn evaluate(&mut self, code: &Expr) -> Result<Value>;

    /// A built-in or script function.
    fn function(&self, name: &str) -> Option<Function>;

    /// A built-in by its name, whatever the script has defined.
    fn builtin(&self, name: &str) -> Result<Function>;

    /// A built-in by its identity, whatever the script has defined.
    fn intrinsic(&self, intrinsic: Intrinsic) -> Function;

    /// A session for a handler or a job: the same runtime, functions and output, and no variables.
    fn fork(&self) -> Box<dyn Host + Send>;

    fn print(&mut self, text: &str) -> Result<()>;

    /// Tells the user, on standard error, of something that is not a failure.
    fn warn(&mut self, message: &str);

    /// Writes a line of the log, which is standard error.
    fn log(&mut self, line: &str);

    /// Shows an error that has no caller to catch it, such as a handler's, and makes the run fail.
    fn report(&mut self, error: &Error);

    /// Fails if the user has interrupted the run or memory is exhausted. Long loops call it.
    fn poll(&mut self) -> Result<()>;

    /// Lets jobs and timers run, on either clock, until the condition holds or fails.
    fn wait_until(&mut self, condition: &dyn Fn() -> Result<bool>) -> Result<()>;

    /// The variable or shared object that a name in running code means.
    fn object(&self, name: &str, slot: &Slot) -> Option<Value>;

    fn session(&self) -> &dyn SessionControl;

    fn session_mut(&mut self) -> &mut dyn SessionControl;
}

/// The names and scripts of a session, which only the functions that manage one need.
pub trait SessionControl {
    /// How many rows the session's last `insert`, `update` or `delete` matched.
    fn matched_rows(&mut self) -> &mut usize;

    /// The catalog that `use catalog` has chosen, or an empty name.
    fn catalog(&mut self) -> &mut String;

    /// The client whose session this is, or whose session made this handler or job.
    fn owner(&self) -> Option<Arc<Client>>;

    /// Runs a script among the session's variables, and gives the value of its last statement.
    fn run_script(&mut self, name: &str, script: &[u8]) -> Result<Value>;

    /// As `run_script`, with some variables that last for this script only. After an `insert`,
    /// `update` or `delete` it gives the number of rows.
    fn run_sql(&mut self, script: &str, variables: Vec<(String, Value)>) -> Result<Value>;

    /// Runs the cases of a unit-test file in a session of their own.
    fn run_tests(&mut self, name: &str, script: &[u8]) -> Result<Vec<Verdict>>;

    /// Reads an expression as metacode, after loading `modules`.
    fn parse(&mut self, text: &str, modules: &[String]) -> Result<Expr>;

    /// The variables of the session, oldest first.
    fn variables(&self) -> Vec<(Name, Value)>;

    fn variable(&self, name: &str) -> Option<Value>;

    /// Removes a variable of the running function, or else of the session, and tells whether there
    /// was one.
    fn remove_variable(&mut self, name: &str) -> bool;

    /// The functions that the session has defined or imported.
    fn script_functions(&self) -> Vec<Function>;

    fn remove_function(&mut self, name: &str) -> bool;

    /// Gives a task a function or a variable that the driver has under this name.
    fn adopt_function(&mut self, name: Name, function: Function);

    fn adopt_variable(&mut self, name: &str, value: Value);

    /// Makes the next `use` of each module read its file again.
    fn forget_modules(&mut self);

    /// The name after `module` in a script that has no syntax error.
    fn declared_module(&self, script: &str) -> Result<Option<String>>;

    /// Reads a module afresh, and imports nothing into the session.
    fn read_module(&mut self, name: &str, search: ModuleSearch) -> Result<Module>;

    /// Makes functions from their stored text, and gives none of them a name in the session.
    fn define_stored(&mut self, definitions: &[Definition]) -> Result<Vec<Function>>;
}
