//! A call that goes a morsel at a time must give what the function gives for whole operands.

use super::{assert_none, chosen};
use crate::builtins::find;
use crate::cli::testing::sandbox::Sandbox;
use crate::column::{Column, PARALLEL_ROWS};
use crate::eval::{Echo, Session};
use crate::expr::{Site, chain};
use crate::function::{Builtin, Function, Host, lift};
use crate::value::Value;

/// Matrices with labels, a value for each of their rows, and scalars. The matrices are square, so
/// that a function could also take that vector for a value for each column.
const OPERANDS: &str = r#"
def labelled(values, side) {
    return reshape(take(values, side * side), side:side).rename!(1..side, "c" + string(1..side))
}
def operands(side): (
    labelled([2.5, NULL, -1.0, 40.0, 0.5], side), labelled([3, 1, NULL], side),
    labelled(["Ab", "", "12", "a text that is long"], side),
    labelled(2024.02.28T09:30:00.000 + [0, 90000000, NULL], side),
    take([1.5, NULL, 7.0], side), 2, "yyyy"
)
"#;

fn parts(value: &Value) -> Option<(Vec<Option<Column>>, usize)> {
    let matrix = lift::matrix(value)?.clone();
    Some((vec![Some(matrix.values), matrix.row_labels, matrix.col_labels], matrix.rows))
}

fn are_same(a: &Value, b: &Value) -> bool {
    let same = |pair: (&Option<Column>, &Option<Column>)| match pair {
        (Some(a), Some(b)) => {
            a.ty() == b.ty() && a.scalars().step_by(97).eq(b.scalars().step_by(97))
        }
        (a, b) => a.is_none() && b.is_none(),
    };
    parts(a).zip(parts(b)).is_some_and(|(a, b)| a.1 == b.1 && a.0.iter().zip(&b.0).all(same))
}

/// Tries the first operands that a function takes, with each of the last three in its last place.
fn departure(
    session: &mut Session,
    builtin: &'static Builtin,
    [small, large]: &[Vec<Value>; 2],
) -> Option<String> {
    let count = builtin.signature().required;
    let function = Function::Builtin(builtin);
    let picked = |operands: &[Value], picks: &[usize]| {
        Vec::from_iter(picks.iter().map(|&at| operands[at].clone()))
    };
    let digits = |number: usize| {
        Vec::from_iter((0..count as u32).map(|place| number / 7_usize.pow(place) % 7))
    };
    let mut last_places = Vec::new();
    for picks in (0..7_usize.pow(count.min(3) as u32)).map(digits) {
        let kind = picks.last().map(|&last| last.max(3));
        if !picks.iter().any(|&pick| pick < 4)
            || last_places.contains(&kind)
            || session.call(&function, &mut picked(small, &picks)).is_err()
        {
            continue;
        }
        last_places.push(kind);
        let mut args = picked(large, &picks);
        let Some(fast) = chain::call(session, builtin, &Site::default(), &mut args, false).ok()?
        else {
            continue;
        };
        let whole = session.call(&function, &mut args).ok()?;
        if !are_same(&fast, &whole) {
            return Some(format!("{builtin:?} differs for the operands {picks:?}"));
        }
    }
    None
}

#[test]
fn every_link_gives_what_its_function_gives() {
    let mut faults = Vec::new();
    let shown = Sandbox::default().run(|session, _| {
        session.submit("operands", OPERANDS.as_bytes(), Echo::Nothing)?;
        let mut operands = |side: usize| {
            let call = format!("operands({side})");
            session.submit("call", call.as_bytes(), Echo::Nothing).map(|all| all.items())
        };
        let operands = [operands(4)?, operands(PARALLEL_ROWS.isqrt() + 1)?];
        let links = chosen().filter(|own| own.can_link(own.signature().required));
        faults.extend(links.filter_map(|builtin| departure(session, builtin, &operands)));
        Ok(Value::Nothing)
    });
    assert!(!shown.has_error, "{}", shown.text);
    assert_none(&faults);
}

/// Register code offers each call to the scalar kernel first.
#[test]
fn no_scalar_kernel_takes_a_chain_for_a_value() {
    let shown = Sandbox::default().run(|session, _| {
        let (negate, site) = (find("neg").unwrap(), Site::default());
        let mut long = [Value::from(Column::from(vec![1.5; PARALLEL_ROWS]))];
        let put_off = chain::call(session, negate, &site, &mut long, true)?.unwrap();
        for (builtin, count) in chosen().flat_map(|builtin| [1, 2, 3].map(|count| (builtin, count)))
        {
            for (place, other) in
                (0..count).flat_map(|place| [(place, true.into()), (place, Value::from(1.5))])
            {
                let mut args = vec![other; count];
                args[place] = put_off.clone();
                assert!(
                    !builtin.can_link(count) || builtin.on_scalars(&args).is_none(),
                    "{builtin:?}"
                );
            }
        }
        Ok(Value::Nothing)
    });
    assert!(!shown.has_error, "{}", shown.text);
}
