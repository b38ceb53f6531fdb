//! The public Rust API.

use std::sync::Arc;
use std::sync::mpsc::{TryRecvError, channel};

use libtest_mimic::{Failed, Trial};
use vaquita::Session;
use vaquita::arrow::array::{
    ArrayRef, AsArray, Float64Array, Int32Array, RecordBatch, StringArray, StructArray,
};
use vaquita::arrow::datatypes::{Int32Type, Int64Type};

type Outcome = Result<(), Failed>;

pub fn trials() -> Vec<Trial> {
    let trial = |name: &str, test: fn() -> Outcome| Trial::test(format!("embedding::{name}"), test);
    vec![
        trial("tables_pass_both_ways", tables_pass_both_ways),
        trial("an_engine_is_fed_and_heard", an_engine_is_fed_and_heard),
        trial("errors_leave_the_session_usable", errors_leave_the_session_usable),
        trial("handlers_and_jobs_fail_a_call", handlers_and_jobs_fail_a_call),
        trial("the_callers_stack_may_be_small", the_callers_stack_may_be_small),
        trial("settings", settings),
        trial("a_panicking_listener_is_an_error", a_panicking_listener_is_an_error),
    ]
}

fn quantities(values: &[i32]) -> RecordBatch {
    RecordBatch::try_from_iter([("qty", Arc::new(Int32Array::from(values.to_vec())) as ArrayRef)])
        .unwrap()
}

fn integer(session: &mut Session, expression: &str) -> i64 {
    session.get(&format!("long({expression})")).unwrap()["value"]
        .as_primitive::<Int64Type>()
        .value(0)
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, vaquita::Error>, part: &str) {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
}

fn tables_pass_both_ways() -> Outcome {
    let mut session = Session::new()?;
    let prices: ArrayRef = Arc::new(Float64Array::from(vec![Some(0.1 + 0.2), None]));
    let names: ArrayRef = Arc::new(StringArray::from(vec!["矿石", "tin"]));
    session.put("t", &RecordBatch::try_from_iter([("sym", names), ("price", prices.clone())])?)?;
    let back = session.get("select * from t")?;
    assert_eq!((back["sym"].as_string::<i64>().value(0), &back["price"]), ("矿石", &prices));

    session.run(
        "typed = table(2024.03M as m, 09:30m as t, symbol([`a]) as s, decimal32(1.5, 2) as d)",
    )?;
    let typed = session.get("typed")?;
    session.put("again", &typed)?;
    session.run(
        "assert eqObj(again.schema().colDefs.typeString, typed.schema().colDefs.typeString)",
    )?;
    assert_eq!(session.get("again")?, typed);
    Ok(())
}

fn an_engine_is_fed_and_heard() -> Outcome {
    let mut session = Session::new()?;
    session.run(
        "share streamTable(1:0, [`total], [INT]) as totals
         engine = createReactiveStateEngine(`sums, <cumsum(qty)>, table(1:0, [`qty], [INT]), \
             totals)",
    )?;
    let (heard, ignored) = (session.subscribe("totals")?, session.subscribe("totals")?);
    drop(ignored);
    session.append("engine", &quantities(&[1, 2]))?;
    session.append("engine", &quantities(&[]))?;
    session.append("getStreamEngine(`sums)", &quantities(&[4]))?;
    let totals = |batch: RecordBatch| batch["total"].as_primitive::<Int32Type>().values().to_vec();
    assert_eq!(heard.try_iter().map(totals).collect::<Vec<_>>(), [vec![1, 3], vec![7]]);
    assert_eq!(integer(&mut session, "size(getStreamingStat().subWorkers)"), 1);
    session.close()?;
    assert_eq!(heard.try_recv(), Err(TryRecvError::Disconnected));
    Ok(())
}

fn errors_leave_the_session_usable() -> Outcome {
    let (mut session, rows) = (Session::new()?, quantities(&[1]));
    session.run("const fixed = 1; pairs = table(1:0, `a`b, [INT, INT]); share pairs as plain")?;
    assert!(session.run("x = 5\nnope").unwrap_err().report().contains("<script>:2:1"));
    for name in ["", "a b", "x = 1; y", "1", "x ", "a::b", "if"] {
        assert_fails(session.put(name, &rows), "name of a variable");
    }
    assert_fails(session.put("fixed", &rows), "constant");
    assert_fails(session.put("INT", &rows), "constant");
    let nested: ArrayRef = Arc::new(StructArray::from(rows.clone()));
    assert_fails(
        session.put("t", &RecordBatch::try_from_iter([("inner", nested)])?),
        "column 'inner'",
    );
    assert_fails(session.get("{a: 1}"), "a dictionary");
    assert_fails(session.append("x", &rows), "an INT scalar");
    assert_fails(session.append("pairs", &rows), "wrong number of columns");
    assert_fails(session.subscribe("absent"), "'absent'");
    assert_fails(session.subscribe("plain"), "stream table");
    assert_eq!(integer(&mut session, "x + size(pairs)"), 5);
    assert_fails(Session::new()?.get("plain"), "not defined");
    Ok(())
}

fn handlers_and_jobs_fail_a_call() -> Outcome {
    let mut session = Session::builder().virtual_clock().start()?;
    session.run(
        "share streamTable(1:0, [`qty], [INT]) as s; subscribeTable(, `s, `a, 0, \
             def(m) { throw 'broken' })",
    )?;
    assert_fails(session.append("s", &quantities(&[1])), "broken");
    assert_eq!(integer(&mut session, "size(s)"), 1);
    session.run("submitJob(`late, '', def() { sleep(60000); throw 'overdue' })")?;
    assert_fails(session.close(), "overdue");
    Ok(())
}

fn the_callers_stack_may_be_small() -> Outcome {
    let mut session = Session::new()?;
    let recurse = move || {
        session.run("def down(v) { if (v[0] == 0) return 0; return 1 + down(v - 1) }").unwrap();
        assert_eq!(integer(&mut session, "down([900])"), 900);
        assert_fails(session.run("down([-1])"), "too deep");
    };
    std::thread::Builder::new()
        .stack_size(128 << 10)
        .spawn(recurse)?
        .join()
        .map_err(|_| "the thread failed".into())
}

fn settings() -> Outcome {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("fees.dos"), "module fees\ndef flat(x): 2 * x")?;
    let ((printed, lines), builder) =
        (channel(), || Session::builder().home(folder.path()).virtual_clock());
    let logged = printed.clone();
    let mut session = builder()
        .modules(folder.path())
        .on_print(move |text| printed.send(text.to_owned()).unwrap())
        .on_log(move |text| logged.send(text.to_owned()).unwrap())
        .start()?;
    session.run("use fees; 1 + 1; print(flat(4)); writeLog('noted')")?;
    assert_eq!(
        lines.try_iter().collect::<Vec<_>>(),
        ["8", "2024.01.02T09:30:00.000 <INFO> :noted"]
    );
    session.run(
        "t = database('dfs://d', VALUE, 1 2).createPartitionedTable(table(1:0, [`qty], [INT]), `t, \
         `qty)",
    )?;
    session.append("t", &quantities(&[1, 2]))?;
    drop(session);

    // The first session must have given up the home folder.
    let mut session = builder().start()?;
    session.append("loadTable('dfs://d', `t)", &quantities(&[2]))?;
    assert_eq!(integer(&mut session, "exec sum(qty) from loadTable('dfs://d', `t)"), 5);
    Ok(session.close()?)
}

fn a_panicking_listener_is_an_error() -> Outcome {
    let mut session =
        Session::builder().on_print(|_| std::panic::resume_unwind(Box::new(()))).start()?;
    assert_fails(session.run("print(1)"), "panicked");
    assert_fails(session.get("1"), "panicked");
    Ok(())
}
