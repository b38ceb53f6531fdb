//! The aggregates of each key's windows. Rows are folded into panes as they come, and are held only
//! if some aggregate cannot be merged.

use smallvec::SmallVec;

use super::fold::{self, Columns, Fold, Merged};
use super::held::{self, Selection};
use super::sliding::Extents;
use super::split::{Leaf, Overlap};
use crate::column::{Column, Frame, Scalar, memory};
use crate::error::{Result, bail};
use crate::expr::BoundExpr;
use crate::function::Host;
use crate::kernels::stats::panes::Arguments;
use crate::kernels::stats::slider::Slider;
use crate::kernels::store::Transactional;
use crate::sql::{Item, Relation};
use crate::stream::operator::panes::Panes;
use crate::stream::operator::{Each, KeyId, KeyedRows, Pace, RowId, Rows, Span, pack, unpack};
use crate::stream::state::{Flat, Program, Registers};

enum Source {
    /// The next of the merged ones.
    Merged,
    /// With its arguments, which read the held rows.
    Sliding(Box<dyn Slider>, Vec<BoundExpr>),
    OfRows(Item),
}

/// Some aggregates, the rows or panes that they are of, and the windows that a step asks for.
///
/// A step [`begin`](Self::begin)s with its rows, adds or skips each in turn, asks for windows in
/// between, and then has them [`evaluate`](Self::evaluate)d.
pub struct Aggregates {
    schema: Frame,
    sources: Vec<Source>,
    merged: Vec<Merged>,
    arguments: Program,
    panes: Panes,
    /// With each row's position as its time.
    held: Option<KeyedRows>,
    extents: Extents,
    /// The held row that the step's first row is, if it has rows.
    first_new: Option<usize>,
    /// The key of each window that the step has asked for, and if rows are held, its rows.
    keys: Vec<KeyId>,
    windows: Vec<Selection>,
    /// Whether there are merged aggregates, which `merged` cannot say while they are lent.
    merges: bool,
    reports_open: bool,
}

/// The aggregates of the windows that a step asked for.
pub struct Evaluated {
    /// For each leaf, a column for each of its results.
    pub leaves: Vec<Vec<Column>>,
    /// The number of rows in each window, if rows are held.
    pub sizes: Vec<usize>,
}

impl Aggregates {
    pub fn new(
        host: &mut dyn Host,
        schema: Frame,
        leaves: Vec<Leaf>,
        overlap: Overlap,
    ) -> Result<Aggregates> {
        let (mut flat, mut sources, mut merged) =
            (Flat::new(schema.width()), Vec::new(), Vec::new());
        for leaf in leaves {
            sources.push(match leaf {
                Leaf::OfRows(item, _) => Source::OfRows(item),
                Leaf::Sliding { slider, args, .. } => Source::Sliding(slider, args),
                Leaf::Merged { summaries, args, .. } => {
                    let args = args.iter().map(|arg| flat.add(host, arg)).collect::<Result<_>>()?;
                    merged.push(Merged {
                        summaries,
                        args,
                        types: Vec::new(),
                        reported: Vec::new(),
                    });
                    Source::Merged
                }
            });
        }
        let (arguments, samples) = Program::with_inputs(host, flat, schema.columns().to_vec())?;
        for merged in &mut merged {
            let ty = |arg: &BoundExpr| Ok(arg.column(host, &samples)?.ty());
            merged.types = merged.args.iter().map(ty).collect::<Result<_>>()?;
        }
        let holds_rows = merged.len() < sources.len();
        let held = holds_rows.then(|| KeyedRows::new(schema.clone()));
        let merges = !merged.is_empty();
        let reports_open = overlap == Overlap::Growing;
        let (panes, extents, first_new, keys, windows) = Default::default();
        Ok(Aggregates {
            schema,
            sources,
            merged,
            arguments,
            panes,
            held,
            extents,
            first_new,
            keys,
            windows,
            merges,
            reports_open,
        })
    }

    /// Starts on a step's rows, with the key and the position of each.
    #[inline]
    pub fn begin(
        &mut self,
        rows: Rows,
        keys: &Each<KeyId>,
        positions: impl FnOnce() -> Each<i64>,
    ) -> Result<()> {
        self.panes.plan.targets.reserve(keys.len());
        if let Some(held) = &mut self.held {
            self.first_new = Some(held.len());
            held.store(rows, keys.clone(), positions()).map(drop)?;
        }
        Ok(())
    }

    /// Adds the next row to a key's windows.
    #[inline(always)]
    pub fn add_row(&mut self, key: KeyId, position: i64) -> Result<()> {
        if let (Some(first), Some(held)) = (self.first_new, &mut self.held) {
            self.extents.note_row(held, key, position);
            held.admit_at(RowId::new(first + self.panes.plan.targets.len()), position);
        }
        self.panes.add_row(key, position)
    }

    /// Adds the next rows, which share a position.
    pub fn add_rows(&mut self, keys: &[KeyId], position: i64) -> Result<()> {
        if self.held.is_some() {
            return keys.iter().try_for_each(|&key| self.add_row(key, position));
        }
        self.panes.add_rows(keys, position)
    }

    pub fn skip_row(&mut self) {
        self.panes.skip_row();
    }

    #[inline]
    pub fn has_rows(&mut self, key: KeyId, span: Span) -> bool {
        self.panes.has_rows(key, span)
    }

    /// Asks for a window as it is now. With `most`, it has only so many rows from its end, which
    /// rules out merged leaves.
    #[inline]
    pub fn add_window(&mut self, key: KeyId, span: Span, most: usize) {
        self.keys.push(key);
        if self.merges {
            self.panes.report(key, span, self.reports_open);
        }
        if self.held.is_some() {
            let next = |first| RowId::new(first + self.panes.plan.targets.len());
            let before = self.first_new.map_or(RowId::NONE, next);
            self.windows.push(Selection { key, span, most, before });
        }
    }

    pub fn window_keys(&self) -> &[KeyId] {
        &self.keys
    }

    /// Folds in the step's rows, and computes its windows if it has any. `values` are those that
    /// come with each window.
    #[inline]
    pub fn evaluate(
        &mut self,
        host: &mut dyn Host,
        rows: Option<Rows>,
        values: &[Column],
    ) -> Result<Option<Evaluated>> {
        self.fold(host, rows)?;
        if self.keys.is_empty() {
            return Ok(None);
        }
        let (mut of_rows, mut sizes) = (Vec::new(), Vec::new());
        let items: Vec<&Item> = self.sources.iter().filter_map(Source::of_rows).collect();
        if let Some(held) = self.held.as_mut().filter(|_| !items.is_empty()) {
            (of_rows, sizes) = held::evaluate(host, held, &items, &self.windows, values)?;
        }
        let mut slid = self.slide(host)?.into_iter();
        let merged =
            self.merged.iter_mut().map(Merged::take_reported).collect::<Result<Vec<_>>>()?;
        let (mut merged, mut of_rows) = (merged.into_iter(), of_rows.into_iter());
        let results = |source: &Source| match source {
            Source::Merged => merged.next().into_iter().collect(),
            Source::Sliding(..) => slid.next().into_iter().collect(),
            Source::OfRows(_) => of_rows.next().unwrap_or_default(),
        };
        Ok(Some(Evaluated { leaves: self.sources.iter().map(results).collect(), sizes }))
    }

    #[inline]
    fn clear_windows(&mut self) {
        self.keys.clear();
        self.windows.clear();
        self.first_new = None;
        self.panes.clear_plan();
    }

    /// Moves each sliding aggregate through the windows, and gives what they report.
    fn slide(&mut self, host: &mut dyn Host) -> Result<Vec<Column>> {
        let slides = self.sources.iter().any(|source| matches!(source, Source::Sliding(..)));
        let Some(held) = self.held.as_mut().filter(|_| slides) else { return Ok(Vec::new()) };
        let (mut rows, mut moves, mut reported) = (Vec::new(), Vec::new(), Vec::new());
        for window in &self.windows {
            moves.push(self.extents.move_to(held, window, &mut rows));
            memory::check_rows(rows.len(), 16)?;
        }
        let rows = Relation::new(held.rows(), &[]).take(RowId::into_numbers(rows));
        for source in &mut self.sources {
            if let Source::Sliding(slider, args) = source {
                let columns = args.iter().map(|arg| arg.column(host, &rows));
                reported.push(slider.run(&moves, &columns.collect::<Result<Vec<_>>>()?)?);
            }
        }
        Ok(reported)
    }

    /// Carries out the plan for each merged aggregate.
    #[inline]
    fn fold(&mut self, host: &mut dyn Host, rows: Option<Rows>) -> Result<()> {
        self.panes.count_rows();
        let arguments = match rows {
            None => vec![Columns::new(); self.merged.len()],
            Some(Rows::Batch(rows)) => self.arguments_for(host, rows)?,
            Some(Rows::One(row)) => {
                self.arguments.set_inputs(row);
                self.arguments.run_row(host, KeyId::FIRST)?;
                if self.arguments.gave_scalars() {
                    return self.fold_scalars();
                }
                self.arguments_in(host, &self.arguments.row_as_batch()?)?
            }
        };
        fold::carry_out(&mut self.merged, &self.panes.plan, &arguments)
    }

    #[inline]
    fn fold_scalars(&mut self) -> Result<()> {
        for Merged { summaries, args, types, reported } in &mut self.merged {
            let scalars = args.iter().filter_map(|arg| self.arguments.scalar(arg));
            let scalars: SmallVec<[&Scalar; 2]> = scalars.collect();
            reported.extend(summaries.run(&self.panes.plan, Arguments::Row(&scalars, types))?);
        }
        Ok(())
    }

    fn arguments_for(&mut self, host: &mut dyn Host, rows: &Frame) -> Result<Vec<Columns>> {
        // The arguments have no state, so any list as long as the rows serves as keys.
        let keys = bytemuck::cast_slice(&self.panes.plan.targets);
        let registers = self.arguments.run(host, keys, rows.columns())?;
        self.arguments_in(host, &registers)
    }

    fn arguments_in(&self, host: &mut dyn Host, registers: &Registers) -> Result<Vec<Columns>> {
        let columns =
            |merged: &Merged| merged.args.iter().map(|arg| arg.column(host, registers)).collect();
        self.merged.iter().map(columns).collect()
    }

    /// Hands over the folding of the rows that the step last began on, so that it can begin on
    /// more. It must [`take_back`](Self::take_back) the fold before it does anything else but add
    /// rows and ask for windows.
    pub fn lend_fold(&mut self, host: &mut dyn Host, rows: &Frame) -> Result<Fold> {
        let arguments = self.arguments_for(host, rows)?;
        self.panes.count_rows();
        let (merged, plan) = (std::mem::take(&mut self.merged), self.panes.take_plan());
        Ok(Fold { merged, plan, arguments, outcome: Ok(()) })
    }

    pub fn take_back(&mut self, fold: Fold) -> Result<()> {
        self.merged = fold.merged;
        fold.outcome
    }

    /// The formula of a leaf that is computed from rows.
    pub fn item(&self, leaf: usize) -> Option<&Item> {
        self.sources[leaf].of_rows()
    }

    pub fn panes(&self) -> &Panes {
        &self.panes
    }

    /// The position of a key's first row after this one.
    pub fn next_position(&mut self, key: KeyId, position: i64) -> Option<i64> {
        self.panes.next_position(key, position)
    }

    /// The position of the earliest of a key's last `count` rows up to a position.
    pub fn reach_back(&mut self, key: KeyId, position: i64, count: usize) -> Option<i64> {
        let (held, mut rows) = (self.held.as_mut()?, Vec::new());
        held.between(key, (i64::MIN, position), count, RowId::NONE, &mut rows);
        rows.first().map(|&row| held.time(row))
    }

    /// Whether enough has come since the last collection to pay for another.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.panes.is_crowded() || self.held.as_ref().is_some_and(KeyedRows::is_crowded)
    }

    /// Frees what is before each key's first needed position. Call it between steps.
    pub fn retain(&mut self, first_needed: &[Option<i64>]) {
        let kept = self.panes.retain(first_needed);
        for merged in &mut self.merged {
            merged.summaries.retain(&kept);
        }
        let Some(held) = &mut self.held else { return };
        // A window that slid keeps its rows, since starting it again would change how it rounds.
        let first = |(key, needed): (KeyId, &Option<i64>)| {
            needed.map(|needed| self.extents.start(held, key).unwrap_or(needed).min(needed))
        };
        let firsts: Vec<_> =
            KeyId::range(0..first_needed.len()).zip(first_needed).map(first).collect();
        let kept = held.retain(|held, row| {
            firsts[held.key(row).index()].is_some_and(|first| held.time(row) >= first)
        });
        self.extents.retain(&kept, |key| {
            for source in &mut self.sources {
                if let Source::Sliding(slider, _) = source {
                    slider.forget(key.into());
                }
            }
        });
    }

    /// Gives the rows of old key `i` the key `ids[i]`. A key without one must have no rows.
    pub fn renumber(&mut self, ids: &[Option<KeyId>]) {
        self.panes.renumber(ids);
        self.extents.clear();
        if let Some(held) = &mut self.held {
            held.renumber(ids);
        }
    }

    pub fn byte_size(&self) -> usize {
        let slider = |source: &Source| match source {
            Source::Sliding(slider, _) => slider.byte_size(),
            _ => 0,
        };
        self.sources.iter().map(slider).sum::<usize>()
            + self.merged.iter().map(|merged| merged.summaries.byte_size()).sum::<usize>()
            + self.panes.byte_size()
            + self.held.as_ref().map_or(0, KeyedRows::byte_size)
    }

    pub fn save(&mut self) -> Result<[Frame; 3]> {
        let summaries: Vec<Vec<u8>> =
            self.merged.iter().map(|merged| merged.summaries.save()).collect();
        let held = self.held.as_ref().map(KeyedRows::save).transpose()?.unwrap_or_default();
        Ok([self.panes.save()?, pack(&summaries)?, held])
    }

    pub fn restore(
        &mut self,
        [panes, summaries, held]: [Frame; 3],
        key_count: usize,
    ) -> Result<()> {
        self.extents.clear();
        self.panes.restore(panes, key_count)?;
        let saved: Vec<Vec<u8>> = unpack(&summaries)?;
        if self.merged.len() != saved.len() {
            bail!("it has other aggregates");
        }
        for (merged, saved) in self.merged.iter_mut().zip(saved) {
            merged.summaries.restore(&saved, self.panes.plan.panes)?;
        }
        self.held.as_mut().map_or(Ok(()), |own| own.restore(held, key_count))
    }

    /// That of the panes, and that of the held rows.
    pub fn paces(&self) -> [Pace; 2] {
        [self.panes.pace(), self.held.as_ref().map(KeyedRows::pace).unwrap_or_default()]
    }

    pub fn resume(&mut self, [panes, held]: [Pace; 2], key_count: usize) {
        self.panes.resume(panes, key_count);
        if let Some(own) = &mut self.held {
            own.resume(held, key_count);
        }
    }

    /// Gives a new engine rows as snapshots had them before they had panes. `position` is given
    /// each row's key and time.
    pub fn restore_rows(
        &mut self,
        host: &mut dyn Host,
        saved: &Frame,
        key_count: usize,
        position: impl Fn(KeyId, i64) -> i64,
    ) -> Result<()> {
        let mut old = KeyedRows::new(self.schema.clone());
        old.restore(saved.clone(), key_count)?;
        let keys: Each<KeyId> = old.live().map(|row| old.key(row)).collect::<Vec<_>>().into();
        let positions: Vec<i64> =
            old.live().map(|row| position(old.key(row), old.time(row))).collect();
        let rows = Rows::Batch(old.rows());
        self.begin(rows, &keys, || positions.clone().into())?;
        for (&key, &position) in keys.iter().zip(&positions) {
            self.add_row(key, position)?;
        }
        self.fold(host, Some(rows))?;
        self.commit();
        Ok(())
    }
}

impl Source {
    fn of_rows(&self) -> Option<&Item> {
        if let Source::OfRows(item) = self { Some(item) } else { None }
    }
}

impl Transactional for Aggregates {
    #[inline]
    fn commit(&mut self) {
        self.clear_windows();
        self.panes.commit();
        self.held.iter_mut().for_each(KeyedRows::commit);
        for merged in &mut self.merged {
            merged.summaries.commit();
        }
    }

    fn rollback(&mut self) {
        self.clear_windows();
        self.panes.rollback();
        self.extents.clear();
        self.held.iter_mut().for_each(KeyedRows::rollback);
        for merged in &mut self.merged {
            merged.summaries.rollback();
            merged.reported.clear();
        }
    }
}
