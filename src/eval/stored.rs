//! Defining functions again from their stored text.

use super::Session;
use super::lower::Lowerer;
use super::namespace::{Namespace, SharedNamespace};
use super::session::parse;
use crate::error::{Result, bail};
use crate::function::Function;
use crate::runtime::library::Definition;
use crate::syntax::ast::{Statement, StatementKind};

impl Session {
    /// Each function has a namespace of its own, with just the names that it had when it was
    /// stored. All are declared before any is lowered, since they may call each other.
    pub(super) fn define_all(&mut self, definitions: &[Definition]) -> Result<Vec<Function>> {
        let (mut functions, mut parsed) = (Vec::new(), Vec::new());
        for definition @ Definition { name, text, .. } in definitions {
            let (source, statements) = parse(&format!("<stored {name}>"), text.as_bytes())?;
            let [Statement { kind: StatementKind::Definition(function), .. }] = &statements[..]
            else {
                bail!("the text of {name} is not the definition of a function")
            };
            let module = name.rsplit_once("::").map(|(module, _)| module);
            let namespace = SharedNamespace::new(Namespace::new(module, None).into());
            name_called(&namespace, definition, &functions);
            let mut lowerer = Lowerer::new(self, source.clone(), namespace.clone());
            functions.push(Function::Script(lowerer.declare_function(function)?));
            parsed.push((source, statements, namespace));
        }
        for (definition, (source, statements, namespace)) in definitions.iter().zip(parsed) {
            name_called(&namespace, definition, &functions);
            Lowerer::new(self, source, namespace).statement(&statements[0], &mut Vec::new())?;
        }
        Ok(functions)
    }
}

/// Puts the functions that a definition calls in its namespace, as far as they are declared.
fn name_called(namespace: &SharedNamespace, definition: &Definition, declared: &[Function]) {
    let own_name = definition.name.rsplit("::").next();
    for (name, place) in definition.calls.iter().filter(|call| Some(&*call.0) != own_name) {
        if let Some(called) = declared.get(*place) {
            namespace.write().functions.insert(name.as_str().into(), called.clone());
        }
    }
}
