//! Frees recursive functions. A function holds those that it calls, so counting references alone
//! never would.
//!
//! A function is garbage if every reference to it is in the body of garbage. Bodies are locked
//! while references are counted, and a call keeps its body locked, so no thread can meanwhile get
//! from one function to another.

use std::sync::{Arc, Weak};

use ahash::AHashMap;
use parking_lot::Mutex;

use super::{Body, Function, ScriptFunction};
use crate::ir::{Expr, ExprKind, Slot};
use crate::value::Value;

/// A collection runs when there are this many suspects, and twice as many as survived the last.
const FEWEST_SUSPECTS: usize = 32;

struct Suspects {
    functions: Vec<Weak<ScriptFunction>>,
    survivors: usize,
}

static SUSPECTS: Mutex<Suspects> = Mutex::new(Suspects { functions: Vec::new(), survivors: 0 });

/// Notes a function that was referred to before it had a body. Every cycle has one.
pub fn suspect(function: &Arc<ScriptFunction>) {
    let mut suspects = SUSPECTS.lock();
    suspects.functions.push(Arc::downgrade(function));
    if suspects.functions.len() >= FEWEST_SUSPECTS.max(2 * suspects.survivors) {
        drop(take_garbage(&suspects.functions));
        suspects.functions.retain(|function| function.strong_count() > 0);
        suspects.survivors = suspects.functions.len();
    }
}

/// The bodies of the functions that nothing can call any more.
fn take_garbage(suspects: &[Weak<ScriptFunction>]) -> Vec<Body> {
    // Each function that a suspect leads to, once. The list does not move its items, so they can
    // stay locked.
    let (functions, mut numbers) = (boxcar::Vec::new(), AHashMap::new());
    let mut number_of = |function: &Arc<ScriptFunction>| {
        *numbers.entry(Arc::as_ptr(function)).or_insert_with(|| functions.push(function.clone()))
    };
    suspects.iter().filter_map(Weak::upgrade).for_each(|function| _ = number_of(&function));
    let (mut bodies, mut callees) = (Vec::new(), Vec::new());
    while let Some(function) = functions.get(bodies.len()) {
        // A function that is running cannot be locked. Its references are then not counted, which
        // keeps its callees.
        let (mut body, mut own) = (function.lock_body(), Vec::new());
        if let Some(Some(body)) = body.as_deref_mut() {
            body.visit_functions(&mut |callee| own.push(number_of(callee)));
        }
        bodies.push(body);
        callees.push(own);
    }
    // The list itself has one reference to each.
    let mut explained = vec![1; bodies.len()];
    callees.iter().flatten().for_each(|&callee| explained[callee] += 1);
    let mut live: Vec<usize> =
        (0..bodies.len()).filter(|&at| Arc::strong_count(&functions[at]) > explained[at]).collect();
    let mut is_live = vec![false; bodies.len()];
    while let Some(at) = live.pop() {
        if !std::mem::replace(&mut is_live[at], true) {
            live.extend(&callees[at]);
        }
    }
    bodies
        .into_iter()
        .zip(is_live)
        .filter(|(_, is_live)| !is_live)
        .filter_map(|(body, _)| body?.take())
        .collect()
}

type Visit<'a> = dyn FnMut(&Arc<ScriptFunction>) + 'a;

impl Body {
    /// Visits each reference that only this body can reach. Missing one is safe: its function is
    /// then kept.
    fn visit_functions(&mut self, visit: &mut Visit) {
        // The bytecode has references of its own, and can be made again.
        self.compiled.take();
        for statement in &mut self.statements {
            statement.visit_expressions(&mut |code| visit_code(code, visit));
        }
    }
}

fn visit_code(code: &mut Expr, visit: &mut Visit) {
    match &mut code.kind {
        ExprKind::Const(value) => visit_value(value, visit),
        ExprKind::Name { slot: Slot::Captured(value), .. } => {
            Arc::get_mut(value).into_iter().for_each(|value| visit_value(value, visit))
        }
        ExprKind::Quote(inner) => {
            Arc::get_mut(inner).into_iter().for_each(|inner| visit_code(inner, visit))
        }
        _ => code.parts_mut().into_iter().for_each(|part| visit_code(part, visit)),
    }
}

fn visit_value(value: &mut Value, visit: &mut Visit) {
    match value {
        Value::Function(Function::Script(function)) => visit(function),
        Value::Code(code) => {
            Arc::get_mut(code).into_iter().for_each(|code| visit_code(code, visit))
        }
        _ => {}
    }
}
