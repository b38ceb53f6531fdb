//! Places: a variable, or an element inside one, that an assignment or a call changes without
//! copying it.

use std::sync::Arc;

use super::Session;
use super::session::contents;
use crate::column::Scalar;
use crate::error::{Result, bail};
use crate::function::{Cell, Class, Intrinsic};
use crate::ir::query::{Query, Update};
use crate::ir::{Expr, ExprKind, Mention, Mentions, Notation, Slot};
use crate::sql;
use crate::value::{Dict, Draft, Handle, Turn, Value};

/// What an assignment or a `mutable` argument changes: a variable, or an element inside one.
pub(super) struct Place {
    root: Root,
    /// Indices through tuples and dictionaries, to an element that was there when the place was
    /// found.
    path: Vec<Value>,
}

enum Root {
    Slot(usize),
    /// A value that is in no variable. Changing it has an effect only if it is a handle.
    Temporary(Value),
}

impl Place {
    pub fn temporary(value: Value) -> Place {
        Place { root: Root::Temporary(value), path: Vec::new() }
    }

    /// The `syncDict` that the place lies in, and the key of its entry. Such a place has that
    /// dictionary as its root.
    pub fn entry_of_sync_dict(&self) -> Option<(Handle<Dict>, Scalar)> {
        match (&self.root, self.path.first()) {
            (Root::Temporary(Value::Dict(dict)), Some(Value::Scalar(key)))
                if dict.read().synchronized.is_some() =>
            {
                Some((dict.clone(), key.clone()))
            }
            _ => None,
        }
    }

    /// How many indices lead from the root to the place.
    pub fn depth(&self) -> usize {
        self.path.len()
    }

    /// Makes a place in a `syncDict` the same place in a draft of its entry.
    pub fn move_into(&mut self, draft: &Draft) {
        self.root = Root::Temporary(draft.entries.clone());
    }

    /// Whether both are the same whole variable.
    pub fn is(&self, other: &Place) -> bool {
        match (&self.root, &other.root) {
            (Root::Slot(a), Root::Slot(b)) => a == b && self.path.is_empty(),
            _ => false,
        }
    }
}

/// Whether changing a clone of the value changes the original.
pub(super) fn is_handle(value: &Value) -> bool {
    matches!(value, Value::Table(_) | Value::Dict(_) | Value::Set(_) | Value::Object(_))
}

pub(super) fn cell(value: Value) -> Value {
    Value::Object(Arc::new(Cell(value.into())))
}

impl Session {
    /// Evaluates the indices in `expr`. What is not a place is evaluated whole, as a temporary.
    pub(super) fn place(&mut self, expr: &Expr) -> Result<Place> {
        let (base, step) = match &expr.kind {
            ExprKind::Name { name, slot: slot @ (Slot::Local(_) | Slot::Unknown) } => {
                let slot = if let Slot::Local(slot) = slot {
                    Some(*slot as usize)
                } else {
                    self.slot_named(name)
                };
                return match slot.filter(|&slot| {
                    self.slots().get(slot).is_some_and(|value| !matches!(value, Value::Nothing))
                }) {
                    Some(slot) => Ok(Place { root: Root::Slot(slot), path: Vec::new() }),
                    None => self.value(expr).map(Place::temporary),
                };
            }
            ExprKind::Member { base, name } => (self.place(base)?, Value::from(&**name)),
            ExprKind::Call { args, notation: Notation::INDEX, .. } if args.len() == 2 => {
                (self.place(&args[0])?, self.value(&args[1])?)
            }
            _ => return self.place_after_call(expr),
        };
        self.descend(base, step).map_err(|error| error.at(&expr.span))
    }

    /// `x.append!(1)` stands for `x`, so that a chain of such calls changes it.
    fn place_after_call(&mut self, expr: &Expr) -> Result<Place> {
        let mut place = expr;
        while let Some((builtin, [first, ..])) = place.as_builtin_call()
            && builtin.class == Class::Mutating
            && !builtin.is(Intrinsic::Pop)
        {
            place = first;
        }
        let result = self.value(expr)?;
        let is_plain =
            |expr: &Expr| matches!(expr.kind, ExprKind::Name { .. } | ExprKind::Const(_));
        // Finding the place again must not repeat an effect.
        let repeatable = match &place.kind {
            ExprKind::Name { .. } => true,
            ExprKind::Member { base, .. } => is_plain(base),
            ExprKind::Call { args, notation: Notation::INDEX, .. } => args.iter().all(is_plain),
            _ => false,
        };
        if repeatable && !std::ptr::eq(place, expr) && !is_handle(&result) {
            self.place(place)
        } else {
            Ok(Place::temporary(result))
        }
    }

    /// A copy of what is in the place.
    fn peek(&self, place: &Place) -> Value {
        let root = match &place.root {
            Root::Slot(slot) => &self.slots()[*slot],
            Root::Temporary(root) => root,
        };
        let element = |value: Option<Value>, step| value?.element(step);
        place.path.iter().fold(contents(root), element).unwrap_or(Value::NULL)
    }

    fn descend(&mut self, mut place: Place, step: Value) -> Result<Place> {
        let container = self.peek(&place);
        let Some(element) = container.element(&step) else {
            return self.call_builtin(Intrinsic::At, &mut [container, step]).map(Place::temporary);
        };
        if matches!(&container, Value::Dict(dict) if dict.read().synchronized.is_some()) {
            place = Place::temporary(container);
        }
        place.path.push(step);
        // A handle changes without its entry being written, so the dictionary's turn is not needed.
        Ok(if is_handle(&element) && place.entry_of_sync_dict().is_some() {
            Place::temporary(element)
        } else {
            place
        })
    }

    fn try_exchange(&mut self, place: &mut Place, value: &mut Value) -> bool {
        let root = match &mut place.root {
            Root::Slot(slot) => &mut self.slots_mut()[*slot],
            Root::Temporary(root) => root,
        };
        if let Some(cell) = root.as_object::<Cell>() {
            return cell.0.lock().swap_element(&place.path, value);
        }
        root.swap_element(&place.path, value)
    }

    /// Swaps `value` with what is in the place. A handle stays there too, since others may look for
    /// it meanwhile.
    pub(super) fn exchange(&mut self, place: &mut Place, value: &mut Value) {
        let taking = matches!(value, Value::Nothing);
        if self.try_exchange(place, value) && taking && is_handle(value) {
            self.try_exchange(place, &mut value.clone());
        }
    }

    /// `place[indices] = value`
    fn assign_into(&mut self, place: &mut Place, indices: &[Value], value: Value) -> Result<()> {
        let mut container = Value::Nothing;
        self.exchange(place, &mut container);
        let outcome = container.assign(self, indices, value);
        self.try_exchange(place, &mut container);
        outcome
    }

    /// The turn of the shared table or `syncDict` that an assignment both reads and writes, as in
    /// `d[k] += 1`.
    #[inline]
    pub(super) fn turn_for_assignment(&mut self, target: &Expr, source: &Expr) -> Option<Turn> {
        if matches!(target.kind, ExprKind::Name { .. }) {
            return None;
        }
        self.turn_for_change(target, std::slice::from_ref(source))
    }

    /// The turn of the shared object that a place lies in, if the change of the place is worked out
    /// from that object.
    pub(super) fn turn_for_change(&mut self, place: &Expr, sources: &[Expr]) -> Option<Turn> {
        let (mut root, mut entry) = (place, place);
        while let Some(base) = root.container() {
            (entry, root) = (root, base);
        }
        if let ExprKind::Name { slot: Slot::Local(slot), .. } = root.kind
            && matches!(self.slots().get(slot as usize), Some(Value::Vector(_) | Value::Matrix(_)))
        {
            return None;
        }
        let target = Mention::of(self, root)?;
        let mut read = Mentions::default();
        read.add(self, sources);
        // Jobs that work for long on other entries, as in `d[k] = f(d[`settings])`, must not queue
        // for that.
        let is_apart = read.may_run_long
            && entry.key(self).is_some_and(|key| !read.may_read(&target.turn, &key));
        (read.has(&target.turn) && !is_apart).then_some(target.turn)
    }

    /// The cell that a variable lives in from now on.
    pub(super) fn shared_slot(&mut self, slot: u32) -> Value {
        let slot = &mut self.slots_mut()[slot as usize];
        if slot.as_object::<Cell>().is_none() {
            *slot = cell(std::mem::take(slot));
        }
        slot.clone()
    }

    /// `target = value`. With `through`, a variable that is a reference passes the value on instead
    /// of being rebound.
    pub(super) fn assign(&mut self, target: &Expr, value: Value, through: bool) -> Result<()> {
        match &target.kind {
            ExprKind::Name { slot: Slot::Local(slot), .. } if !through => {
                self.slots_mut()[*slot as usize] = value.stored()?;
                Ok(())
            }
            ExprKind::Name { name, .. } => match self.place(target)? {
                mut place @ Place { root: Root::Slot(_), .. } => {
                    self.try_exchange(&mut place, &mut value.stored()?);
                    Ok(())
                }
                _ => bail!(
                    "{name} is shared, so it cannot be replaced; assign to its elements instead"
                ),
            },
            ExprKind::Call { args, notation: Notation::INDEX, .. } => {
                let mut indices = self.spare.pop().unwrap_or_default();
                for index in &args[1..] {
                    indices.push(self.value(index)?);
                }
                self.assign_element(&args[0], &indices, value)?;
                indices.clear();
                self.spare.push(indices);
                Ok(())
            }
            ExprKind::Member { base, name }
                if let Some(object) = self.value(base)?.as_instance() =>
            {
                object.set_attribute(name, value)
            }
            _ => bail!("this is read-only, so it cannot be assigned to"),
        }
    }

    fn is_in_jit(&self) -> bool {
        self.frame.function.as_ref().is_some_and(|function| function.jit)
    }

    /// The row and column that one integer means for a matrix in a `@jit` function.
    pub(super) fn cell_in_jit(&self, container: &Value, index: &Value) -> Option<[Value; 2]> {
        let (Value::Matrix(matrix), Value::Scalar(index)) = (container, index) else { return None };
        let cell = index.as_i64().filter(|_| index.ty().is_integral() && self.is_in_jit())?;
        let rows = matrix.rows.max(1) as i64;
        Some([cell.rem_euclid(rows).into(), cell.div_euclid(rows).into()])
    }

    pub(super) fn assign_element(
        &mut self,
        base: &Expr,
        indices: &[Value],
        value: Value,
    ) -> Result<()> {
        let mut place = self.place(base)?;
        // A column of a table or a matrix is not a place of its own, so it is changed and then put
        // back.
        if let Root::Temporary(part) = &mut place.root
            && place.path.is_empty()
            && !is_handle(part)
        {
            part.assign(self, indices, value)?;
            return self.assign(base, std::mem::take(part), true);
        }
        if indices.iter().chain([&value]).any(holds_code)
            && let table @ Value::Table(_) = self.peek(&place)
        {
            return sql::execute(self, &update(table, indices, value)?).map(drop);
        }
        if let ([index], Value::Scalar(_)) = (indices, &value)
            && self.is_in_jit()
            && let Some(cell) = { self.cell_in_jit(&self.peek(&place), index) }
        {
            return self.assign_element(base, &cell, value);
        }
        let Some((dict, key)) = place.entry_of_sync_dict() else {
            return self.assign_into(&mut place, indices, value);
        };
        let is_plain = indices.iter().chain([&value]).all(Value::is_inert);
        // One index replaces an item of a tuple without looking at it.
        let replaces_item = place.depth() == 1 && indices.len() == 1;
        let stays_inside = |entry: &Value| {
            is_plain && (replaces_item && matches!(entry, Value::Tuple(_)) || entry.is_inert())
        };
        let draft = Draft::open(self, &dict, &[key], stays_inside)?;
        place.move_into(&draft);
        let outcome = self.assign_into(&mut place, indices, value);
        draft.commit(outcome.is_ok());
        outcome
    }
}

fn holds_code(value: &Value) -> bool {
    match value {
        Value::Tuple(tuple) => matches!(tuple.items.first(), Some(Value::Code(_))),
        _ => matches!(value, Value::Code(_)),
    }
}

/// ``t[`price, <qty > 0>] = <price * 2>`` is an `update`.
fn update(table: Value, indices: &[Value], value: Value) -> Result<Query> {
    let code = |value: Value| {
        if let Value::Code(code) = value { Expr::clone(&code) } else { Expr::constant(value) }
    };
    let names: Option<Vec<Expr>> =
        indices[0].items().iter().map(|name| name.as_str().map(Expr::name)).collect();
    let Some(names) = names else { bail!("the first index must name the columns to update") };
    let values = match code(value.clone()).kind {
        _ if names.len() == 1 => vec![code(value)],
        ExprKind::Vector(values) | ExprKind::Tuple(values) => values,
        _ => value.items().into_iter().map(code).collect(),
    };
    if values.len() != names.len() {
        bail!("cannot write {} values to {} columns", values.len(), names.len());
    }
    Ok(Query::Update(Box::new(Update {
        table: Expr::constant(table),
        assignments: names.into_iter().zip(values).collect(),
        filters: indices[1..]
            .iter()
            .filter(|filter| !filter.is_void())
            .cloned()
            .map(code)
            .collect(),
        from: None,
        context_by: Vec::new(),
        csort: Vec::new(),
        having: None,
    })))
}
