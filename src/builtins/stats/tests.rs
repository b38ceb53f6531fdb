//! Every fast form of a statistic must equal the plain one. The functions are found in the table of
//! built-ins and their arguments are made from the names of their parameters, so a new function is
//! tested as soon as it is declared.

mod series;

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use crate::builtins::{all, find};
use crate::column::{Arrays, Column, NULL_F64, Scalar, Type};
use crate::error::{Error, Result};
use crate::eval::{Console, Session};
use crate::function::{Builtin, Call, Class};
use crate::runtime::{Clock, Runtime};
use crate::value::Value;

const SEEDS: std::ops::Range<u64> = 0..12;

/// Statistics print nothing.
struct Silent;

impl Console for Silent {
    fn print(&self, _: &str) -> Result<()> {
        unreachable!()
    }
    fn show(&self, _: &Value) -> Result<()> {
        unreachable!()
    }
    fn log(&self, _: &str) {
        unreachable!()
    }
    fn report(&self, _: &Error) {
        unreachable!()
    }
}

/// Random columns and options, by parameter name.
struct Case {
    random: Random,
    rows: usize,
    columns: Vec<(&'static str, Column)>,
    times: Vec<i64>,
    window: usize,
    top: usize,
    min_periods: Option<usize>,
    switch: bool,
}

impl Case {
    fn new(seed: u64) -> Case {
        Case::with_rows(seed, None)
    }

    fn with_rows(seed: u64, rows: Option<usize>) -> Case {
        let mut random = Random::seed_from_u64(seed);
        let rows = rows.unwrap_or_else(|| if seed == 0 { 400 } else { random.random_range(1..40) });
        let null_share = [0.1, 0.0, 0.3, 0.9][seed as usize % 4];
        let ty = [Type::Double, Type::Int, Type::Decimal64(2)][seed as usize % 3];
        let mut values = |ty: Type, spread: i32| {
            let mut value = || {
                if random.random_bool(null_share) {
                    NULL_F64
                } else {
                    f64::from(random.random_range(0..spread) + 1) / 4.0
                }
            };
            Column::from((0..rows).map(|_| value()).collect::<Vec<_>>()).cast(ty).unwrap()
        };
        let mut columns: Vec<_> =
            ["X X|func obj input high cumValue args", "Y other low prevCumValue", "close"]
                .map(|names| (names, values(ty, 40)))
                .into();
        columns
            .extend(["S membership", "prevMembership"].map(|names| (names, values(Type::Int, 9))));
        let mut times: Vec<i64> = (0..rows).map(|_| random.random_range(0..rows as i64)).collect();
        times.sort_unstable();
        columns.push(("T", times.clone().into()));
        let window = if seed == 0 { 200 } else { random.random_range(2..8) };
        let min_periods = random.random_bool(0.5).then(|| random.random_range(2..=window));
        Case {
            rows,
            columns,
            times,
            window,
            top: random.random_range(1..=window),
            min_periods,
            switch: random.random_bool(0.5),
            random,
        }
    }

    fn column(&self, name: &str) -> Option<&Column> {
        self.columns
            .iter()
            .find(|(names, _)| names.split(' ').any(|own| own == name))
            .map(|(_, column)| column)
    }

    fn args(&self, builtin: &Builtin, rows: &[u32]) -> Vec<Value> {
        let argument = |name: &str| match name {
            _ if let Some(column) = self.column(name) => column.take(rows).into(),
            "window" | "window|weights" => self.window.into(),
            "top" | "steps" | "n" | "limit" => self.top.into(),
            "minPeriods" => self.min_periods.map_or(Value::Nothing, Value::from),
            "percent" if builtin.name().contains("percentile") => 30.into(),
            "ascending" | "biased" | "useMedian" | "ignoreNull" | "ratio" | "adjust" | "warmup" => {
                self.switch.into()
            }
            "alpha" | "q" | "init" | "coeffs" => 0.3.into(),
            "maType" | "groupCount" => 3.into(),
            _ => Value::Nothing,
        };
        let mut args: Vec<Value> =
            builtin.parameters().iter().map(|parameter| argument(parameter.name)).collect();
        // The forms of `beta` differ in which series they call X, so the earlier parameter always
        // gets the same one.
        let (x, y) = (builtin.position("X"), builtin.position("Y"));
        if y < x && x < args.len() {
            args.swap(x, y);
        }
        args
    }

    fn with_call<T>(
        &self,
        builtin: &'static Builtin,
        rows: &[u32],
        then: impl FnOnce(&mut Call) -> Result<T>,
    ) -> Result<T> {
        let mut args = self.args(builtin, rows);
        if builtin.class_with(2) != builtin.class || builtin.signature().most == usize::MAX {
            args.truncate(1);
        }
        let host =
            &mut Session::new(Runtime::new(Clock::virtual_start(), Vec::new()), Arc::new(Silent));
        then(&mut Call { host, builtin, args: &mut args, written: &[] })
    }

    fn run(&self, builtin: &'static Builtin, rows: &[u32]) -> Value {
        self.with_call(builtin, rows, builtin.run)
            .unwrap_or_else(|error| panic!("{builtin:?}: {error}"))
    }

    fn all_rows(&self) -> Vec<u32> {
        (0..self.rows as u32).collect()
    }

    fn keys(&mut self) -> Vec<u32> {
        (0..self.rows).map(|_| self.random.random_range(0..3)).collect()
    }
}

fn rows_with(keys: &[u32], key: u32) -> Vec<u32> {
    (0..keys.len() as u32).filter(|&row| keys[row as usize] == key).collect()
}

/// A row of a vector, or of each vector of a tuple.
fn row_of(result: &Value, row: usize) -> Vec<Scalar> {
    let vectors =
        if let Value::Tuple(tuple) = result { tuple.items.clone() } else { vec![result.clone()] };
    vectors.iter().map(|vector| vector.to_column().unwrap().get(row)).collect()
}

#[track_caller]
fn assert_close(fast: &[Scalar], plain: &[Scalar], what: std::fmt::Arguments) {
    let close = |(a, b): (&Scalar, &Scalar)| match (a.as_f64(), b.as_f64()) {
        (Some(a), Some(b)) => a == b || (a - b).abs() <= 1e-9 * b.abs().max(1.0),
        _ => a == b || a.is_null() && b.is_null(),
    };
    assert!(
        fast.len() == plain.len() && fast.iter().zip(plain).all(close),
        "{what}: {fast:?} is not {plain:?}"
    );
}

/// The aggregate that a window function repeats: `sum` for `cumsum`, `msum`, `tmsum` and
/// `msumTopN`.
fn aggregate_of(window: &Builtin) -> Option<&'static Builtin> {
    let name = window.name().trim_end_matches("TopN");
    let aggregate =
        ["cum", "tm", "m"].iter().find_map(|prefix| find(name.strip_prefix(prefix)?))?;
    (window.class == Class::Window && aggregate.class == Class::Aggregate).then_some(aggregate)
}

/// The rows that a window function looks at for one row, or `None` while its window is not ready.
fn frame(case: &Case, builtin: &Builtin, row: usize) -> Option<Vec<u32>> {
    let takes = |name: &str| builtin.position(name) != Builtin::ABSENT;
    let is_inside = |&other: &usize| match (takes("window"), takes("T")) {
        (false, _) => true,
        (true, true) => case.times[other] > case.times[row] - case.window as i64,
        (true, false) => other + case.window > row,
    };
    let mut rows: Vec<usize> = (0..=row).filter(is_inside).collect();
    let is_valid =
        |name: &str, row: usize| !takes(name) || !case.column(name).unwrap().is_null(row);
    if takes("top") {
        rows.retain(|&row| is_valid("S", row));
        if builtin.declaration.contains("'latest'") {
            rows.reverse();
        }
        rows.sort_by_key(|&row| {
            case.column("S")
                .unwrap()
                .get(row)
                .as_i64()
                .map(|key| if case.switch { key } else { -key })
        });
        rows.truncate(case.top);
    } else if takes("window") && !takes("T") {
        let valid = rows.iter().filter(|&&row| is_valid("X", row) && is_valid("Y", row)).count();
        match case.min_periods.filter(|_| takes("minPeriods")) {
            Some(least) if valid < least => return None,
            None if rows.len() < case.window && builtin.name() != "mcount" => return None,
            _ => {}
        }
    }
    Some(rows.into_iter().map(|row| row as u32).collect())
}

#[test]
fn windows_equal_their_aggregate_recomputed() {
    let pairs: Vec<_> = all().filter_map(|window| Some((window, aggregate_of(window)?))).collect();
    assert!(pairs.len() > 110, "only {} window functions were found", pairs.len());
    for (seed, case) in SEEDS.map(|seed| (seed, Case::new(seed))) {
        for &(window, aggregate) in &pairs {
            let fast = case.run(window, &case.all_rows());
            for row in (0..case.rows).step_by(1 + case.rows / 40) {
                let plain = frame(&case, window, row)
                    .map_or(Value::NULL, |rows| case.run(aggregate, &rows));
                assert_close(
                    &row_of(&fast, row),
                    &row_of(&plain, 0),
                    format_args!("{window:?}, seed {seed}, row {row}"),
                );
            }
        }
    }
}

#[test]
fn moving_ranks_equal_the_rank_of_the_last_row() {
    let pairs =
        [("mrank", "rank"), ("tmrank", "rank"), ("cumrank", "rank"), ("cumdenseRank", "denseRank")];
    let more = [("mTopRange", "topRange"), ("tmLowRange", "lowRange")];
    for (seed, case) in SEEDS.map(|seed| (seed, Case::new(seed))) {
        for [window, whole] in pairs
            .into_iter()
            .chain(more)
            .map(|names| <[&str; 2]>::from(names).map(|name| find(name).unwrap()))
        {
            let fast = case.run(window, &case.all_rows());
            for row in (0..case.rows).step_by(1 + case.rows / 40) {
                let plain = frame(&case, window, row).map_or(vec![Scalar::Void], |rows| {
                    row_of(&case.run(whole, &rows), rows.len() - 1)
                });
                assert_close(
                    &row_of(&fast, row),
                    &plain,
                    format_args!("{window:?}, seed {seed}, row {row}"),
                );
            }
        }
    }
}

#[test]
fn grouped_forms_equal_a_call_for_each_group() {
    for (seed, mut case) in SEEDS.map(|seed| (seed, Case::new(seed))) {
        let groups = case.keys();
        for (builtin, grouped) in all().filter_map(|builtin| Some((builtin, builtin.grouped?))) {
            let fast = case
                .with_call(builtin, &case.all_rows(), |call| grouped(call, &groups, 4))
                .unwrap()
                .unwrap();
            for group in 0..4 {
                let plain = case.run(builtin, &rows_with(&groups, group));
                assert_close(
                    &row_of(&Value::cell(&fast, group as usize), 0),
                    &row_of(&plain, 0),
                    format_args!("{builtin:?}, seed {seed}"),
                );
            }
        }
    }
}

#[test]
fn streams_equal_a_batch_for_each_key_across_snapshots() {
    for (seed, mut case) in SEEDS.map(|seed| (seed, Case::new(seed))) {
        let keys = case.keys();
        for (builtin, make) in all().filter_map(|builtin| Some((builtin, builtin.incremental?))) {
            let Ok(mut scan) = case.with_call(builtin, &[], make) else {
                assert!(builtin.name().starts_with("next"), "{builtin:?} has no streaming form");
                continue;
            };
            let (mut streamed, mut start) = (Vec::new(), 0);
            while start < case.rows {
                let end =
                    case.random.random_range(start + 1..=case.rows.min(start + 4 + case.rows / 4));
                let results = scan
                    .push(&keys[start..end], &case.args(builtin, &case.all_rows()[start..end]))
                    .unwrap();
                streamed.extend((0..end - start).map(|row| row_of(&results, row)));
                let saved = scan.save(keys[start]).unwrap();
                scan.forget(keys[start]);
                scan.restore(keys[start], &saved).unwrap();
                start = end;
            }
            for rows in (0..3).map(|key| rows_with(&keys, key)) {
                let batch = case.run(builtin, &rows);
                for (at, &row) in rows.iter().enumerate() {
                    assert_close(
                        &streamed[row as usize],
                        &row_of(&batch, at),
                        format_args!("{builtin:?}, seed {seed}, row {row}"),
                    );
                }
            }
        }
    }
}

#[test]
fn rows_that_are_rolled_back_leave_no_trace() {
    for (seed, mut case) in SEEDS.map(|seed| (seed, Case::new(seed))) {
        let (keys, all_rows) = (case.keys(), case.all_rows());
        for (builtin, make) in all().filter_map(|builtin| Some((builtin, builtin.incremental?))) {
            let Ok(mut plain) = case.with_call(builtin, &[], make) else { continue };
            let mut tried = case.with_call(builtin, &[], make).unwrap();
            let expected = plain.push(&keys, &case.args(builtin, &all_rows)).unwrap();
            for row in 0..case.rows {
                // A short batch is journaled row by row, and a long one by a copy.
                let end = case.rows.min(row + [0, 1, 5, 60][case.random.random_range(0..4)]);
                tried.push(&keys[row..end], &case.args(builtin, &all_rows[row..end])).unwrap();
                tried.rollback();
                let args = case.args(builtin, &all_rows[row..=row]);
                let scalars: Vec<Scalar> = args.iter().map(row_of_argument).collect();
                let found = match tried.step(keys[row], &|position| scalars.get(position)) {
                    Some(scalar) => vec![scalar.unwrap()],
                    None => row_of(&tried.push(&keys[row..=row], &args).unwrap(), 0),
                };
                tried.commit();
                assert_eq!(found, row_of(&expected, row), "{builtin:?}, seed {seed}, row {row}");
            }
        }
    }
}

fn row_of_argument(arg: &Value) -> Scalar {
    arg.as_vector().map(|column| column.get(0)).or(arg.as_scalar().cloned()).unwrap_or_default()
}

#[test]
fn a_forgotten_key_starts_again() {
    let (case, cumsum) = (Case::new(1), find("cumsum").unwrap());
    let mut scan = case.with_call(cumsum, &[], cumsum.incremental.unwrap()).unwrap();
    let five = [Value::from(Column::from(vec![5, 5]))];
    scan.push(&[0, 1], &five).unwrap();
    scan.forget(0);
    assert_eq!(
        scan.push(&[0, 1], &five).unwrap().to_column().unwrap().values::<i64>(),
        Some(&[5, 10][..])
    );
}

#[test]
fn a_stream_remembers_the_rows_of_an_array_vector() {
    let rows = |ends: Vec<u32>, values: Vec<f64>| {
        [Value::from(Column::from_arrays(Arrays::new(ends, values.into()).unwrap()))]
    };
    let (mut case, deltas) = (Case::new(1), find("deltas").unwrap());
    case.columns[0].1 = rows(vec![1], vec![0.0])[0].to_column().unwrap();
    case.top = 1;
    let mut scan = case.with_call(deltas, &[], deltas.incremental.unwrap()).unwrap();
    scan.push(&[0, 1], &rows(vec![2, 3], vec![1.0, 2.0, 30.0])).unwrap();
    let changes = scan.push(&[1, 0], &rows(vec![2, 4], vec![35.0, 36.0, 2.0, 4.0])).unwrap();
    assert_eq!(changes.literal(), "[[5,],[1,2]]");
}
