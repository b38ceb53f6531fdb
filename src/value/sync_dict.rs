//! What makes a dictionary a `syncDict`: writers take turns, and readers never see part of a
//! change.

use std::sync::Arc;

use parking_lot::RwLockWriteGuard;

use super::variant::Handle;
use super::{Dict, Held, Turn, Value};
use crate::column::{Column, Scalar};
use crate::error::Result;
use crate::function::{Function, Host, Intrinsic};

/// The part of a `syncDict` that its writers take turns on.
#[derive(Debug, Default)]
pub struct Synchronized {
    turn: Turn,
    /// Assignment gives a dictionary with a shared name another name, as it does a shared table.
    pub is_shared: bool,
}

impl Synchronized {
    pub fn new(turn: Turn) -> Synchronized {
        Synchronized { turn, is_shared: false }
    }
}

/// A copy of a `syncDict` is another `syncDict`.
impl Clone for Synchronized {
    fn clone(&self) -> Synchronized {
        Synchronized::default()
    }
}

impl Dict {
    pub fn turn(&self) -> Option<Turn> {
        self.synchronized.as_ref().map(|synchronized| synchronized.turn.clone())
    }

    /// Waits for the right to write, if the dictionary is a `syncDict`.
    #[inline]
    pub fn take_turn(dict: &Handle<Dict>, host: &mut dyn Host) -> Result<Option<Held>> {
        let turn = dict.read().turn();
        turn.map(|turn| Turn::take(host, [&turn])).transpose()
    }
}

/// Some entries of a `syncDict`, as a plain dictionary that only this thread sees until
/// [`commit`](Draft::commit).
pub struct Draft<'a> {
    pub entries: Value,
    source: &'a Handle<Dict>,
    /// Keeps readers out while the entries are moved out rather than copied.
    lock: Option<RwLockWriteGuard<'a, Dict>>,
    /// How many of the entries, the first ones, came from the dictionary. One that the change
    /// erases there must not come back.
    drafted: usize,
    _turn: Option<Held>,
}

impl<'a> Draft<'a> {
    /// If `stays_inside` holds for every key's value, nothing is copied. It promises that the
    /// change of that value runs no script code and reads no dictionary or table.
    pub fn open(
        host: &mut dyn Host,
        source: &'a Handle<Dict>,
        keys: &[Scalar],
        stays_inside: impl Fn(&Value) -> bool,
    ) -> Result<Draft<'a>> {
        let _turn = Dict::take_turn(source, host)?;
        let mut dict = source.write();
        let keys = keys.iter().map(|key| dict.key(key)).collect::<Result<Vec<_>>>()?;
        let in_place = keys.iter().all(|key| dict.entries.get(key).is_some_and(&stays_inside));
        let mut draft = Dict::new(dict.key_type, dict.value_type);
        for key in keys {
            if let Some(value) =
                dict.entries.get_mut(&key).filter(|_| !draft.entries.contains_key(&key))
            {
                let stand_in = if in_place { Value::NULL } else { view_of(value) };
                draft.entries.insert(key, std::mem::replace(value, stand_in));
            }
        }
        Ok(Draft {
            drafted: draft.entries.len(),
            entries: draft.into(),
            source,
            lock: in_place.then_some(dict),
            _turn,
        })
    }

    /// Puts the entries back if the change succeeded. Those that were moved out go back in any
    /// case.
    pub fn commit(self, succeeded: bool) {
        let lock = self.lock.or_else(|| succeeded.then(|| self.source.write()));
        if let (Some(mut source), Value::Dict(draft)) = (lock, &self.entries) {
            for (position, (key, value)) in draft.write().entries.drain(..).enumerate() {
                if position >= self.drafted || source.entries.contains_key(&key) {
                    source.entries.insert(key, value);
                }
            }
        }
    }
}

/// A copy that leaves a vector the end of its buffer, so that appending to it copies nothing.
fn view_of(value: &Value) -> Value {
    match value {
        Value::Vector(column) => Value::Vector(Arc::new(Column::clone(column))),
        _ => value.clone(),
    }
}

impl Function {
    /// Whether this appends to a tuple. That never looks at the items, and copying them first would
    /// take quadratic time.
    pub fn appends_to(&self, value: &Value) -> bool {
        matches!(value, Value::Tuple(_))
            && matches!(self, Function::Builtin(builtin) if builtin.is(Intrinsic::Append))
    }
}

impl Value {
    /// Whether working with the value can neither run script code nor read a dictionary or a table.
    pub fn is_inert(&self) -> bool {
        let is_data = |value: &Value| {
            matches!(
                value,
                Value::Nothing
                    | Value::Scalar(_)
                    | Value::Vector(_)
                    | Value::Pair(_)
                    | Value::Matrix(_)
            )
        };
        if let Value::Tuple(tuple) = self { tuple.items.iter().all(is_data) } else { is_data(self) }
    }

    /// The turn of a shared table, a database table or a `syncDict`.
    #[inline]
    pub fn shared_turn(&self) -> Option<Turn> {
        match self {
            Value::Table(table)
                if table.shared_name().is_some() || table.partitioned().is_some() =>
            {
                table.turn()
            }
            Value::Dict(dict) => dict.read().turn(),
            _ => None,
        }
    }
}
