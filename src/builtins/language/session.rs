//! Output, and the variables, functions and scripts of the session.

use crate::value::{Call, Fit, Result, Value, builtins};

builtins! {
    /// Shows each value on a line of its own.
    "print([X...])", Effect, print;
}

fn print(call: &mut Call) -> Result<Value> {
    call.args.iter().try_for_each(|value| call.host.print(&value.show(Fit::ALL)?))?;
    Ok(Value::Nothing)
}
