//! Resolved statements: the bodies of script functions.

use serde::{Deserialize, Serialize};

use super::Expr;
use crate::error::Span;

/// A resolved statement, with its place in the script.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

/// The forms that a resolved statement takes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum StmtKind {
    Expr(Expr),
    /// The target is a `Name` with a local slot, or an index into a place.
    Assign {
        target: Expr,
        value: Expr,
    },
    /// `target += value`, where `result` is the call `target + value`. It writes through a
    /// reference.
    Update {
        target: Expr,
        result: Expr,
    },
    /// `a, b = value`
    Unpack {
        targets: Vec<Expr>,
        value: Expr,
    },
    /// `&x = value`
    Reference {
        slot: u32,
        value: Expr,
    },
    If {
        arms: Vec<(Expr, Vec<Stmt>)>,
        otherwise: Vec<Stmt>,
    },
    For {
        slot: u32,
        over: Expr,
        body: Vec<Stmt>,
    },
    DoWhile {
        body: Vec<Stmt>,
        condition: Expr,
    },
    Try {
        body: Vec<Stmt>,
        slot: u32,
        handler: Vec<Stmt>,
    },
    Timer {
        repeats: Option<Expr>,
        body: Vec<Stmt>,
    },
    Return(Expr),
    Break,
    Continue,
    Throw(Expr),
    Assert {
        label: Option<String>,
        condition: Expr,
    },
}

impl Stmt {
    /// Visits the outermost expressions of the statement, and of those inside it.
    pub fn visit_expressions(&mut self, visit: &mut dyn FnMut(&mut Expr)) {
        let (codes, blocks): (Vec<&mut Expr>, Vec<&mut Vec<Stmt>>) = match &mut self.kind {
            StmtKind::Expr(code)
            | StmtKind::Reference { value: code, .. }
            | StmtKind::Return(code)
            | StmtKind::Throw(code)
            | StmtKind::Assert { condition: code, .. } => (vec![code], Vec::new()),
            StmtKind::Assign { target, value } | StmtKind::Update { target, result: value } => {
                (vec![target, value], Vec::new())
            }
            StmtKind::Unpack { targets, value } => {
                (targets.iter_mut().chain([value]).collect(), Vec::new())
            }
            StmtKind::If { arms, otherwise } => {
                let (conditions, bodies): (_, Vec<_>) =
                    arms.iter_mut().map(|(test, body)| (test, body)).unzip();
                (conditions, bodies.into_iter().chain([otherwise]).collect())
            }
            StmtKind::For { over: code, body, .. }
            | StmtKind::DoWhile { body, condition: code } => (vec![code], vec![body]),
            StmtKind::Try { body, handler, .. } => (Vec::new(), vec![body, handler]),
            StmtKind::Timer { repeats, body } => (repeats.iter_mut().collect(), vec![body]),
            StmtKind::Break | StmtKind::Continue => return,
        };
        for code in codes {
            visit(code);
        }
        for statement in blocks.into_iter().flatten() {
            statement.visit_expressions(visit);
        }
    }
}
