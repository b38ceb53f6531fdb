//! A process that lives long does not fill its memory with what it has finished with.

use std::process::Command;

use libtest_mimic::{Failed, Trial};

type Outcome = Result<(), Failed>;

/// The script asserts for itself. `used()` is the memory in use.
fn passes_within(memory: &str, script: &str) -> Outcome {
    let script = format!("def used() {{ return getClusterPerf().memoryUsed[0] }}\n{script}");
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
    let ended = command.args(["--quiet", "--max-memory", memory, "--eval", &script]).output()?;
    if ended.status.success() { Ok(()) } else { Err(String::from_utf8(ended.stderr)?.into()) }
}

fn results_of_old_jobs_leave_memory_and_come_back() -> Outcome {
    passes_within(
        "20M",
        "def result(i) {
            rows = table(take(i, 9000) as n, symbol(take(`a`b, 9000)) as s, take(2024.01M, \
                9000) as m)
            labelled = matrix(1 2, 3 4).rename!(`x`y, 5 6)
            scalars = (NULL, 1.5f, decimal128('1.25', 20), 3s, 09:30m, 'text', blob('b'), 1:2, \
                set(1 2))
            return (take(i, 50000), rows, dict(`k`l, (labelled, scalars)), arrayVector(1 3, \
                1.5 NULL 2.5))
        }
        ids = array(STRING, 0)
        for (i in 0:150) { ids.append!(submitJob('job', '', result, i)); \
            getJobReturn(last(ids), true) }
        assert used() < 5000000
        for (i in [0, 70, 149]) {
            found = getJobReturn(ids[i])
            assert eqObj(found, result(i))
            assert eqObj(found[2].k.rowNames(), `x`y) && typestr(found[1].s) == 'FAST SYMBOL VECTOR'
        }",
    )
}

/// Each would pass the limit if it copied or converted its whole operand.
fn long_operands_are_not_copied() -> Outcome {
    passes_within(
        "44M",
        "flags = matrix(BOOL, 2500, 2000, , true)
        assert all(rowSum(flags) == 2000)
        x = rand(1.0, 2000000)
        before = used()
        same = (double(x), double(x), double(x))
        assert used() - before < 1000000
        y = (x - 1) / (x * x + 2) - abs(x) * 3
        assert y[7] == (x[7] - 1) / (x[7] * x[7] + 2) - x[7] * 3",
    )
}

fn keyed_tables_forget_deleted_keys() -> Outcome {
    passes_within(
        "1G",
        "t = indexedTable(`id`n, 1:0, `id`n`note, [STRING, LONG, STRING])
        def ids(round) { return 'a rather long order id ' + string(round * 200 + 0..199) }
        for (round in 0:300) {
            if (round == 30) before = used()
            t.tableInsert(ids(round), round * 200 + 0..199, ids(round))
            delete from t where id in ids(round - 2)
        }
        assert used() - before < 500000 && size(t) == 400
        assert eqObj(sliceByKey(t, ids(298), `note), ids(298)) && size(sliceByKey(t, ids(297))) == 0
        before = used()
        small = loop(id -> keyedTable(`id, [id] as id), 900000 + 0..99)
        assert used() - before < 500000",
    )
}

fn redefined_functions_are_freed() -> Outcome {
    passes_within(
        "1G",
        r#"definitions = [
            "def f(n) { if (n < 1) return 0; return f(n - 1) + 1 }",
            "def f(n) { if (n < 1) return 0; return sum(each(x -> f(x), [n - 1])) + 1 }",
            "def f(n) { if (n < 1) return 0; return eval(<f(n - 1)>) + 1 }",
            "def f(n) { if (n < 1) return 0; t = table([n] as x); return (exec first(f(first(x) - 1)) from t) + 1 }",
            "def g(n)\ndef f(n) { if (n < 1) return 0; return g(n) + 1 }\ndef g(n) { return f(n - 1) }"
        ]
        for (definition in definitions) {
            runScript(definition)
            kept = funcByName("f")
            before = used()
            for (i in 0:500) runScript(definition + " // " + repeat("x", 4000))
            assert used() - before < 800000
            assert kept(3) == 3 && funcByName("f")(4) == 4
        }
        // Only a lambda is left that can call the old function.
        runScript("def f(n) { if (n < 1) return x -> f(x); return n }")
        lambda = funcByName("f")(0)
        for (i in 0:100) runScript(definitions[0])
        assert lambda(7) == 7"#,
    )
}

fn symbols_past_their_limit_are_refused_and_counted() -> Outcome {
    passes_within(
        "16M",
        "t = table(1:0, `id`n, [SYMBOL, INT])
        prefix = repeat('x', 200)
        cause = ''
        try { for (i in 0:1000) { t.clear!(); t.append!(table(prefix + string(i * 200 + 0..199) as \
            id, 1..200 as n)) } }
        catch (ex) { cause = ex[1] }
        assert cause like '%too many distinct SYMBOL values%use STRING%' && size(t) == 0
        figures = vaquita::symbolStat()
        assert figures.count between (i * 200):(i * 200 + 220) && figures.bytes > 200 * \
            figures.count
        insert into t values (prefix + '7', 1)
        assert size(t) == 1",
    )
}

pub fn trials() -> Vec<Trial> {
    crate::named![
        results_of_old_jobs_leave_memory_and_come_back,
        long_operands_are_not_copied,
        keyed_tables_forget_deleted_keys,
        redefined_functions_are_freed,
        symbols_past_their_limit_are_refused_and_counted
    ]
}
