//! Runs a scan over columns, with one state for each key. A batch call runs the same scan, so the
//! two cannot disagree.

use std::sync::Arc;

use super::compute_type::{Bytes, ComputeType, Row, in_morsels, with_compute_type};
use super::scan::Stepper;
use super::series;
use crate::column::{Arrays, Column, NULL_I64, Offsets, Scalar, Type, prefetch};
use crate::error::{Result, error};
use crate::kernels::store::{Store, Transactional};

/// A window function with a state for each key, which takes its rows in batches.
pub trait Incremental: Transactional + Send {
    /// One value for each row, in one column or several. `columns` are the function's vector
    /// arguments, in order.
    fn run(&mut self, keys: &[u32], columns: &[Column]) -> Result<Vec<Column>>;

    /// As `run` for whole series that lie end to end, which need no keys and leave no state.
    fn along(&self, series: &Offsets, columns: &[Column]) -> Result<Vec<Column>>;

    /// As `run` for one row, or `None` with nothing done if that needs columns.
    fn step(&mut self, key: u32, row: &[&Scalar]) -> Option<Result<Scalar>>;

    fn save(&self, key: u32) -> Vec<u8>;
    fn restore(&mut self, key: u32, bytes: &[u8]) -> Result<()>;
    fn forget(&mut self, key: u32);
    /// Forgets every key. No rollback undoes it.
    fn clear(&mut self);

    /// About how much memory the states take.
    fn byte_size(&self) -> usize;
}

struct Keyed<S: Stepper> {
    scan: S,
    result: Type,
    states: Store<S::State, S::Overwritten>,
}

pub fn incremental(scan: impl Stepper, result: Type) -> Box<dyn Incremental> {
    Box::new(Keyed { scan, result, states: Store::default() })
}

impl<S: Stepper> Keyed<S> {
    /// Whether copying every state costs less than journaling so many rows.
    fn is_worth_copying(&self, rows: usize) -> bool {
        const ROWS_PER_HELD_ROW: usize = 8;
        let cost = |state| 1 + ROWS_PER_HELD_ROW * self.scan.held(state);
        self.states.len() <= rows && self.states.iter().map(cost).sum::<usize>() <= rows
    }

    fn make_room(&mut self, key: u32) {
        self.states.grow(key as usize + 1, S::State::default);
    }
}

/// A step for each row, on its key's state. `times` is empty unless the scan is timed.
#[inline(never)]
fn step_each<S: Stepper>(
    scan: &S,
    states: &mut Store<S::State, S::Overwritten>,
    keys: &[u32],
    times: &[i64],
    rows: &[S::In],
    results: &mut [S::Out],
) {
    const AHEAD: usize = 8;
    let mut changes = states.changes();
    for (index, ((&key, row), result)) in keys.iter().zip(rows).zip(results).enumerate() {
        // Asks for the state of a later row, and for what that of a nearer one points to.
        if let Some(&[near, .., far]) = keys[index..].get(AHEAD..=2 * AHEAD) {
            prefetch(changes.states(), far as usize);
            changes.states().get(near as usize).inspect(|state| scan.prefetch(state));
        }
        let time = if scan.is_timed() { times[index] } else { 0 };
        let state = changes.change(key as usize, |state| scan.overwritten(state, time, row));
        *result = scan.step(state, time, row);
    }
}

impl<S: Stepper> Transactional for Keyed<S> {
    fn commit(&mut self) {
        self.states.keep_changes();
    }

    fn rollback(&mut self) {
        self.states.undo_changes(|state, steps| self.scan.undo(state, steps));
    }
}

impl<S: Stepper> Incremental for Keyed<S> {
    fn run(&mut self, keys: &[u32], columns: &[Column]) -> Result<Vec<Column>> {
        let (clocks, count) =
            (usize::from(self.scan.is_timed()), columns.first().map_or(0, Column::len));
        if let Some(last) = keys.iter().copied().max() {
            self.make_room(last);
        }
        if self.is_worth_copying(count) {
            self.states.change_all();
        }
        let mut results = Vec::with_capacity(count);
        in_morsels(columns, clocks + S::In::COLUMNS, &mut |morsel, start| {
            let times = if clocks == 1 { morsel[0].to_i64s()? } else { Default::default() };
            let rows = S::In::read(&morsel[clocks..])?;
            results.resize(start + rows.len(), S::Out::null());
            let (keys, results) = (&keys[start..], &mut results[start..]);
            step_each(&self.scan, &mut self.states, keys, &times, &rows, results);
            Ok(())
        })?;
        Ok(vec![S::Out::write(self.result, results)?])
    }

    fn along(&self, series: &Offsets, columns: &[Column]) -> Result<Vec<Column>> {
        Ok(vec![series::run(&self.scan, self.result, columns, series)?])
    }

    fn step(&mut self, key: u32, row: &[&Scalar]) -> Option<Result<Scalar>> {
        let (clock, values) = row.split_at_checked(self.scan.is_timed().into())?;
        let time = clock.first().map_or(0, |time| time.as_i64().unwrap_or(NULL_I64));
        let row = S::In::of_scalars(values.get(..S::In::COLUMNS)?)?;
        self.make_room(key);
        let record = |state: &S::State| self.scan.overwritten(state, time, &row);
        let state = self.states.change(key as usize, record);
        Some(self.scan.step(state, time, &row).into_scalar(self.result))
    }

    fn save(&self, key: u32) -> Vec<u8> {
        self.states.get(key as usize).map(encode).unwrap_or_default()
    }

    fn restore(&mut self, key: u32, bytes: &[u8]) -> Result<()> {
        let state = if bytes.is_empty() { S::State::default() } else { decode(bytes)? };
        self.make_room(key);
        self.states.replace(key as usize, state);
        Ok(())
    }

    fn clear(&mut self) {
        self.states = Store::default();
    }

    fn forget(&mut self, key: u32) {
        if (key as usize) < self.states.len() {
            self.states.replace(key as usize, S::State::default());
        }
    }

    fn byte_size(&self) -> usize {
        let held: usize = self.states.iter().map(|state| self.scan.held(state)).sum();
        self.states.byte_size() + held * size_of::<S::In>()
    }
}

pub(super) fn encode<T: serde::Serialize + ?Sized>(state: &T) -> Vec<u8> {
    postcard::to_stdvec(state).unwrap_or_default()
}

pub(super) fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|cause| error!("the saved state of a function is damaged: {cause}"))
}

/// What runs one of a composite's parts, by its position, on some columns.
pub type RunPart<'a> = &'a mut dyn FnMut(usize, &[Column]) -> Result<Column>;
type Recipe = Arc<dyn Fn(&[Column], RunPart) -> Result<Vec<Column>> + Send + Sync>;

/// A recipe for one row, given the only part.
pub type RowRecipe =
    fn(&[&Scalar], &mut dyn FnMut(&[&Scalar]) -> Option<Result<Scalar>>) -> Option<Result<Scalar>>;

struct Composite {
    parts: Vec<Box<dyn Incremental>>,
    recipe: Recipe,
    for_one_row: Option<RowRecipe>,
}

/// A function made of stateful parts and of row-by-row steps around them. `recipe` must run each
/// part once.
pub fn composite(
    parts: Vec<Box<dyn Incremental>>,
    recipe: impl Fn(&[Column], RunPart) -> Result<Vec<Column>> + Send + Sync + 'static,
) -> Box<dyn Incremental> {
    Box::new(Composite { parts, recipe: Arc::new(recipe), for_one_row: None })
}

/// A [`composite`] of one part, which may also have a recipe for a row of scalars.
pub fn around(
    part: Box<dyn Incremental>,
    for_one_row: Option<RowRecipe>,
    recipe: impl Fn(&[Column], RunPart) -> Result<Vec<Column>> + Send + Sync + 'static,
) -> Box<dyn Incremental> {
    Box::new(Composite { parts: vec![part], recipe: Arc::new(recipe), for_one_row })
}

/// Several functions of the same arguments.
pub fn side_by_side(parts: Vec<Box<dyn Incremental>>) -> Box<dyn Incremental> {
    let count = parts.len();
    composite(parts, move |columns, run| (0..count).map(|part| run(part, columns)).collect())
}

/// Lets a scan that only moves BLOBs about move the rows of an array vector, which is its last
/// argument.
pub fn of_array_rows(scan: Box<dyn Incremental>, element: Type) -> Box<dyn Incremental> {
    fn pack<T: ComputeType>(arrays: &Arrays) -> Result<Column> {
        let values = T::read(std::slice::from_ref(arrays.values()))?;
        Bytes::write(
            Type::Blob,
            (0..arrays.len()).map(|row| encode(&values[arrays.range(row)])).collect(),
        )
    }
    fn unpack<T: ComputeType>(rows: &Column, element: Type) -> Result<Column> {
        let (mut values, mut ends) = (Vec::new(), Vec::new());
        for row in 0..rows.len() {
            values.extend(if rows.is_null(row) {
                vec![T::null()]
            } else {
                decode(rows.bytes(row))?
            });
            ends.push(values.len() as u32);
        }
        Ok(Column::from_arrays(Arrays::new(ends, T::write(element, values)?)?))
    }
    composite(vec![scan], move |columns, run| {
        let (times, values) = columns.split_at(columns.len() - 1);
        let arrays = values[0].arrays().ok_or_else(|| error!("expected an array vector"))?;
        let packed = with_compute_type!(element, T => pack::<T>(arrays))?;
        let moved = run(0, &[times, &[packed]].concat())?;
        Ok(vec![with_compute_type!(element, T => unpack::<T>(&moved, element))?])
    })
}

impl Transactional for Composite {
    fn commit(&mut self) {
        for part in &mut self.parts {
            part.commit();
        }
    }

    fn rollback(&mut self) {
        for part in &mut self.parts {
            part.rollback();
        }
    }
}

impl Incremental for Composite {
    fn along(&self, series: &Offsets, columns: &[Column]) -> Result<Vec<Column>> {
        (self.recipe)(columns, &mut |part, columns| {
            Ok(self.parts[part].along(series, columns)?.swap_remove(0))
        })
    }

    fn run(&mut self, keys: &[u32], columns: &[Column]) -> Result<Vec<Column>> {
        (self.recipe)(columns, &mut |part, columns| {
            Ok(self.parts[part].run(keys, columns)?.swap_remove(0))
        })
    }

    fn step(&mut self, key: u32, row: &[&Scalar]) -> Option<Result<Scalar>> {
        self.for_one_row?(row, &mut |row| self.parts[0].step(key, row))
    }

    fn byte_size(&self) -> usize {
        self.parts.iter().map(|part| part.byte_size()).sum()
    }

    fn save(&self, key: u32) -> Vec<u8> {
        encode(&self.parts.iter().map(|part| part.save(key)).collect::<Vec<_>>())
    }

    fn restore(&mut self, key: u32, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            self.forget(key);
            return Ok(());
        }
        let saved: Vec<Vec<u8>> = decode(bytes)?;
        self.parts.iter_mut().zip(saved).try_for_each(|(part, bytes)| part.restore(key, &bytes))
    }

    fn clear(&mut self) {
        for part in &mut self.parts {
            part.clear();
        }
    }

    fn forget(&mut self, key: u32) {
        for part in &mut self.parts {
            part.forget(key);
        }
    }
}
