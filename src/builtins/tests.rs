//! Holds every built-in to its declaration. `VAQUITA_ONLY` names the functions to try, and
//! `VAQUITA_CALLS` how many random calls each gets.

mod chains;

use std::collections::HashSet;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::all;
use crate::cli::testing::sandbox::Sandbox;
use crate::column::{ColumnType, Type};
use crate::eval::{Echo, Session};
use crate::function::{Builtin, Call, Class, Returns, Signature};
use crate::value::Value;

/// Arguments of every kind. The vectors are of one length, so that they go together.
const SAMPLES: &str = r#"(
    true, 'a', 2h, 0, 1, 2, 3, -7, 40000000000, 2.5f, 0.5, -2.5, 1e300, decimal32(1.25, 2),
    decimal64(-3.5, 3), NULL, int(), long(), double(), "", "ab", " Ab,cD é", ",", "%b%",
    blob("ab"), 2024.02.29, 2024.02M, 09:30m, 09:30:15, 09:30:15.250, 2024.02.29T09:30:15,
    2024.02.29T09:30:15.250, 2024.02.29T09:30:15.250000001, date(), 2d, 3s, 1:3,
    [true, false, true], ['a', 'b', 'c'], [3h, 1h, 2h], [1, 2, 3], [3, NULL, -2], [5l, 1l, 9l],
    [1.5f, 0.5f, 4f], [2.5, NULL, -1.0], decimal32([1.5, 2.25, 3], 2), decimal128([1, 2, 3], 4),
    ["x", "", "ab,c"], symbol(["p", "q", "p"]), 2024.02.28 + 0..2, 09:30:00 + 0..2,
    2024.02.28T09:30:00.000 + 0..2, (1, "x", 2.5), matrix(1 2 3, 4 5 6), set(1 2),
    dict(["ab", "q"], 1 2), dict(1 2, 0.5 1.5), table(1 2 3 as a, 4.0 5 6 as b),
    arrayVector(1 3 4, 1.0 2 3 4), add, sum, <a + 1>
)"#;

fn chosen() -> impl Iterator<Item = &'static Builtin> {
    let only = std::env::var("VAQUITA_ONLY").ok();
    all().filter(move |builtin| {
        only.as_ref().is_none_or(|names| names.split(',').any(|name| name == builtin.name()))
    })
}

fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn no_name_or_identity_is_declared_twice() {
    let (mut names, mut identities) = (HashSet::new(), HashSet::new());
    for builtin in all() {
        assert!(builtin.names().all(|name| names.insert(name)), "{builtin:?}");
        assert!(builtin.intrinsic.is_none_or(|own| identities.insert(own)), "{builtin:?}");
    }
}

#[test]
fn every_declaration_is_whole() {
    let mut faults = Vec::new();
    for builtin in chosen() {
        let mut require = |holds: bool, fault: &str| {
            if !holds {
                faults.push(format!("{builtin:?}: {fault}"));
            }
        };
        require(Signature::parse(builtin.declaration).is_some(), "its signature is malformed");
        require(builtin.declaration.contains(") -> "), "it declares no result");
        let calls_it = |script: &str| builtin.names().any(|name| script.contains(name));
        let example = builtin.example().filter(|example| !example.shown.is_empty());
        require(example.is_some_and(|own| calls_it(&own.script)), "it has no example of itself");
        let class = |link: fn() -> Option<&'static Builtin>| link().map(|linked| linked.class);
        let leads_to = |link: Option<_>, to| link.is_none_or(|link| class(link) == Some(to));
        require(leads_to(builtin.cumulative, Class::Window), "its cumulative form is wrong");
        require(leads_to(builtin.of_window, Class::Aggregate), "its aggregate is wrong");
        require(builtin.of_row.is_none_or(|link| link().is_some()), "its row function is wrong");
    }
    assert_none(&faults);
}

#[test]
fn every_example_shows_its_result() {
    let mut faults = Vec::new();
    for (builtin, example) in chosen().filter_map(|builtin| Some((builtin, builtin.example()?))) {
        let shown = Sandbox::default()
            .run(|session, _| session.submit("example", example.script.as_bytes(), Echo::Values));
        let lines =
            |text: &str| text.lines().map(|line| line.trim_end().to_owned()).collect::<Vec<_>>();
        if lines(&shown.text) != lines(&example.shown) {
            faults.push(format!("{builtin:?} shows\n{}instead of\n{}", shown.text, example.shown));
        }
    }
    assert_none(&faults);
}

/// A symbol is a string once it is out of its vector.
fn as_element(ty: ColumnType) -> ColumnType {
    if ty.element == Type::Symbol { Type::String.into() } else { ty }
}

fn spelt(value: &Value) -> String {
    format!("{} {}", value.describe(), value.literal())
}

/// What an element-wise call on scalars gives with the first as a column, if that is another value.
/// An engine computes a row on scalars, and a batch on columns.
fn differs_as_one_row(
    session: &mut Session,
    builtin: &'static Builtin,
    args: &[Value],
    result: &Value,
) -> Option<Value> {
    let is_typed = |arg: &Value| arg.as_scalar().is_some() && !arg.is_void();
    if builtin.class_with(args.len()) != Class::Elementwise || !args.iter().all(is_typed) {
        return None;
    }
    let mut args = args.to_vec();
    args[0] = args.first()?.to_column().ok()?.into();
    let call = &mut Call { host: session, builtin, args: &mut args, written: &[] };
    let other = (builtin.run)(call).ok()?;
    let column = other.as_vector().filter(|column| column.is_flat() && column.len() == 1)?;
    let expected = result.as_scalar()?.cast(column.ty()).ok()?;
    (spelt(&column.get(0).into()) != spelt(&expected.into())).then_some(other)
}

/// How one call departs from the declaration, if it does.
fn departure(session: &mut Session, builtin: &'static Builtin, args: &[Value]) -> Option<String> {
    let mut call = Call { host: session, builtin, args: &mut args.to_vec(), written: &[] };
    let (is_accepted, declared) = (call.check_kinds().is_ok(), call.result_type());
    let outcome = (builtin.run)(&mut call);
    if let Some(quick) = builtin.on_scalars(args)
        && outcome.as_ref().ok().map(spelt) != Some(spelt(&quick))
    {
        return Some(format!("its scalar kernel gives {}", spelt(&quick)));
    }
    let result = outcome.ok()?;
    if !is_accepted {
        return Some("its kinds refuse what it can take".into());
    }
    if let Some(other) = differs_as_one_row(session, builtin, args, &result) {
        return Some(format!("it gives {}, but for one row {}", spelt(&result), spelt(&other)));
    }
    let actual = match &result {
        Value::Scalar(scalar) => Some(ColumnType::from(scalar.ty())),
        _ => result.as_vector().map(|column| column.column_type()),
    };
    let is_right = match (actual.filter(|ty| ty.element != Type::Void), declared) {
        (Some(actual), Some(declared)) if declared.element != Type::Void => {
            as_element(actual) == as_element(declared)
        }
        _ => match builtin.signature().returns {
            Returns::Kind(kind) => result.is_void() || kind.includes(&result),
            Returns::Nothing => result.is_void(),
            _ => true,
        },
    };
    (!is_right).then(|| format!("it gives {}, not what it declares", result.describe()))
}

/// Each pure function gets seeded random arguments, most of them of the kinds that it declares.
#[test]
fn kinds_results_and_scalar_kernels_agree_with_the_functions() {
    let calls = std::env::var("VAQUITA_CALLS").map_or(150, |calls| calls.parse().unwrap());
    let mut faults = Vec::new();
    let shown = Sandbox::default().run(|session, _| {
        let samples = session.submit("samples", SAMPLES.as_bytes(), Echo::Nothing)?.items();
        // A huge count would only test the memory limit.
        let is_huge = |value: &Value| value.as_scalar().and_then(|own| own.as_f64()) > Some(1e4);
        for builtin in chosen().filter(|builtin| builtin.is_pure()) {
            let (signature, mut random) =
                (builtin.signature(), Xoshiro256PlusPlus::seed_from_u64(1));
            let counts: Vec<usize> =
                (signature.required..=signature.most.min(signature.parameters.len() + 1)).collect();
            for round in 0..calls {
                let count = *counts.choose(&mut random).unwrap();
                let argument = |position: usize| {
                    let parameter = signature.parameter(position).unwrap();
                    let is_wild = round % 4 == 0 && position == round / 4 % count;
                    let fits = |value: &&Value| {
                        (is_wild || parameter.accepts(value))
                            && (builtin.scalar.is_none()
                                || round % 2 == 0
                                || value.as_vector().is_none())
                            && (builtin.class == Class::Elementwise && position < 2
                                || !is_huge(value))
                    };
                    let fitting: Vec<&Value> = samples.iter().filter(fits).collect();
                    fitting.choose(&mut random).map_or(Value::NULL, |&value| value.clone())
                };
                let args: Vec<Value> = (0..count).map(argument).collect();
                // The second function would be the condition of a loop, and might always hold.
                if let [Value::Function(_), Value::Function(_), _, ..] = args[..] {
                    continue;
                }
                if let Some(fault) = departure(session, builtin, &args) {
                    let args: Vec<String> = args.iter().map(spelt).collect();
                    faults.push(format!("{builtin:?}({}): {fault}", args.join(", ")));
                    break;
                }
            }
        }
        Ok(Value::Nothing)
    });
    assert!(!shown.has_error, "{}", shown.text);
    assert_none(&faults);
}
