//! The syntax tree. An expression is a flat [`Run`], because its shape depends on which names are
//! functions.

/// A range of bytes in the script's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }
}

/// An identifier, with its place in the script.
#[derive(Debug)]
pub struct Name {
    pub text: Box<str>,
    pub span: Span,
}

/// Statements in the order written.
pub type Block = Vec<Statement>;

/// A statement as written, with its place in the script.
#[derive(Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

/// The forms that a statement is written in.
#[derive(Debug)]
pub enum StatementKind {
    /// One expression, or the arguments of a call without parentheses, as in `undef all, VAR`.
    Expression(Vec<Run>),
    /// `operator` is the `+` of `+=`.
    Assign {
        targets: Vec<Run>,
        operator: Option<&'static str>,
        values: Vec<Run>,
    },
    Constant(Name, Run),
    Block(Block),
    If {
        arms: Vec<(Run, Block)>,
        otherwise: Block,
    },
    For {
        variable: Name,
        over: Run,
        body: Block,
    },
    DoWhile {
        body: Block,
        condition: Run,
    },
    Try {
        body: Block,
        variable: Name,
        handler: Block,
    },
    Timer {
        repeats: Option<Run>,
        body: Block,
    },
    Definition(Box<Function>),
    Class(Box<Class>),
    Return(Vec<Run>),
    Break,
    Continue,
    Throw(Run),
    /// The condition, after an optional label.
    Assert(Vec<Run>),
    Go,
    Module(Name),
    Use(Name),
    UseCatalog(Name),
    Include(Name),
    /// `share table as name`, as one run.
    Share(Run),
    /// `@testing:case="name", exception=1`
    Annotation {
        topic: Name,
        settings: Vec<(Name, Run)>,
    },
    Ddl(Box<Ddl>),
    /// `mapr`, with the aggregate and the other functions that it names.
    MapReduce(Vec<Name>),
    /// A `transaction` block, which is not supported.
    Transaction,
}

/// A definition of a function, named or anonymous.
#[derive(Debug)]
pub struct Function {
    pub name: Option<Name>,
    /// Made by `defg`.
    pub aggregate: bool,
    pub decorators: Vec<Name>,
    pub parameters: Vec<Parameter>,
    pub body: Body,
    pub span: Span,
}

/// A definition of a class.
#[derive(Debug)]
pub struct Class {
    pub name: Name,
    pub parent: Option<Name>,
    pub attributes: Vec<Attribute>,
    /// The constructor is among them.
    pub methods: Vec<Function>,
}

/// `name :: INT VECTOR`
#[derive(Debug)]
pub struct Attribute {
    pub name: Name,
    pub type_name: Name,
    pub form: Option<Name>,
}

/// What follows a function's parameters.
#[derive(Debug)]
pub enum Body {
    /// A declaration, to be defined later.
    Missing,
    Expression(Run),
    Block(Block),
}

/// One declared parameter of a function, with any default.
#[derive(Debug)]
pub struct Parameter {
    pub name: Name,
    pub mutable: bool,
    pub default: Option<Run>,
}

/// Terms and operators in the order written. An omitted argument is an empty run.
#[derive(Debug)]
pub struct Run {
    pub items: Vec<Item>,
    pub span: Span,
}

/// One term or operator of a [`Run`].
#[derive(Debug)]
pub struct Item {
    pub kind: ItemKind,
    pub span: Span,
}

/// The terms and operators that a run is made of.
#[derive(Debug)]
pub enum ItemKind {
    /// One literal, or the elements of a vector.
    Literals(Vec<Literal>),
    Name(Box<str>),
    /// `_"a b"`
    QuotedName(Box<str>),
    /// `_$name`, or `_$$name` for several columns.
    Macro {
        name: Box<str>,
        several: bool,
    },
    /// `@testing_case`
    Setting(Box<str>),
    /// A symbol, or one of `and`, `or`, `as`, `union` and `union all`.
    Operator(&'static str),
    /// The letters after the colon of `:E` or `:EU`.
    Adverb(Box<str>),
    Dot,
    Parens(Vec<Run>),
    Brackets(Vec<Run>),
    Braces(Vec<Run>),
    Lambda(Box<Function>),
    /// `<...>`
    Code(Run),
    Query(Box<Query>),
    Case(Box<Case>),
    Over(Box<Over>),
}

/// A constant, still as its text.
#[derive(Debug)]
pub struct Literal {
    pub kind: LiteralKind,
    /// As written, but for strings and characters, whose quotes and escapes are resolved.
    pub text: Box<str>,
    pub span: Span,
}

/// The type of a literal, as far as the grammar tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteralKind {
    Number,
    Temporal,
    String,
    Char,
    Bool,
    Null,
}

/// A SQL statement as written.
#[derive(Debug)]
pub enum Query {
    Select(Select),
    With {
        tables: Vec<WithTable>,
        body: Run,
    },
    Update {
        table: Source,
        changes: Vec<Change>,
        from: Option<From>,
        clauses: Clauses,
    },
    Delete {
        table: Option<Run>,
        from: From,
        clauses: Clauses,
    },
    /// `table` ends with the list of columns, if there is one.
    Insert {
        table: Run,
        rows: Rows,
    },
}

/// A `select` or `exec` statement as written.
#[derive(Debug, Default)]
pub struct Select {
    pub exec: bool,
    pub hints: Vec<Name>,
    pub distinct: bool,
    /// The one or two numbers after `top`.
    pub top: Vec<Name>,
    pub columns: Vec<Run>,
    pub from: Option<From>,
    pub clauses: Clauses,
}

/// The clauses that may follow `from`. An absent one is empty.
#[derive(Debug, Default)]
pub struct Clauses {
    pub filter: Vec<Run>,
    pub group_by: Vec<Run>,
    pub cgroup_by: Vec<Run>,
    pub context_by: Vec<Run>,
    pub pivot_by: Vec<Run>,
    pub csort: Vec<SortKey>,
    pub having: Vec<Run>,
    pub order_by: Vec<SortKey>,
    /// The count, after an optional offset.
    pub limit: Vec<Run>,
    pub map: bool,
}

/// One key of `order by` or `csort`, with its direction.
#[derive(Debug)]
pub struct SortKey {
    pub key: Run,
    pub descending: bool,
    pub nulls_first: Option<bool>,
}

/// A `from` clause: one table, then those joined to it.
#[derive(Debug)]
pub struct From {
    pub first: Source,
    pub joins: Vec<Join>,
}

/// A table in a SQL statement, with any alias.
#[derive(Debug)]
pub struct Source {
    pub table: Run,
    pub alias: Option<Name>,
}

/// One `join ... on ...` of a `from` clause.
#[derive(Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub source: Source,
    pub on: Option<Run>,
}

/// The words before `join`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    LeftSemi,
    Right,
    Full,
    Cross,
}

/// One table of a `with` clause.
#[derive(Debug)]
pub struct WithTable {
    pub name: Name,
    pub columns: Vec<Name>,
    pub query: Run,
}

/// `column = value` in an `update`.
#[derive(Debug)]
pub struct Change {
    /// The column's name, with an index if there is one.
    pub column: Run,
    pub operator: Option<&'static str>,
    pub value: Run,
}

/// What an `insert` adds.
#[derive(Debug)]
pub enum Rows {
    Values(Vec<Vec<Run>>),
    Table(Run),
}

/// A `case ... when ... end` expression.
#[derive(Debug)]
pub struct Case {
    pub subject: Option<Run>,
    pub arms: Vec<(Run, Run)>,
    pub otherwise: Option<Run>,
}

/// The `over (...)` clause of an analytic function.
#[derive(Debug, Default)]
pub struct Over {
    pub partition_by: Vec<Run>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<Frame>,
}

/// The `rows` or `range` part of an `over` clause.
#[derive(Debug)]
pub struct Frame {
    /// Bounded by the values of the sort key, not by counts of rows.
    pub range: bool,
    pub start: Bound,
    pub end: Bound,
}

/// An edge of a window frame. No distance means `unbounded`.
#[derive(Debug)]
pub enum Bound {
    Preceding(Option<Literal>),
    Current,
    Following(Option<Literal>),
}

/// A statement that makes, changes or removes a table or a database. A path is its dotted parts.
#[derive(Debug)]
pub enum Ddl {
    CreateDatabase { path: Vec<Item>, options: TableOptions },
    CreateTable { path: Vec<Item>, columns: Vec<ColumnDefinition>, options: TableOptions },
    AddColumn { table: Run, column: ColumnDefinition },
    DropColumn { table: Run, column: Name },
    RenameColumn { table: Run, from: Name, to: Name },
    Drop { database: bool, if_exists: bool, path: Vec<Item> },
}

/// The clauses after the columns of `create table`.
#[derive(Debug, Default)]
pub struct TableOptions {
    pub partitioned_by: Vec<Run>,
    pub settings: Vec<(Name, Run)>,
}

/// A column's name and type, as a statement declares them.
#[derive(Debug)]
pub struct ColumnDefinition {
    pub name: Name,
    /// As written, without spaces: `INT`, `DECIMAL32(2)[]`.
    pub type_name: Name,
    /// What follows in brackets, such as `comment="in lots"`.
    pub options: Vec<(Name, Box<str>)>,
}

impl Statement {
    /// Whether it is an `insert`, `update` or `delete`.
    pub fn changes_rows(&self) -> bool {
        let StatementKind::Expression(runs) = &self.kind else { return false };
        let [Run { items, .. }] = &runs[..] else { return false };
        matches!(&items[..], [Item { kind: ItemKind::Query(query), .. }]
            if matches!(**query, Query::Insert { .. } | Query::Update { .. } | Query::Delete { .. }))
    }
}
