//! Writing `x[i] = value`. A write that is refused changes nothing.

use std::sync::Arc;

use super::index::is_names;
use super::{Change, Dict, Handle, KeyedRows, MemoryTable, Positions, Table, Tuple, Value};
use crate::column::{Column, ColumnType, Frame, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::Host;

impl Value {
    /// `self[indices] = value`
    pub fn assign(&mut self, host: &mut dyn Host, indices: &[Value], value: Value) -> Result<()> {
        match (&mut *self, indices) {
            (Value::Vector(column), [rows, cols]) if column.is_array() => {
                let ty = column.column_type();
                let mut all = self.items();
                assign_cells(host, &mut all, rows, cols, &value)?;
                *self = Value::tuple(all).to_column_of(ty)?.into();
                Ok(())
            }
            (Value::Vector(column) | Value::Pair(column), [index]) => {
                assign_vector(Arc::make_mut(column), index, &value)
            }
            (Value::Tuple(tuple), [rows, cols]) if tuple.columnar => {
                let mut all = tuple.items.clone();
                assign_cells(host, &mut all, rows, cols, &value)?;
                *self = Value::columnar(all);
                Ok(())
            }
            (Value::Tuple(tuple), [first, rest @ ..]) => {
                assign_tuple(host, Arc::make_mut(tuple), first, rest, value)
            }
            (Value::Matrix(matrix), [_] | [_, _]) => {
                let cells = match indices {
                    [Value::Matrix(mask)] => matrix.masked(mask)?,
                    [rows, cols] => {
                        matrix.cells(&inside(rows, matrix.rows)?, &inside(cols, matrix.cols)?)?
                    }
                    _ => matrix.cells(
                        &Positions::Run(0..matrix.rows),
                        &inside(&indices[0], matrix.cols)?,
                    )?,
                };
                let values = spread(&value, matrix.values.column_type(), cells.len())?;
                Ok(Arc::make_mut(matrix).values.put(&cells, &values)?)
            }
            (Value::Dict(dict), [keys]) => {
                // Made ready before the lock is taken, because the value may be this dictionary.
                let entries = Dict::pairs(keys, value)?;
                let _turn = Dict::take_turn(dict, host)?;
                dict.write().insert_all(entries)
            }
            // Scalars have no parts, so here `d[a, b]` can only list keys.
            (Value::Dict(dict), [_, _, ..]) if dict.read().value_type != Type::Any => {
                self.assign(host, &[Value::collect(indices.to_vec())?], value)
            }
            (Value::Dict(dict), [key, rest @ ..]) => {
                let _turn = Dict::take_turn(dict, host)?;
                let mut entry = self.index(std::slice::from_ref(key))?;
                entry.assign(host, rest, value)?;
                self.assign(host, std::slice::from_ref(key), entry)
            }
            (Value::Table(table), [names]) if is_names(names) => {
                assign_columns(host, table, names, None, &value)
            }
            (Value::Table(table), [names, rows] | [rows, names]) if is_names(names) => {
                assign_columns(host, table, names, Some(rows), &value)
            }
            (Value::Table(_), _) => {
                bail!(
                    "to write into a table, index it by column name, as in t[`price, rows] = value"
                )
            }
            _ => bail!("cannot assign into {} with {} indices", self.describe(), indices.len()),
        }
    }

    /// `self[key] = value` for a vector, or a dictionary that nothing else holds. `None`, with
    /// nothing changed, leaves it to [`assign`](Self::assign).
    #[inline]
    pub fn set_scalar(&mut self, key: &Scalar, value: &Scalar) -> Option<()> {
        if let (Value::Vector(column), &Scalar::Int(Type::Int | Type::Long, row)) =
            (&mut *self, key)
        {
            let row = usize::try_from(row).ok().filter(|_| column.is_flat())?;
            return Arc::make_mut(column).set(row, value).ok();
        }
        let dict = self.own_dict().filter(|dict| dict.key_type.holds(key))?;
        let converted;
        let value = match dict.value_type {
            ty if ty.holds(value) || ty == Type::Any => value,
            ty => {
                converted = value.coerce(ty).ok()?;
                &converted
            }
        };
        match (dict.find(key), value) {
            (Some(Value::Scalar(Scalar::Int(ty, old))), &Scalar::Int(new_type, new)) => {
                (*ty, *old) = (new_type, new);
            }
            (Some(old), _) => *old = value.clone().into(),
            (None, _) => drop(dict.entries.insert(key.clone(), value.clone().into())),
        }
        Some(())
    }

    /// A dictionary that nothing else holds, and so needs neither its lock nor a turn.
    #[inline]
    pub fn own_dict(&mut self) -> Option<&mut Dict> {
        let Value::Dict(dict) = self else { return None };
        Some(Handle::get_mut(dict)?.get_mut()).filter(|dict| dict.synchronized.is_none())
    }

    /// The element at an index of a tuple or a key of an ANY dictionary, if
    /// [`swap_element`](Self::swap_element) can reach it.
    pub fn element(&self, step: &Value) -> Option<Value> {
        match (self, step) {
            (Value::Tuple(tuple), Value::Scalar(Scalar::Int(ty, at)))
                if ty.is_integral() && !tuple.columnar =>
            {
                tuple.items.get(usize::try_from(*at).ok()?).cloned()
            }
            (Value::Dict(dict), Value::Scalar(key)) => {
                let dict = dict.read();
                dict.entries
                    .get(&dict.key(key).ok().filter(|_| dict.value_type == Type::Any)?)
                    .cloned()
            }
            _ => self.as_instance()?.attribute(step.as_str()?),
        }
    }

    /// Exchanges `value` with the element that `path` leads to through tuples, ANY dictionaries and
    /// objects, if there is one.
    pub fn swap_element(&mut self, path: &[Value], value: &mut Value) -> bool {
        let [step, rest @ ..] = path else {
            std::mem::swap(self, value);
            return true;
        };
        match (self, step) {
            (Value::Tuple(tuple), Value::Scalar(Scalar::Int(ty, at)))
                if ty.is_integral() && !tuple.columnar =>
            {
                let element =
                    usize::try_from(*at).ok().and_then(|at| Arc::make_mut(tuple).items.get_mut(at));
                element.is_some_and(|element| element.swap_element(rest, value))
            }
            (Value::Dict(dict), Value::Scalar(key)) => swap_within(rest, value, |with| {
                let mut dict = dict.write();
                let key = dict.key(key).ok().filter(|_| dict.value_type == Type::Any);
                key.and_then(|key| dict.entries.get_mut(&key))
                    .map(|entry| std::mem::swap(entry, with))
                    .is_some()
            }),
            (object, name) => match object.as_instance().zip(name.as_str()) {
                Some((object, name)) => {
                    swap_within(rest, value, |with| object.swap_attribute(name, with))
                }
                None => false,
            },
        }
    }
}

/// Follows `path` into an element that `exchange` swaps out of its container and back, so that no
/// two locks are held.
fn swap_within(path: &[Value], value: &mut Value, exchange: impl Fn(&mut Value) -> bool) -> bool {
    let mut element = Value::NULL;
    if !exchange(&mut element) {
        return false;
    }
    let found = element.swap_element(path, value);
    exchange(&mut element);
    found
}

/// Positions that can all be written.
fn inside(index: &Value, len: usize) -> Result<Positions> {
    let positions = Positions::of(index, len)?;
    let outside = match &positions {
        Positions::One(position) => *position as usize >= len,
        Positions::Run(_) => false,
        Positions::Listed(positions) => positions.iter().any(|&position| position as usize >= len),
    };
    if outside {
        let shown =
            if index.size()? <= 2 { format!(" {}", index.literal()) } else { String::new() };
        bail!("the index{shown} is out of range: there are {len} places to write");
    }
    Ok(positions)
}

/// One row of type `ty` for each of `count` places. A scalar repeats.
fn spread(value: &Value, ty: ColumnType, count: usize) -> Result<Column> {
    let column = value.to_column_of(ty)?;
    match value {
        Value::Scalar(_) | Value::Nothing => Ok(column.repeat_row(0, count)?),
        _ if column.len() == count => Ok(column),
        _ => bail!("cannot write {} values to {count} places", column.len()),
    }
}

fn assign_vector(column: &mut Column, index: &Value, value: &Value) -> Result<()> {
    match (inside(index, column.len())?, value) {
        (Positions::One(row), Value::Scalar(scalar)) => Ok(column.set(row as usize, scalar)?),
        (Positions::One(row), Value::Vector(_))
            if column.is_array() && value.as_vector().is_some_and(Column::is_flat) =>
        {
            Ok(column.put(
                &[row],
                &Value::tuple(vec![value.clone()]).to_column_of(column.column_type())?,
            )?)
        }
        (rows, _) => {
            Ok(column.put(&rows.to_vec(), &spread(value, column.column_type(), rows.count())?)?)
        }
    }
}

fn assign_tuple(
    host: &mut dyn Host,
    tuple: &mut Tuple,
    first: &Value,
    rest: &[Value],
    value: Value,
) -> Result<()> {
    let rows = match inside(first, tuple.items.len())? {
        Positions::One(row) if rest.is_empty() => {
            tuple.items[row as usize] = value.stored()?;
            return Ok(());
        }
        Positions::One(row) => return tuple.items[row as usize].assign(host, rest, value),
        several => several.to_vec(),
    };
    let value = match value {
        Value::Matrix(line) if line.rows.min(line.cols) == 1 && line.values.len() == rows.len() => {
            line.values.clone().into()
        }
        value => value,
    };
    let mut values = each_value(value, rows.len())?;
    if !rest.is_empty() {
        for (&row, value) in rows.iter().zip(&mut values) {
            let mut item = tuple.items[row as usize].clone();
            item.assign(host, rest, std::mem::take(value))?;
            *value = item;
        }
    }
    rows.iter().zip(values).for_each(|(&row, value)| tuple.items[row as usize] = value);
    Ok(())
}

/// One value for each of `count` places: the elements of a vector or tuple, or else the value
/// itself each time.
fn each_value(value: Value, count: usize) -> Result<Vec<Value>> {
    match value {
        Value::Vector(_) | Value::Tuple(_) if value.size()? == count => {
            value.items().into_iter().map(Value::stored).collect()
        }
        Value::Vector(_) | Value::Tuple(_) => {
            bail!("cannot write {} values to {count} places", value.size()?)
        }
        _ => Ok(vec![value.stored()?; count]),
    }
}

/// Writes into the rows of an array vector or columnar tuple: the same values to each, or one
/// element to each.
fn assign_cells(
    host: &mut dyn Host,
    all: &mut [Value],
    rows: &Value,
    cols: &Value,
    value: &Value,
) -> Result<()> {
    let rows = inside(rows, all.len())?.to_vec();
    let parts = value.items();
    let width = Positions::of(cols, 0)?.count();
    let same_for_all = parts.iter().all(|part| part.as_scalar().is_some())
        && (parts.len() == width || parts.len() != rows.len());
    let values = if same_for_all {
        vec![value.clone(); rows.len()]
    } else {
        each_value(value.clone(), rows.len())?
    };
    rows.iter().zip(values).try_for_each(|(&row, value)| {
        all[row as usize].assign(host, std::slice::from_ref(cols), value)
    })
}

fn assign_columns(
    host: &mut dyn Host,
    table: &Table,
    names: &Value,
    rows: Option<&Value>,
    value: &Value,
) -> Result<()> {
    let values = match value {
        _ if names.as_scalar().is_some() => vec![value.clone()],
        Value::Table(source) => {
            source.read()?.into_columns().into_iter().map(Value::from).collect()
        }
        Value::Matrix(matrix) => (0..matrix.cols).map(|col| matrix.column(col).into()).collect(),
        Value::Vector(_) if names.size()? == 1 => vec![value.clone()],
        _ => each_value(value.clone(), names.size()?)?,
    };
    if values.len() != names.size()? {
        bail!("cannot write {} columns to {} names", values.len(), names.size()?);
    }
    let change = table.begin_change(host)?;
    if let Some(rows) = rows
        && let Some(positions) = positions_outside_key(table, names)
    {
        return overwrite_cells(table, &change, &positions, rows, &values);
    }
    let assign_all = |frame: &mut Frame| {
        for (name, value) in names.items().iter().zip(&values) {
            let name = name.as_str().unwrap_or_default();
            assign_column(frame, name, rows, value)
                .map_err(|error| error.context(format!("column '{name}'")))?;
        }
        Ok(())
    };
    table.edit(&change, &mut |frame| {
        // One column is written whole or not at all, so only several need a draft.
        if values.len() == 1 {
            return assign_all(frame);
        }
        let mut draft = frame.clone();
        assign_all(&mut draft)?;
        *frame = draft;
        Ok(())
    })
}

/// Where the named columns are, unless one is new or a key. This visits every column, so adding
/// whole columns one by one must not ask.
fn positions_outside_key(table: &Table, names: &Value) -> Option<Vec<usize>> {
    let (schema, keys) = (table.schema(), table.keys());
    let position = |name: &Value| schema.position(name.as_str()?).filter(|own| !keys.contains(own));
    names.items().iter().map(position).collect()
}

/// Writes in place to some rows of columns that are not keys, at a cost that follows those rows.
fn overwrite_cells(
    table: &Table,
    change: &Change,
    positions: &[usize],
    rows: &Value,
    values: &[Value],
) -> Result<()> {
    let mut overwrite = |frame: &mut Frame| {
        let mut written = Vec::new();
        for (&position, value) in positions.iter().zip(values) {
            let cells = || {
                let rows = inside(rows, frame.rows())?.to_vec();
                let ty = frame.columns()[position].column_type();
                spread(value, ty, rows.len()).map(|new| (position, rows, new))
            };
            written.push(cells().map_err(|cause| frame.in_column(position, &cause))?);
        }
        frame.put_all(
            &written.iter().map(|(at, rows, new)| (*at, &rows[..], new)).collect::<Vec<_>>(),
        )
    };
    match table.store::<MemoryTable>().filter(|_| !table.keys().is_empty()) {
        Some(keyed) => {
            // A read closes the gaps that deletes have left, so that rows have their numbers.
            table.read()?;
            keyed.update(change, KeyedRows::At(&[]), &mut |frame, _| overwrite(frame))
        }
        None => table.edit(change, &mut overwrite),
    }
}

/// A column that exists keeps its type.
fn assign_column(frame: &mut Frame, name: &str, rows: Option<&Value>, value: &Value) -> Result<()> {
    let existing = frame.position(name).map(|position| frame.columns()[position].clone());
    let ty = match &existing {
        Some(column) => column.column_type(),
        None if value.is_void() => {
            bail!("a new column needs a type: use a typed null, such as int()")
        }
        None => value.to_column()?.column_type(),
    };
    let column = match rows {
        None => spread(value, ty, frame.rows())?,
        Some(rows) => {
            let mut column = existing.map_or_else(|| Column::nulls(ty, frame.rows()), Ok)?;
            let rows = inside(rows, frame.rows())?;
            column.put(&rows.to_vec(), &spread(value, ty, rows.count())?)?;
            column
        }
    };
    frame.set_column(name, column)
}

impl Dict {
    /// A dictionary of these keys. Its values have one type if they come as a vector, and otherwise
    /// any.
    pub fn of(keys: Column, values: Value) -> Result<Dict> {
        let flat =
            values.to_column().ok().filter(|column| column.is_flat() && column.ty() != Type::Void);
        let mut dict = Dict::new(keys.ty(), flat.map_or(Type::Any, |column| column.ty()));
        dict.insert_all(Dict::pairs(&keys.into(), values)?)?;
        Ok(dict)
    }

    /// The entries that `dict[keys] = value` writes.
    pub fn pairs(keys: &Value, value: Value) -> Result<Vec<(Scalar, Value)>> {
        match keys {
            Value::Scalar(key) => Ok(vec![(key.clone(), value.stored()?)]),
            Value::Vector(keys) if keys.is_flat() => {
                Ok(keys.scalars().zip(each_value(value, keys.len())?).collect())
            }
            _ => {
                bail!("a key of a dictionary must be a scalar or a vector, not {}", keys.describe())
            }
        }
    }

    /// Adds or replaces entries, converted to this dictionary's types.
    pub fn insert_all(&mut self, mut entries: Vec<(Scalar, Value)>) -> Result<()> {
        for (key, value) in &mut entries {
            *key = self.key(key)?;
            match value {
                _ if self.value_type == Type::Any => {}
                Value::Scalar(scalar) => *scalar = scalar.coerce(self.value_type)?,
                _ => bail!(
                    "the values of this dictionary are {} scalars, not {}",
                    self.value_type,
                    value.describe()
                ),
            }
        }
        self.entries.extend(entries);
        Ok(())
    }
}
