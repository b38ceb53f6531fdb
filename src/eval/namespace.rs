//! Where functions are found: a session's or a module's own, those of the modules it uses, and the
//! built-ins.

use std::sync::Arc;

use ahash::{AHashSet, RandomState};
use indexmap::IndexMap;
use parking_lot::RwLock;

use super::Session;
use super::lower::Lowerer;
use crate::builtins;
use crate::error::{Error, ErrorKind, Result, bail};
use crate::function::{Function, ScriptFunction};
use crate::ir::Name;
use crate::runtime::library::Library;
use crate::syntax::ast::{Statement, StatementKind};

/// A namespace that a session shares with the functions defined in it.
pub type SharedNamespace = Arc<RwLock<Namespace>>;

pub fn is_dolphindb_function(name: &str) -> bool {
    include_str!("dolphindb_functions.txt")
        .split_ascii_whitespace()
        .any(|known| known == name.trim_start_matches(':'))
}

/// The functions and imports of a session or a module.
#[derive(Default, Clone)]
pub struct Namespace {
    /// The module's full name. A session has none.
    module: Option<Name>,
    /// The name in the file's `module` statement.
    pub declared_module: Option<Name>,
    pub functions: IndexMap<Name, Function, RandomState>,
    imports: IndexMap<Name, Arc<Namespace>, RandomState>,
    /// The functions that every session has, which come after all others.
    library: Option<Arc<Library>>,
    /// The names of the methods of its classes.
    pub methods: AHashSet<Name>,
}

impl Namespace {
    pub fn new(module: Option<&str>, library: Option<Arc<Library>>) -> Namespace {
        Namespace { module: module.map(Name::from), library, ..Namespace::default() }
    }

    pub fn is_module(&self) -> bool {
        self.module.is_some()
    }

    pub fn has_method(&self, name: &str) -> bool {
        self.methods.contains(name) || self.imports.values().any(|used| used.has_method(name))
    }

    /// Learns the methods that a script will define, since a function above a class may call them.
    pub fn expect_methods(&mut self, statements: &[Statement]) {
        for statement in statements {
            if let StatementKind::Class(class) = &statement.kind {
                let names = class.methods.iter().filter_map(|method| method.name.as_ref());
                self.methods.extend(names.map(|name| Name::from(&*name.text)));
            }
        }
    }

    /// Undoes a definition that has failed.
    pub fn put_back(&mut self, name: &str, before: Option<Function>) {
        match before {
            Some(before) => self.functions.insert(name.into(), before),
            None => self.functions.shift_remove(name),
        };
    }

    /// The full name of a function of this namespace, and the function if it is declared but has no
    /// body yet.
    pub fn declaration(&self, name: &str) -> (Name, Option<Arc<ScriptFunction>>) {
        let full_name =
            self.module.as_ref().map_or(name.into(), |module| format!("{module}::{name}").into());
        match self.functions.get(name) {
            Some(Function::Script(function)) if function.body().is_none() => {
                (full_name, Some(function.clone()))
            }
            _ => (full_name, None),
        }
    }

    pub fn resolve(&self, name: &str) -> Result<Option<Function>> {
        let everyones = || self.library.as_ref()?.find(name.trim_start_matches(':'));
        Ok(self.resolve_own(name)?.or_else(everyones))
    }

    fn resolve_own(&self, name: &str) -> Result<Option<Function>> {
        let builtin = |name| builtins::find(name).map(Function::Builtin);
        match name.rsplit_once("::") {
            // A stored function has those that it calls under their names as it wrote them.
            Some(_) if let Some(called) = self.functions.get(name) => Ok(Some(called.clone())),
            Some(("", name)) => Ok(builtin(name).or_else(|| self.functions.get(name).cloned())),
            Some((module, short)) => {
                let found = self
                    .module_named(module.trim_start_matches(':'))
                    .and_then(|module| module.functions.get(short));
                Ok(found.cloned().or_else(|| builtin(name)))
            }
            None if self.functions.contains_key(name) => Ok(self.functions.get(name).cloned()),
            None => {
                let mut found =
                    self.imports.values().filter_map(|module| module.functions.get(name));
                match (found.next(), found.next()) {
                    (Some(first), Some(second)) => {
                        bail!("{name} is ambiguous: write {first} or {second}")
                    }
                    (found, _) => Ok(found.cloned().or_else(|| builtin(name))),
                }
            }
        }
    }

    /// A module by its full name or its last parts. The modules that a used module uses count too.
    fn module_named(&self, name: &str) -> Option<&Namespace> {
        let matches = |full: &Name| {
            full.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
        };
        if self.module.iter().chain(&self.declared_module).any(matches) {
            return Some(self);
        }
        self.imports
            .get(name)
            .map(|module| &**module)
            .or_else(|| self.imports.values().find_map(|used| used.module_named(name)))
    }

    /// The functions of a module that it uses, and those of the modules which that one uses.
    pub fn module_functions(&self, name: &str) -> (Vec<Function>, Vec<Function>) {
        let Some(module) = self.imports.get(name) else { return Default::default() };
        let (mut used, mut seen, mut waiting) = (Vec::new(), AHashSet::new(), vec![module]);
        while let Some(user) = waiting.pop() {
            for (_, inner) in user.imports.iter().filter(|(name, _)| seen.insert(*name)) {
                used.extend(inner.functions.values().cloned());
                waiting.push(inner);
            }
        }
        (module.functions.values().cloned().collect(), used)
    }

    pub fn visible_functions(&self) -> impl Iterator<Item = (&Name, &Function)> {
        self.functions.iter().chain(self.imports.values().flat_map(|module| &module.functions))
    }
}

impl Session {
    /// `use name`
    pub(super) fn import(&mut self, name: &str, into: &SharedNamespace) -> Result<()> {
        let cached = self.runtime.modules.lock().get(name).cloned();
        let module = match cached.or_else(|| built_in_module(name)) {
            Some(module) => module,
            None if self.loading.iter().any(|outer| **outer == *name) => {
                bail!("modules use each other in a cycle: {} -> {name}", self.loading.join(" -> "))
            }
            None => {
                self.loading.push(name.into());
                let loaded = self.load_module(name);
                self.loading.pop();
                self.runtime
                    .modules
                    .lock()
                    .entry(name.into())
                    .insert_entry(Arc::new(loaded?))
                    .get()
                    .clone()
            }
        };
        into.write().imports.insert(name.into(), module);
        Ok(())
    }

    fn load_module(&mut self, name: &str) -> Result<Namespace> {
        let library = self.runtime.library.clone();
        let (file, text) = match (self.module_text(name), library.members(name)) {
            // The node may have the functions of a module whose file it lacks.
            (Err(error), members)
                if matches!(error.kind, ErrorKind::MissingModule) && !members.is_empty() =>
            {
                let functions = members.into_iter().collect();
                return Ok(Namespace { functions, ..Namespace::new(Some(name), None) });
            }
            (text, _) => text?,
        };
        let (source, statements) = super::session::parse(&file, &text)?;
        let namespace = SharedNamespace::new(Namespace::new(Some(name), Some(library)).into());
        namespace.write().expect_methods(&statements);
        let mut lowerer = Lowerer::new(self, source, namespace.clone());
        // Every function is declared before any is lowered, so their order in the file does not
        // matter.
        for statement in &statements {
            if let StatementKind::Definition(function) = &statement.kind {
                lowerer.declare_function(function)?;
            }
        }
        // A module is its definitions: other statements in the file are not run.
        for statement in &statements {
            if let StatementKind::Definition(_)
            | StatementKind::Class(_)
            | StatementKind::Use(_)
            | StatementKind::Module(_) = statement.kind
            {
                lowerer.statement(statement, &mut Vec::new())?;
            }
        }
        Ok(std::mem::take(&mut namespace.write()))
    }

    /// The error for a name that means nothing, with the likeliest reason.
    #[cold]
    pub(super) fn unknown(&self, name: &str) -> Error {
        let is_global = self.frame.function.is_some() && self.global(name).is_some();
        if !is_global && is_dolphindb_function(name) {
            return Error::unsupported(format!("the DolphinDB function {name} is not supported"));
        }
        let help = match name.rsplit_once("::") {
            _ if is_global => Some(
                "a function cannot see the session's variables: pass it as an argument".to_owned(),
            ),
            Some((module, _))
                if !module.is_empty() && self.namespace.read().module_named(module).is_none() =>
            {
                Some(format!("if {module} is a module, add `use {module}`"))
            }
            _ => self.nearest_name(name).map(|nearest| format!("did you mean {nearest}?")),
        };
        Error::new(format!("{name} is not defined")).with_help(help).into_static()
    }

    fn nearest_name(&self, name: &str) -> Option<String> {
        let (namespace, shared) = (self.namespace.read(), self.runtime.shared.read());
        let variables = self.names_in_scope();
        let own = variables
            .iter()
            .chain(shared.keys())
            .chain(namespace.visible_functions().map(|(name, _)| name));
        let candidates = own
            .map(|name| &**name)
            .chain(builtins::all().map(|builtin| -> &str { builtin.name() }));
        let lowercase = name.to_lowercase();
        let distance =
            |candidate: &str| strsim::osa_distance(&lowercase, &candidate.to_lowercase());
        let near = candidates.filter(|candidate| {
            candidate.len().abs_diff(name.len()) <= 3 && *candidate != name && name.len() < 100
        });
        near.min_by_key(|candidate| distance(candidate))
            .filter(|best| distance(best) <= name.len() / 3)
            .map(str::to_owned)
    }
}

/// The functions of a plugin that is built in, such as `parquet`.
fn built_in_module(name: &str) -> Option<Arc<Namespace>> {
    let members = builtins::all().filter_map(|builtin| {
        Some((
            builtin.name().strip_prefix(name)?.strip_prefix("::")?.into(),
            Function::Builtin(builtin),
        ))
    });
    let module = Namespace {
        module: Some(name.into()),
        functions: members.collect(),
        ..Namespace::default()
    };
    (!module.functions.is_empty()).then(|| Arc::new(module))
}
