//! Fingerprints of what an engine's code is bound to: the script functions that it calls, and the
//! variables that it reads. State that was saved under others would have another meaning.

use std::collections::BTreeMap;
use std::sync::Arc;

use md5::{Digest, Md5};

use crate::column::{Column, Scalar, same_name};
use crate::function::{Function, Host, ScriptFunction};
use crate::ir::{Expr, ExprKind, Notation, Slot, Stmt, StmtKind};
use crate::value::Value;

/// A digest under each description, such as `the function factor`.
pub type Fingerprints = BTreeMap<String, String>;

/// The fingerprints for the metacode among an engine's arguments, in which `columns` hide
/// variables.
pub fn fingerprints(host: &mut dyn Host, args: &[Value], columns: &[String]) -> Fingerprints {
    let mut reader = Reader { host, columns, found: Fingerprints::new(), functions: Vec::new() };
    for arg in args.iter().filter(|arg| matches!(arg, Value::Code(_) | Value::Tuple(_))) {
        reader.value(arg, &mut Md5::new());
    }
    reader.found
}

/// Layout, comments and the names of local variables are no part of a digest.
struct Reader<'a> {
    host: &'a mut dyn Host,
    columns: &'a [String],
    found: Fingerprints,
    /// The named functions met so far, which a recursion would meet again.
    functions: Vec<Arc<ScriptFunction>>,
}

fn word(digest: &mut Md5, word: impl AsRef<[u8]>) {
    digest.update((word.as_ref().len() as u64).to_le_bytes());
    digest.update(word);
}

fn scalar(digest: &mut Md5, scalar: &Scalar) {
    word(digest, scalar.ty().to_string());
    match scalar {
        Scalar::Int(_, number) => word(digest, number.to_le_bytes()),
        Scalar::Float(_, number) => word(digest, number.to_le_bytes()),
        Scalar::Wide(_, number) => word(digest, number.get().to_le_bytes()),
        _ => word(digest, scalar.as_bytes().unwrap_or_default()),
    }
}

impl Reader<'_> {
    fn note(&mut self, description: String, digest: Md5) {
        let text = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        // Metacode from two scopes may have two variables of one name.
        let known = self.found.entry(description).or_default();
        if !known.contains(&text) {
            known.push_str(&text);
        }
    }

    /// The description is listed first, since metacode in the value may lead back to it.
    fn note_value(&mut self, description: String, value: &Value) {
        self.found.entry(description.clone()).or_default();
        let mut digest = Md5::new();
        self.value(value, &mut digest);
        self.note(description, digest);
    }

    fn column(&mut self, column: &Column, digest: &mut Md5) {
        (0..column.len()).for_each(|row| self.value(&Value::cell(column, row), digest));
    }

    fn value(&mut self, value: &Value, digest: &mut Md5) {
        word(digest, value.describe());
        match value {
            Value::Scalar(own) => scalar(digest, own),
            Value::Vector(column) | Value::Pair(column) => self.column(column, digest),
            Value::Matrix(matrix) => {
                word(digest, (matrix.rows as u64).to_le_bytes());
                self.column(&matrix.values, digest);
            }
            Value::Tuple(tuple) => tuple.items.iter().for_each(|item| self.value(item, digest)),
            Value::Function(function) => self.function(function, digest),
            Value::Code(code) => self.expression(&mut Expr::clone(code), digest),
            // An engine sees these as they are at each row, so they are data and not code.
            Value::Table(_) | Value::Dict(_) | Value::Set(_) | Value::Object(_) => {}
            Value::Nothing => {}
        }
    }

    fn function(&mut self, function: &Function, digest: &mut Md5) {
        word(digest, function.name());
        match function {
            Function::Builtin(_) => {}
            Function::Partial(partial) => {
                self.function(&partial.function, digest);
                partial.args.iter().for_each(|arg| self.value(arg, digest));
            }
            Function::Script(script) if self.functions.iter().any(|f| Arc::ptr_eq(f, script)) => {}
            Function::Script(script) if script.name.is_empty() => self.definition(script, digest),
            Function::Script(script) => {
                self.functions.push(script.clone());
                let mut own = Md5::new();
                self.definition(script, &mut own);
                self.note(format!("the function {}", script.name), own);
            }
        }
    }

    fn definition(&mut self, function: &ScriptFunction, digest: &mut Md5) {
        word(digest, [function.aggregate.into(), function.stateful.into()]);
        for parameter in &function.parameters {
            self.value(parameter.default.as_ref().unwrap_or(&Value::Nothing), digest);
        }
        for class in function.class.iter().flat_map(|class| class.lineage()) {
            for (name, declared) in &class.attributes {
                word(digest, format!("{name} {declared}"));
            }
            for method in class.initialiser.iter().chain(class.methods.values()) {
                self.function(method, digest);
            }
        }
        let statements = function.body().map(|body| body.statements.clone());
        for mut statement in statements.unwrap_or_default() {
            outline(&statement, digest);
            statement.visit_expressions(&mut |code| self.expression(code, digest));
        }
    }

    fn expression(&mut self, code: &mut Expr, digest: &mut Md5) {
        self.entry(code);
        match &code.kind {
            ExprKind::Const(value) => self.value(value, digest),
            ExprKind::Name { slot: Slot::Local(slot), .. } => word(digest, slot.to_le_bytes()),
            ExprKind::Name { name, slot } => {
                word(digest, &**name);
                self.name(name, slot);
            }
            ExprKind::Member { name, .. } | ExprKind::Keyword { name, .. } => word(digest, &**name),
            ExprKind::Query(_) | ExprKind::Quote(_) | ExprKind::Star(_) => {
                word(digest, code.to_string());
            }
            ExprKind::Call { .. } => word(digest, "call"),
            ExprKind::Partial { .. } => word(digest, "partial"),
            ExprKind::Alias { .. } => word(digest, "alias"),
            ExprKind::Vector(_) => word(digest, "vector"),
            ExprKind::Tuple(_) => word(digest, "tuple"),
            ExprKind::Conditional(_) => word(digest, "conditional"),
        }
        for part in code.parts_mut() {
            self.expression(part, digest);
        }
        word(digest, "end");
    }

    /// An entry of a dictionary under a fixed key is read once, when the code is bound.
    fn entry(&mut self, code: &Expr) {
        let (container, key) = match &code.kind {
            ExprKind::Member { base, name } => (&**base, Value::from(&**name)),
            ExprKind::Call { args, notation: Notation::INDEX, .. }
                if let [container, key] = &args[..]
                    && let Some(key) = self.fixed(key) =>
            {
                (container, key)
            }
            _ => return,
        };
        let description = format!("the entry {code}");
        if let Some(dict @ Value::Dict(_)) = self.fixed(container)
            && let Ok(entry) = dict.index(&[key])
            && !self.found.contains_key(&description)
        {
            self.note_value(description, &entry);
        }
    }

    /// The value of a constant, or of a variable around the engine's code.
    fn fixed(&mut self, code: &Expr) -> Option<Value> {
        match &code.kind {
            ExprKind::Const(value) => Some(value.clone()),
            ExprKind::Name { slot: Slot::Local(_), .. } => None,
            ExprKind::Name { name, slot } if !self.is_column(name) => self.host.object(name, slot),
            _ => None,
        }
    }

    fn is_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| same_name(column, name))
    }

    fn name(&mut self, name: &str, slot: &Slot) {
        let description = format!("the variable {name}");
        let is_column = self.is_column(name);
        match self.host.object(name, slot).filter(|_| !is_column) {
            Some(Value::Table(_) | Value::Dict(_) | Value::Set(_) | Value::Object(_)) => {}
            // Metacode in a variable may name that variable.
            Some(Value::Code(_) | Value::Tuple(_)) if self.found.contains_key(&description) => {}
            Some(value) => self.note_value(description, &value),
            None if is_column => {}
            None => {
                if let Some(function) = self.host.function(name) {
                    self.function(&function, &mut Md5::new());
                }
            }
        }
    }
}

/// The statement without its expressions.
fn outline(statement: &Stmt, digest: &mut Md5) {
    let (kind, blocks): (String, Vec<&Vec<Stmt>>) = match &statement.kind {
        StmtKind::If { arms, otherwise } => {
            ("if".into(), arms.iter().map(|arm| &arm.1).chain([otherwise]).collect())
        }
        StmtKind::For { slot, body, .. } => (format!("for {slot}"), vec![body]),
        StmtKind::DoWhile { body, .. } => ("do".into(), vec![body]),
        StmtKind::Try { body, slot, handler } => (format!("try {slot}"), vec![body, handler]),
        StmtKind::Timer { body, .. } => ("timer".into(), vec![body]),
        StmtKind::Reference { slot, .. } => (format!("reference {slot}"), vec![]),
        StmtKind::Assign { .. } | StmtKind::Update { .. } => ("assign".into(), vec![]),
        StmtKind::Unpack { .. } => ("unpack".into(), vec![]),
        StmtKind::Expr(_) => ("evaluate".into(), vec![]),
        StmtKind::Return(_) => ("return".into(), vec![]),
        StmtKind::Break => ("break".into(), vec![]),
        StmtKind::Continue => ("continue".into(), vec![]),
        StmtKind::Throw(_) => ("throw".into(), vec![]),
        StmtKind::Assert { .. } => ("assert".into(), vec![]),
    };
    word(digest, kind);
    for block in blocks {
        block.iter().for_each(|inner| outline(inner, digest));
        word(digest, "end");
    }
}
