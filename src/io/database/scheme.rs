//! Partition schemes: which partition a value belongs to.

use serde::{Deserialize, Serialize};

use crate::column::{Column, NO_ROW, Scalar, Type, calendar};
use crate::error::{Result, bail};
use crate::kernels::keys::{Spread, spread_of};
use crate::kernels::{hash, search, sort};

/// A way of partitioning, in the order of the constants that scripts use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Seq,
    Value,
    Range,
    List,
    Compo,
    Hash,
}

impl Kind {
    pub const ALL: [Kind; 6] =
        [Kind::Seq, Kind::Value, Kind::Range, Kind::List, Kind::Compo, Kind::Hash];

    pub fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

/// An integral, temporal or text value, as stored files hold it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Atom {
    Null,
    Int(i64),
    Text(String),
}

impl Atom {
    pub fn of(value: &Scalar) -> Atom {
        match value {
            _ if let Some(text) = value.as_string().filter(|text| !text.is_empty()) => {
                Atom::Text(text.to_string())
            }
            _ => value.as_i64().map_or(Atom::Null, Atom::Int),
        }
    }

    /// Makes each pair of a lowest and a highest value take in another.
    pub fn widen(bounds: &mut [[Atom; 2]], others: &[[Atom; 2]]) {
        for ([low, high], [other_low, other_high]) in bounds.iter_mut().zip(others) {
            (*low, *high) = (other_low.min(low).clone(), other_high.max(high).clone());
        }
    }

    pub fn scalar(&self, ty: Type) -> Scalar {
        match self {
            Atom::Null => Scalar::null(ty),
            Atom::Int(number) => Scalar::Int(ty, *number),
            Atom::Text(text) => text.as_str().into(),
        }
    }
}

/// The name of a partition. For each level it has the value, or the number of the range, list or
/// bucket.
pub type Key = Vec<Atom>;

/// A partition's path within its database, such as `/20240102/0_50`.
pub fn path_of(levels: &[Level], key: &Key) -> String {
    levels.iter().zip(key).map(|(level, part)| format!("/{}", level.label(part))).collect()
}

/// One level of a scheme.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub kind: Kind,
    ty: crate::column::ColumnType,
    /// The values, the bounds of the ranges, or the members of all the lists.
    values: Vec<Atom>,
    /// The list of each member.
    pub lists: Vec<u32>,
    /// How many partitions a HASH or SEQ level has.
    pub count: u32,
}

impl Level {
    pub fn new(kind: Kind, values: &Column, lists: Vec<u32>, count: u32) -> Result<Level> {
        let ty = if values.ty() == Type::String { Type::Symbol } else { values.ty() };
        let is_wide = matches!(ty, Type::Uuid | Type::IpAddr | Type::Int128) && kind == Kind::Hash;
        if values.is_array()
            || !(ty.is_integral() || ty.is_temporal() || ty == Type::Symbol || is_wide)
        {
            bail!("partitions can be by integers, times or text, not by {}", values.column_type());
        }
        let atoms: Vec<Atom> = values.scalars().map(|value| Atom::of(&value)).collect();
        match kind {
            Kind::Range if atoms.len() < 2 || !atoms.is_sorted_by(|a, b| a < b) => {
                bail!("a RANGE scheme needs two or more values, each greater than the one before")
            }
            Kind::Value | Kind::List if atoms.is_empty() => {
                bail!("a {} scheme needs a value", kind.name())
            }
            Kind::List
                if search::distinct_rows(std::slice::from_ref(values))?.len() < atoms.len() =>
            {
                bail!("a value cannot be in two lists of a LIST scheme")
            }
            _ => Ok(Level { kind, ty: ty.into(), values: atoms, lists, count }),
        }
    }

    pub fn ty(&self) -> Type {
        self.ty.element
    }

    /// How many partitions the scheme names.
    pub fn partitions(&self) -> usize {
        match self.kind {
            Kind::Value => self.values.len(),
            Kind::Range => self.values.len() - 1,
            Kind::List => self.lists.last().map_or(0, |&last| last as usize + 1),
            _ => self.count as usize,
        }
    }

    pub fn values(&self) -> Result<Column> {
        Column::from_scalars(self.ty(), self.values.iter().map(|value| value.scalar(self.ty())))
    }

    /// Adds values to a VALUE level or bounds to a RANGE level, and tells how many partitions that
    /// makes.
    pub fn extend(&mut self, more: &[Atom]) -> Result<usize> {
        let before = self.values.len();
        if self.kind == Kind::Range {
            if more.first() != self.values.last() || !more.is_sorted_by(|a, b| a < b) {
                bail!("the new ranges must ascend from the last bound of the scheme");
            }
            self.values.extend_from_slice(&more[1..]);
        } else {
            let mut known: ahash::AHashSet<Atom> = self.values.iter().cloned().collect();
            self.values.extend(more.iter().filter(|&value| known.insert(value.clone())).cloned());
        }
        Ok(self.values.len() - before)
    }

    /// Whether each partition of an earlier level is one of this level's, under the same key.
    pub fn extends(&self, earlier: &Level) -> bool {
        match self.kind {
            _ if (self.kind, self.ty) != (earlier.kind, earlier.ty) => false,
            Kind::Value => true,
            Kind::Range => self.values.starts_with(&earlier.values),
            _ => self == earlier,
        }
    }

    pub fn forget(&mut self, gone: &[Atom]) {
        self.values.retain(|value| !gone.contains(value));
    }

    /// Values in the scheme's own type: a date for a timestamp, say.
    pub fn convert(&self, values: &Column) -> Result<Column> {
        let (from, to) = (values.ty(), self.ty());
        match () {
            _ if values.is_array() => {}
            _ if from == to || from.is_integral() && to.is_integral() => return Ok(values.clone()),
            _ if from == Type::String && to == Type::Symbol => return Ok(values.clone()),
            _ if from.is_temporal() && to.is_temporal() && calendar::converts(from, to) => {
                return values.cast(to);
            }
            _ => {}
        }
        bail!("a scheme of type {to} cannot partition values of type {}", values.column_type())
    }

    /// Each value's part of the key, or null if it is outside the scheme.
    pub fn place(&self, values: &Column) -> Result<Column> {
        let values = self.convert(values)?;
        let number = |found: Option<u32>| found.map_or(i32::MIN, |number| number as i32);
        let numbers: Vec<i32> = match self.kind {
            Kind::Hash => {
                hash::buckets(&values, self.count).into_iter().map(|bucket| bucket.max(0)).collect()
            }
            Kind::Range => {
                let below = search::count_below(&self.values()?, &values, true)?.into_iter();
                below
                    .map(|n| number(n.checked_sub(1).filter(|_| (n as usize) < self.values.len())))
                    .collect()
            }
            Kind::List => {
                let members = search::find(&self.values()?, &values)?.into_iter();
                members.map(|at| number((at != NO_ROW).then(|| self.lists[at as usize]))).collect()
            }
            _ => return Ok(values),
        };
        Ok(numbers.into())
    }

    /// How a partition's path names this part of its key: `20240102`, `0_50`, `List1`, `Key3`.
    pub fn label(&self, part: &Atom) -> String {
        let plain = |value: &Atom| match value {
            Atom::Text(text) => text.clone(),
            Atom::Int(number) if self.ty().is_integral() => number.to_string(),
            _ => value.scalar(self.ty()).to_string().replace(['.', ':'], ""),
        };
        match (self.kind, part) {
            (Kind::Range, &Atom::Int(at)) => self
                .values
                .iter()
                .skip(at as usize)
                .take(2)
                .map(plain)
                .collect::<Vec<_>>()
                .join("_"),
            (Kind::List, Atom::Int(list)) => format!("List{list}"),
            (Kind::Hash, Atom::Int(bucket)) => format!("Key{bucket}"),
            _ => plain(part),
        }
    }
}

/// The lowest and highest value of a column that has rows.
pub fn extremes(column: &Column) -> [Atom; 2] {
    if let Some(Spread { low, high, has_null }) = spread_of(column) {
        return [if has_null { Atom::Null } else { Atom::Int(low) }, Atom::Int(high)];
    }
    let order = |&a: &usize, &b: &usize| sort::compare_rows(column, a, column, b);
    let rows = [(0..column.len()).min_by(order), (0..column.len()).max_by(order)];
    rows.map(|row| row.map_or(Atom::Null, |row| Atom::of(&column.get(row))))
}
