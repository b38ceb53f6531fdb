//! Function views: functions in the home folder, which every session has.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::checksummed::Format;
use super::stored_function::StoredFunction;
use super::stored_list::StoredList;
use crate::error::{Result, bail};
use crate::function::{Function, Host};
use crate::runtime::Runtime;

const VIEWS: StoredList = StoredList {
    file: "function.views",
    format: Format { magic: *b"VQFV", version: 1, name: "list of function views" },
};
/// A `.dom` file, whose body is the module's text.
pub const SAVED_MODULE: Format = Format { magic: *b"VQMD", version: 1, name: "saved module" };

/// One function view, as it is stored.
#[derive(Serialize, Deserialize)]
pub struct View {
    pub name: String,
    /// Local time in nanoseconds.
    pub created: i64,
    pub function: StoredFunction,
}

pub fn all(runtime: &Runtime) -> Result<Vec<View>> {
    VIEWS.read(&runtime.home)
}

/// Reads the views, if the node has not yet. One that cannot be read must not stop every script,
/// least of all the one that would drop it.
pub fn load(host: &mut dyn Host) {
    let runtime = host.runtime().clone();
    if runtime.library.has_views.swap(true, Relaxed) {
        return;
    }
    let views = all(&runtime).inspect_err(|error| host.warn(&error.to_string()));
    for View { name, function, .. } in views.unwrap_or_default() {
        match function.define(host) {
            Ok(function) => _ = runtime.library.views.write().insert(name.into(), function),
            Err(error) => host.warn(&format!("the function view {name} is left out: {error}")),
        }
    }
}

/// Adds all the functions or none. A view that is there already must be the same.
pub fn add(host: &mut dyn Host, functions: &[Function]) -> Result<()> {
    let (runtime, mut new, mut defined) = (host.runtime().clone(), Vec::new(), Vec::new());
    for function in functions {
        host.poll()?;
        let (name, stored) = (function.name(), StoredFunction::of(host, function)?);
        defined.push((name.into(), stored.define(host)?));
        new.push(View {
            name: name.into(),
            created: runtime.clock.local_nanos(),
            function: stored,
        });
    }
    let add = |views: &mut Vec<View>| {
        for view in new {
            match views.iter().find(|old| old.name == view.name) {
                None => views.push(view),
                Some(old) if old.function.has_text_of(&view.function) => {}
                Some(_) => bail!(
                    "the function view {} already exists: drop it with dropFunctionView first",
                    view.name
                ),
            }
        }
        Ok(())
    };
    VIEWS.change(&runtime.home, add, |()| runtime.library.views.write().extend(defined))
}

/// Tells how many were removed.
pub fn remove(runtime: &Runtime, is_chosen: &dyn Fn(&str) -> bool) -> Result<usize> {
    if !all(runtime)?.iter().any(|view| is_chosen(&view.name)) {
        return Ok(0);
    }
    let remove =
        |views: &mut Vec<View>| Ok(views.extract_if(.., |own| is_chosen(&own.name)).count());
    VIEWS.change(&runtime.home, remove, |_| {
        runtime.library.views.write().retain(|name, _| !is_chosen(name))
    })
}
