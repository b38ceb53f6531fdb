//! Finds what would stop a script, by lowering it and running nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::AHashSet;

use super::Session;
use super::cases::{Expected, TestFile};
use super::lower::Lowerer;
use super::session::parse;
use crate::error::{Error, ErrorKind, Source, Span};
use crate::syntax::ast::{Statement, StatementKind};
use crate::value::Value;

/// What `vaquita check` has to say about a script.
#[derive(Default)]
pub struct Findings {
    /// The script is wrong.
    pub errors: Vec<Error>,
    /// The script may be right, but needs something that is missing here or on a DolphinDB server.
    pub warnings: Vec<Error>,
    included: AHashSet<PathBuf>,
}

impl Findings {
    fn add(&mut self, error: Error) {
        let is_missing = matches!(error.kind, ErrorKind::Unsupported | ErrorKind::MissingModule);
        if is_missing { &mut self.warnings } else { &mut self.errors }.push(error);
    }
}

impl Session {
    /// Each warning is given once, where it first applies.
    pub fn check(mut self, path: &Path) -> Findings {
        self.script_folder = path.with_file_name("");
        self.findings = Some(Findings::default());
        if let Err(error) = self.check_file(path) {
            return Findings { errors: vec![error], ..Findings::default() };
        }
        let (mut findings, mut seen) = (self.findings.take().unwrap_or_default(), AHashSet::new());
        findings.warnings.retain(|warning| seen.insert(warning.message.clone()));
        findings
    }

    fn found(&mut self) -> &mut Findings {
        self.findings.get_or_insert_default()
    }

    fn check_file(&mut self, path: &Path) -> Result<(), Error> {
        let script = std::fs::read(path).map_err(crate::io::failure("read", path))?;
        if !self.found().included.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned())) {
            return Ok(());
        }
        let file = TestFile::new(&path.to_string_lossy(), &script);
        for case in [&file.preamble].into_iter().chain(&file.cases) {
            match parse(&file.name, case.script.as_bytes()) {
                _ if case.expected == Expected::SyntaxError => {}
                Ok((source, statements)) => self.check_statements(&source, &statements),
                Err(error) => self.found().errors.push(error),
            }
        }
        Ok(())
    }

    /// Tells the session of the methods that a script will define further down.
    pub fn expect_methods(&self, statements: &[Statement]) {
        self.namespace.write().expect_methods(statements);
    }

    fn check_statements(&mut self, source: &Arc<Source>, statements: &[Statement]) {
        self.expect_methods(statements);
        // A function may call one that is defined further down. A bad signature is reported with
        // its definition.
        for statement in statements {
            if let StatementKind::Definition(function) = &statement.kind {
                let _ = Lowerer::new(self, source.clone(), self.namespace.clone())
                    .declare_function(function);
            }
        }
        for statement in statements {
            if let StatementKind::Include(file) = &statement.kind {
                let span = Span {
                    source: Some(source.clone()),
                    bytes: statement.span.start..statement.span.end,
                };
                if let Err(error) =
                    self.check_file(&super::lower::included_path(self, source, &file.text))
                {
                    self.found().warnings.push(error.at(&span));
                }
                continue;
            }
            let mut lowerer = Lowerer::new(self, source.clone(), self.namespace.clone());
            if let Err(error) = lowerer.statement(statement, &mut Vec::new()) {
                self.found().add(error);
            }
            // Later statements must take what this one assigns for variables.
            self.global_values.fill(Value::NULL);
        }
    }

    /// While checking, notes a name that is neither a variable nor a function.
    pub(super) fn note_unknown(&mut self, name: &str, span: &Span) {
        if self.findings.is_some() {
            let warning = self.unknown(name).at(span);
            self.found().warnings.push(warning);
        }
    }

    /// While checking, notes a function that only vaquita has.
    pub(super) fn note_extension(&mut self, name: &str, span: &Span) {
        if let Some(findings) = &mut self.findings {
            findings.warnings.push(
                Error::new(format!("{name} is an extension that DolphinDB does not have")).at(span),
            );
        }
    }
}
