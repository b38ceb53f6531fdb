//! Scripts that are very deep or very long end in their answer or in an error that names the limit.

use libtest_mimic::Trial;

const MANY: usize = 5000;

pub fn trials() -> Vec<Trial> {
    let nested = |open: &str, close: &str| format!("{}1{}", open.repeat(MANY), close.repeat(MANY));
    let grown =
        |start: &str, step: &str| format!("x = {start}\nfor (i in 0:{MANY}) {{ {step} }}\n");
    let depth = "depth limit";
    let cases = [
        ("parentheses", nested("(", ")"), depth),
        ("brackets", nested("[", "]"), depth),
        ("blocks", nested("{", "}"), depth),
        ("metacode", nested("< ", " >"), depth),
        ("lambdas", nested("x -> ", ""), depth),
        ("conditions", nested("if (true) ", ""), depth),
        ("operators", nested("1 + ", ""), depth),
        ("prefix_calls", nested("abs ", ""), depth),
        ("method_calls", nested("", ".abs()"), depth),
        ("else_if", format!("{}print 6 * 7", "if (false) print 0\nelse ".repeat(MANY)), "42"),
        ("tuples", grown("0", "x = (x, `a)"), depth),
        ("dictionaries", grown("0", "y = dict(STRING, ANY); y[`a] = x; x = y"), depth),
        ("partial_applications", grown("abs", "x = call{x}"), depth),
        ("built_metacode", grown("<1>", "x = makeCall(abs, x)"), depth),
        (
            "recursion_is_caught",
            "def f(x) { return f(x) }\ntry { f(1) } catch (ex) { print 6 * 7 }".into(),
            "42",
        ),
        ("recursion_through_each", "def f(x) { return each(f, [x]) }\nf(1)".into(), depth),
        ("recursion_through_eval", "code = <eval(code)>\neval(code)".into(), depth),
        ("recursion_through_run_script", "text = 'runScript(text)'\nrunScript(text)".into(), depth),
        ("line_numbers", format!("{}nope", "x = 1\n".repeat(MANY)), "<script>:5001:1"),
    ];
    let trial = |(name, script, wanted): (&str, String, &'static str)| {
        Trial::test(format!("limits::{name}"), move || {
            let shown = vaquita::internal::golden::transcript(&script);
            if shown.contains(wanted) && shown.len() < 4000 { Ok(()) } else { Err(shown.into()) }
        })
    };
    cases.into_iter().map(trial).collect()
}
