//! Lanes, strands and direct methods must give just what a step for each row gives, and that must
//! be accurate.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use super::{Case, row_of};
use crate::builtins::{all, find};
use crate::column::{Arrays, Column, MORSEL_ROWS, NULL_F64, Offsets, Type};
use crate::function::Builtin;
use crate::value::{Matrix, Value};

/// Values that round, with ties, runs of nulls and in some cases infinities and NaN.
fn awkward_case(seed: u64, rows: usize) -> Case {
    let mut case = Case::with_rows(seed, Some(rows));
    case.window = [3, 17, 70][seed as usize % 3];
    (case.top, case.min_periods) = (2, case.min_periods.map(|least| least.min(case.window)));
    let random = &mut case.random;
    for (_, column) in &mut case.columns[..3] {
        let mut nulls_left = 5;
        let mut value = |_| match random.random_range(0..200) {
            _ if nulls_left > 0 => {
                nulls_left -= 1;
                NULL_F64
            }
            0 => {
                nulls_left = random.random_range(0..40);
                NULL_F64
            }
            1 if seed == 3 => {
                [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][random.random_range(0..3)]
            }
            2..40 => 1000.1,
            _ => 1000.0 + random.random_range(0.0..50.0),
        };
        let ty = if seed == 2 { Type::Int } else { Type::Double };
        *column = Column::from((0..rows).map(&mut value).collect::<Vec<_>>()).cast(ty).unwrap();
    }
    case
}

/// Each double with all its digits.
#[track_caller]
fn assert_same(fast: &Value, plain: &Value, rows: usize, what: std::fmt::Arguments) {
    for row in 0..rows {
        let [fast, plain] = [fast, plain].map(|result| row_of(result, row));
        assert!(
            fast == plain || format!("{fast:?}") == format!("{plain:?}"),
            "{what}, row {row}: {fast:?}, {plain:?}"
        );
    }
}

/// The result of a step for each row, with a state for each series.
fn stepped(case: &Case, builtin: &'static Builtin, series: &Offsets) -> Option<Value> {
    let keys = series.ranges().zip(0..).flat_map(|(rows, key)| rows.map(move |_| key));
    let mut scan = case.with_call(builtin, &[], builtin.incremental?).ok()?;
    Some(scan.push(&keys.collect::<Vec<_>>(), &case.args(builtin, &case.all_rows())).unwrap())
}

#[test]
fn one_series_many_series_and_matrices_equal_steps_exactly() {
    const SHAPE: (usize, usize) = (60, 11);
    let rows = SHAPE.0 * SHAPE.1;
    let [whole, columns] = [1, SHAPE.1].map(|count| Offsets::regular(count, rows / count));
    let ragged = Offsets::new(vec![1, 1, 3, 400, 410, 411, 500, 530, 560, 600, rows as u32]);
    let mut tried = 0;
    for (seed, case) in (0..4).map(|seed| (seed, awkward_case(seed, rows))) {
        for builtin in all().filter(|builtin| builtin.segmented.is_some()) {
            let Some(plain) = stepped(&case, builtin, &whole) else { continue };
            let every_row = case.all_rows();
            assert_same(
                &case.run(builtin, &every_row),
                &plain,
                rows,
                format_args!("{builtin:?}, {seed}"),
            );

            let fast = case
                .with_call(builtin, &every_row, |call| builtin.segmented.unwrap()(call, &ragged));
            if let Some(fast) = fast.unwrap() {
                let plain = stepped(&case, builtin, &ragged).unwrap();
                assert_same(
                    &fast.into(),
                    &plain,
                    rows,
                    format_args!("{builtin:?}, {seed}, ragged"),
                );
                tried += 1;
            }

            if builtin.position("T") == Builtin::ABSENT {
                let fast = case.with_call(builtin, &every_row, |call| {
                    for arg in call.args.iter_mut() {
                        if let Some(values) = arg.as_vector() {
                            *arg = Matrix::new(values.clone(), SHAPE.0, SHAPE.1)?.into();
                        }
                    }
                    (builtin.run)(call)
                });
                let plain = stepped(&case, builtin, &columns).unwrap();
                assert_same(
                    &fast.unwrap(),
                    &plain,
                    rows,
                    format_args!("{builtin:?}, {seed}, matrix"),
                );
            }
        }
    }
    assert!(tried > 4 * 140, "only {tried} calls took many series at once");
}

#[test]
fn a_series_that_threads_share_equals_steps_exactly() {
    let rows = 3 * MORSEL_ROWS + 77;
    for (seed, name) in
        (0..).zip(["mavg", "mcorr", "mimax", "mrank", "wma", "mmed", "mprod", "deltas"])
    {
        let (case, builtin) = (awkward_case(seed % 4, rows), find(name).unwrap());
        let plain = stepped(&case, builtin, &Offsets::regular(1, rows)).unwrap();
        assert_same(&case.run(builtin, &case.all_rows()), &plain, rows, format_args!("{name}"));
    }
}

#[test]
fn row_functions_equal_their_function_of_each_row_exactly() {
    let ragged = Offsets::new(vec![3, 4, 80, 90, 91, 190]);
    for (seed, case) in (0..4).map(|seed| (seed, awkward_case(seed, 190))) {
        for builtin in all().filter(|builtin| builtin.name().starts_with("row")) {
            let plain = builtin.of_row.and_then(|link| link());
            // `rowAnd` and `rowOr` of nulls alone are null, unlike `all` and `any`.
            let is_same =
                |own: &&Builtin| own.measure.is_some() && !own.declaration.ends_with("BOOL");
            let Some(plain) = plain.filter(is_same) else { continue };
            for offsets in [&Offsets::regular(19, 10), &ragged] {
                let fast = case.with_call(builtin, &case.all_rows(), |call| {
                    for arg in call.args.iter_mut() {
                        if let Some(values) = arg.as_vector() {
                            *arg =
                                Column::from_arrays(Arrays::of(offsets.clone(), values.clone())?)
                                    .into();
                        }
                    }
                    (builtin.run)(call)
                });
                let fast = fast.unwrap().to_column().unwrap();
                for (row, cells) in offsets.ranges().enumerate() {
                    let expected = case.run(plain, &case.all_rows()[cells]);
                    assert_same(
                        &fast.get(row).into(),
                        &expected,
                        1,
                        format_args!("{builtin:?}, {seed}, {row}"),
                    );
                }
            }
        }
    }
}

/// Whole numbers of small steps above a billion, so that integers give each window's exact moments.
/// A running sum would keep the spike's rounding error for ever, and plain sums of squares would
/// leave no digit of a variance.
#[test]
fn windows_stay_accurate_with_a_large_offset_and_after_a_spike() {
    const OFFSET: f64 = (1 << 30) as f64;
    const STEP: f64 = 1.0 / 1024.0;
    let (rows, window, mut random) = (100_000, 20, Random::seed_from_u64(1));
    let [x, y] =
        [(); 2].map(|()| Vec::from_iter((0..rows).map(|_| random.random_range(0..5000_i64))));
    let mut case = Case::with_rows(1, Some(rows));
    (case.window, case.min_periods) = (window, None);
    for (column, steps) in [&x, &y].into_iter().enumerate() {
        let mut values = Vec::from_iter(steps.iter().map(|&own| OFFSET + own as f64 * STEP));
        values[100] = 1e100;
        case.columns[column].1 = values.into();
    }
    let n = window as f64;
    let sum = |a: &[i64]| a.iter().sum::<i64>();
    let comoment = |a: &[i64], b: &[i64]| {
        let products: i64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
        (window as i64 * products - sum(a) * sum(b)) as f64 * STEP * STEP / (n * (n - 1.0))
    };
    let exact = |name: &str, x: &[i64], y: &[i64]| match name {
        "mavg" => OFFSET + sum(x) as f64 * STEP / n,
        "wma" => {
            OFFSET
                + x.iter().zip(1..).map(|(x, weight)| x * weight).sum::<i64>() as f64 * STEP / 210.0
        }
        "mvar" => comoment(x, x),
        "mcovar" => comoment(x, y),
        _ => comoment(x, y) / (comoment(x, x) * comoment(y, y)).sqrt(),
    };
    for name in ["mavg", "wma", "mvar", "mcovar", "mcorr"] {
        let found = case.run(find(name).unwrap(), &case.all_rows()).to_column().unwrap();
        for row in (100 + window..rows).step_by(7) {
            let frame = row + 1 - window..row + 1;
            let (found, exact) =
                (found.get(row).as_f64().unwrap(), exact(name, &x[frame.clone()], &y[frame]));
            assert!(
                (found - exact).abs() <= 1e-15 * exact.abs().max(1.0),
                "{name}, row {row}: {found}, {exact}"
            );
        }
    }
}
