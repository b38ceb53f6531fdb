//! SQL as resolved code.
//!
//! Predicates are plain calls (`in`, `between`, `like`, `isNull`, `not`), and so is `interval(...)`
//! in `group by`.

use serde::{Deserialize, Serialize};

use super::{Expr, Name};

/// A SQL statement, or an expression that exists only in SQL.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Query {
    Select(Box<Select>),
    Union {
        left: Expr,
        right: Expr,
        all: bool,
    },
    /// `with name(columns) as (query), ... body`.
    With {
        tables: Vec<NamedQuery>,
        body: Expr,
    },
    Update(Box<Update>),
    /// `delete from source`, or with a join `delete target from source`.
    Delete {
        target: Option<Name>,
        from: Source,
        filters: Vec<Expr>,
    },
    /// `values (...), (...)` has one entry in `rows` for each bracket; `insert ... select` has one
    /// row of one query.
    Insert {
        table: Expr,
        columns: Vec<Name>,
        rows: Vec<Vec<Expr>>,
    },
    /// `case [operand] when a then b ... [else c] end`.
    Case {
        operand: Option<Expr>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Expr>,
    },
    /// `exists(query)`, where the query may name columns of the enclosing one.
    Exists(Expr),
    /// `left > any (values)` or `all`. `compare` is the operator's built-in, as a constant.
    Quantified {
        left: Expr,
        compare: Expr,
        all: bool,
        values: Expr,
    },
    Over(Box<Over>),
}

/// One table of a `with` clause.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NamedQuery {
    pub name: Name,
    pub columns: Vec<Name>,
    pub query: Expr,
}

/// A `select` or `exec` statement with all its clauses.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Select {
    pub exec: bool,
    pub distinct: bool,
    /// Names are `Alias` expressions, and `*` is `Star`.
    pub items: Vec<Expr>,
    pub from: Option<Source>,
    /// The comma-separated conditions of `where`. Each sees only the rows that those before it
    /// kept.
    pub filters: Vec<Expr>,
    pub group_by: Vec<Expr>,
    pub cgroup_by: Vec<Expr>,
    pub context_by: Vec<Expr>,
    pub csort: Vec<SortKey>,
    pub pivot_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub order_by: Vec<SortKey>,
    /// `top n`, or `top start:end` as a pair.
    pub top: Option<Expr>,
    pub limit: Option<Limit>,
    /// `[HINT_KEEPORDER]`: after `context by`, rows return to the order of the table.
    pub keeps_order: bool,
    /// `[HINT_EXPLAIN]`: the result is an account of how the query ran.
    pub explains: bool,
    /// It is the subquery of `exists`, where a list of constants does not make one row of none.
    pub tests_existence: bool,
}

/// The rows that a `limit` or `top` clause keeps.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Limit {
    pub offset: Option<Expr>,
    pub count: Expr,
}

/// One key of `order by` or `csort`, with its direction.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SortKey {
    pub key: Expr,
    pub descending: bool,
    /// `nulls first` or `nulls last`. Left out, null is the lowest value.
    pub nulls_first: Option<bool>,
}

/// What a `from` clause reads: a table, or a join of two sources.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Source {
    /// Anything that gives a table: a name, a subquery, a call such as `ej(a, b, `id)`.
    Table { table: Expr, alias: Option<Name> },
    /// An ANSI join. A comma between tables is a cross join.
    Join { kind: JoinKind, left: Box<Source>, right: Box<Source>, on: Option<Expr> },
}

/// The rule for which rows a join gives, with a match or without.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    LeftSemi,
    Right,
    Full,
    Cross,
}

/// An `update` statement with all its clauses.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Update {
    pub table: Expr,
    /// Each column, as a `Name` or `Member`, with its new value.
    pub assignments: Vec<(Expr, Expr)>,
    pub from: Option<Source>,
    pub filters: Vec<Expr>,
    pub context_by: Vec<Expr>,
    pub csort: Vec<SortKey>,
    pub having: Option<Expr>,
}

/// A call of an analytic or aggregate function with an `over` clause.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Over {
    /// The name as it was written.
    pub function: Name,
    /// `None` for any other name, which must be an aggregate function's when the query runs.
    pub analytic: Option<Analytic>,
    pub args: Vec<Expr>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<WindowFrame>,
}

/// One of SQL's own window functions, which exist only before `over`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Analytic {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    Lead,
    Lag,
    FirstValue,
    LastValue,
    NthValue,
}

impl Analytic {
    pub fn named(name: &str) -> Option<Analytic> {
        Some(match name.to_ascii_lowercase().as_str() {
            "row_number" => Analytic::RowNumber,
            "rank" => Analytic::Rank,
            "dense_rank" => Analytic::DenseRank,
            "percent_rank" => Analytic::PercentRank,
            "cume_dist" => Analytic::CumeDist,
            "ntile" => Analytic::Ntile,
            "lead" => Analytic::Lead,
            "lag" => Analytic::Lag,
            "first_value" => Analytic::FirstValue,
            "last_value" => Analytic::LastValue,
            "nth_value" => Analytic::NthValue,
            _ => return None,
        })
    }
}

/// The rows around each row that a function with `over` sees.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WindowFrame {
    /// `rows`, as opposed to `range`.
    pub by_rows: bool,
    pub start: Bound,
    pub end: Bound,
}

/// One end of a [`WindowFrame`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Bound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}
