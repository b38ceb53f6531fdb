//! The orders in which a pipeline can output its columns, and which of them a table has.

use super::plan::{Calls, Kind, Plan};
use crate::column::{Column, ColumnType, Frame, Type};
use crate::error::{Error, error};
use crate::expr::BoundExpr;
use crate::sql::Item;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    /// What the last engine of the shortest plan makes of the metrics.
    AsWritten,
    /// The keys, the time, and the metrics other than those.
    KeysFirst,
    /// The time, the keys, and the metrics other than those.
    TimeFirst,
}

/// One column of a layout.
enum Slot {
    /// A key or the time.
    Label(ColumnType),
    Result(Option<ColumnType>),
}

/// How near a key's or time's type is to its column's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    /// Both are temporal, or neither is.
    Alike,
    Converted,
}

impl Layout {
    /// The one that the first call in the metrics stands for.
    fn by_first_call(calls: &Calls) -> Layout {
        if calls.first_met() == Kind::State { Layout::KeysFirst } else { Layout::TimeFirst }
    }

    /// The layouts that an output table may have, the likeliest first. Without a time there is only
    /// one.
    pub fn fitting(calls: &Calls, output: &Frame, has_time: bool) -> Vec<Layout> {
        let preferred = Layout::by_first_call(calls);
        let mut layouts = vec![Layout::AsWritten];
        if has_time {
            layouts.extend([Layout::KeysFirst, Layout::TimeFirst]);
            layouts[1..].sort_by_key(|layout| *layout != preferred);
        }
        let with_fit = |layout: Layout| Some((layout.fit(calls, output)?, layout));
        let mut fitting: Vec<_> = layouts.into_iter().filter_map(with_fit).collect();
        fitting.sort_by_key(|(fit, _)| *fit);
        fitting.into_iter().map(|(_, layout)| layout).collect()
    }

    /// The error for a table that no layout fits.
    pub fn misfit(calls: &Calls, output: &Frame, has_time: bool) -> Error {
        let layout = if has_time { Layout::by_first_call(calls) } else { Layout::AsWritten };
        let words = match layout {
            Layout::AsWritten => "the keys and the metrics",
            Layout::KeysFirst => "the keys, the time and the metrics",
            Layout::TimeFirst => "the time, the keys and the metrics",
        };
        let show = |slot: Slot| match slot {
            Slot::Label(ty) | Slot::Result(Some(ty)) => ty.to_string(),
            Slot::Result(None) => "any type".into(),
        };
        let wanted: Vec<_> = layout.slots(calls).into_iter().map(show).collect();
        let given: Vec<_> =
            output.columns().iter().map(|own| own.column_type().to_string()).collect();
        error!(
            "outputTable has the columns {}, but the pipeline outputs {words}: {}",
            given.join(", "),
            wanted.join(", ")
        )
    }

    pub fn plan(self, calls: &Calls) -> Plan {
        let first = calls.first_met();
        if self == Layout::by_first_call(calls) && matches!(first, Kind::State | Kind::Across) {
            return calls.plan_ending_in(first);
        }
        let mut plan = calls.plan(None);
        if self != Layout::AsWritten && (self == Layout::KeysFirst) != (*plan.last() == Kind::State)
        {
            plan.stages.push(Kind::Arrange);
        }
        plan
    }

    /// The metrics that follow the layout's own columns.
    pub fn results(self, calls: &Calls) -> impl Iterator<Item = &Item> {
        let is_own = move |item: &Item| {
            self != Layout::AsWritten
                && matches!(item.formula, BoundExpr::Column(register) if calls.is_carried(register))
        };
        calls.results.iter().filter(move |item| !is_own(item))
    }

    fn slots(self, calls: &Calls) -> Vec<Slot> {
        let time = vec![calls.input.time_type.into()];
        let keys: Vec<ColumnType> = calls.input.keys.types().flatten().collect();
        let leading = match (self, calls.plan(None).last()) {
            (Layout::AsWritten, Kind::State) => keys,
            (Layout::AsWritten, Kind::Across) => time,
            (Layout::KeysFirst, _) => [keys, time].concat(),
            _ => [time, keys].concat(),
        };
        let mut slots: Vec<Slot> = leading.into_iter().map(Slot::Label).collect();
        for item in self.results(calls) {
            let types = calls.result_types(item).into_iter();
            match item.formula {
                BoundExpr::Column(register) if calls.is_carried(register) => {
                    slots.extend(types.flatten().map(Slot::Label))
                }
                _ => slots.extend(types.map(Slot::Result)),
            }
        }
        slots
    }

    /// `None` if the table cannot take the layout's columns.
    fn fit(self, calls: &Calls, output: &Frame) -> Option<Fit> {
        let slots = self.slots(calls);
        // A function whose results are not known may have several, and then the engine decides.
        let may_be_wider = calls.may_have_more_results() && output.width() > slots.len();
        let mut worst = match output.width() {
            width if width == slots.len() => Fit::Exact,
            _ if may_be_wider => Fit::Alike,
            _ => return None,
        };
        let converts = |ty: ColumnType, column: &Column| {
            column.ty() == Type::Any || Column::empty(ty).coerce(column.column_type()).is_ok()
        };
        for (slot, column) in slots.iter().zip(output.columns()) {
            worst = worst.max(match *slot {
                Slot::Result(_) if may_be_wider => break,
                Slot::Label(ty) | Slot::Result(Some(ty)) if !converts(ty, column) => return None,
                Slot::Result(_) => Fit::Exact,
                Slot::Label(ty) if ty == column.column_type() => Fit::Exact,
                Slot::Label(ty) if ty.element.is_temporal() == column.ty().is_temporal() => {
                    Fit::Alike
                }
                Slot::Label(_) => Fit::Converted,
            });
        }
        Some(worst)
    }
}
