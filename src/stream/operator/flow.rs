//! What an engine says of itself so that a pipeline can be checked for sharding: what it keeps
//! apart by key, what it computes, and where its rows go.

use crate::column::{Column, Frame};
use crate::expr::BoundExpr;
use crate::function::Function;
use crate::value::{Table, Value};

/// How rows go through an engine. Positions are those of its only or left input, unless they say
/// otherwise.
pub struct Flow {
    /// What makes a key's results depend on other keys or on the clock, however it is keyed.
    pub obstacle: Option<&'static str>,
    /// Empty for an engine that passes each row on by itself.
    pub keyings: Vec<Keying>,
    pub pairing: Option<Pairing>,
    pub computations: Vec<Computation>,
    pub outlets: Vec<Outlet>,
}

impl Flow {
    /// The first reason that applies.
    pub fn obstacle_among<const N: usize>(
        reasons: [(bool, &'static str); N],
    ) -> Option<&'static str> {
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }

    pub const SYSTEM_TIME: &str = "with useSystemTime, its results depend on the clock";
    pub const SORTED_BY_TIME: &str = "with sortByTime, a row of any key releases the rows of all";
    pub const UPDATE_TIME: &str = "with updateTime, it outputs by the clock and by batches";
    pub const DRIFTING_GRID: &str = "its windows start from the first row of any key: choose a \
        step that divides the unit to which windows are aligned, such as a minute";
}

/// One division of the rows by key.
pub struct Keying {
    /// The argument that names the columns.
    pub argument: &'static str,
    pub columns: Vec<usize>,
    /// Whether a result depends on earlier rows of its key.
    pub has_state: bool,
    /// Whether rows of different keys come out in the order that they went in.
    pub keeps_order: bool,
}

/// What a join adds to its [`Keying`], which is that of the left rows once the right ones are all
/// there.
pub struct Pairing {
    /// The right input's matching columns.
    pub right_columns: Vec<usize>,
    /// Whether the pairs depend on how the two inputs interleave.
    pub depends_on_arrival: bool,
    /// Both inputs' time columns, if it has them.
    pub times: Option<[usize; 2]>,
    /// Whether a right row of any key can close the windows of all.
    pub closes_all_keys: bool,
    /// Whether a row of any key can make the older rows of all expire.
    pub expires_all_keys: bool,
}

/// Formulas over some columns. Each may also read those before it, numbered on from the inputs.
pub struct Computation {
    /// With no rows.
    pub inputs: Vec<Column>,
    pub formulas: Vec<Formula>,
}

/// A formula, by the rows that it is given.
pub enum Formula {
    /// All the rows of a batch, whatever their keys.
    OfBatch(BoundExpr),
    /// One row, or the rows of one key. With a sample of its value.
    OfKey(BoundExpr, Value),
}

impl Computation {
    /// For formulas that see only one key's rows at a time, and do not read each other.
    pub fn of_key<'a>(formulas: impl IntoIterator<Item = &'a BoundExpr>) -> Computation {
        let formula = |own: &BoundExpr| Formula::OfKey(own.clone(), Value::Nothing);
        Computation { inputs: Vec::new(), formulas: formulas.into_iter().map(formula).collect() }
    }
}

/// A place that an engine sends rows to.
pub struct Outlet {
    pub receiver: Receiver,
    /// The rows as they are handed over.
    pub schema: Frame,
    /// For each of their first columns, the input's column that it repeats, if it does.
    pub sources: Vec<Option<usize>>,
    /// Whether some column tells how long the engine took.
    pub is_timed: bool,
}

/// What takes an outlet's rows.
pub enum Receiver {
    Table(Table),
    /// It is given them as a table, or else as a tuple of columns.
    Function {
        function: Function,
        as_table: bool,
    },
}

/// The [`Outlet::sources`] of some columns that are passed on.
pub fn passed_on(columns: &[usize]) -> Vec<Option<usize>> {
    columns.iter().copied().map(Some).collect()
}
