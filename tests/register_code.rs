//! Register code against two other ways to the same answer, on seeded random programs: a naive
//! interpreter for statements, and the tree walker for expressions.

use std::fmt::{self, Display};

use libtest_mimic::{Failed, Trial};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use crate::scripting::Scripts;
use crate::storage::Home;

pub fn trials() -> Vec<Trial> {
    vec![
        Trial::test("register_code::statements_match_a_model", statements_match_a_model),
        Trial::test("register_code::expressions_match_the_walker", expressions_match_the_walker),
    ]
}

const VARIABLES: [&str; 3] = ["a", "b", "c"];
const CELLS: usize = 4;

/// A whole number from 0 to 96.
enum Term {
    Literal(i64),
    Variable(usize),
    Cell(Box<Term>),
    Sum(Box<[Term; 2]>),
    Distance(Box<[Term; 2]>),
    Choice(Box<Test>, Box<[Term; 2]>),
}

enum Test {
    Less(Term, Term),
    Both(Box<[Test; 2]>),
    Either(Box<[Test; 2]>),
}

enum Statement {
    Assign(usize, Term),
    Store(Term, Term),
    Swap(usize, usize),
    If(Test, Vec<Statement>, Vec<Statement>),
    /// `first..last` or `first:last`, up or down.
    For {
        variable: usize,
        ends: [i64; 2],
        inclusive: bool,
        body: Vec<Statement>,
    },
    Try(Vec<Statement>, Vec<Statement>),
    Throw,
    Break,
    Continue,
}

fn term(random: &mut Random, depth: u32) -> Term {
    let two = |random: &mut Random| Box::new([(); 2].map(|()| term(random, depth - 1)));
    match random.random_range(0..if depth == 0 { 2 } else { 6 }) {
        0 => Term::Literal(random.random_range(0..97)),
        1 => Term::Variable(random.random_range(0..VARIABLES.len())),
        2 => Term::Cell(Box::new(term(random, depth - 1))),
        3 => Term::Sum(two(random)),
        4 => Term::Distance(two(random)),
        _ => Term::Choice(Box::new(test(random, depth - 1)), two(random)),
    }
}

fn test(random: &mut Random, depth: u32) -> Test {
    match random.random_range(0..if depth == 0 { 1 } else { 4 }) {
        0 | 1 => Test::Less(term(random, depth), term(random, depth)),
        2 => Test::Both(Box::new([(); 2].map(|()| test(random, depth - 1)))),
        _ => Test::Either(Box::new([(); 2].map(|()| test(random, depth - 1)))),
    }
}

fn block(random: &mut Random, depth: u32, in_loop: bool) -> Vec<Statement> {
    (0..random.random_range(1..4)).map(|_| statement(random, depth, in_loop)).collect()
}

fn statement(random: &mut Random, depth: u32, in_loop: bool) -> Statement {
    let variable = random.random_range(0..VARIABLES.len());
    let inner = |random: &mut Random| block(random, depth - 1, in_loop);
    match random.random_range(0..if depth == 0 { 12 } else { 24 }) {
        0 if in_loop => Statement::Break,
        1 if in_loop => Statement::Continue,
        2 => Statement::Throw,
        3 => Statement::Swap(variable, (variable + 1) % VARIABLES.len()),
        4..7 => Statement::Store(term(random, 1), term(random, 2)),
        ..12 => Statement::Assign(variable, term(random, 3)),
        12..16 => Statement::If(test(random, 2), inner(random), inner(random)),
        16..20 => Statement::Try(inner(random), inner(random)),
        _ => Statement::For {
            variable,
            ends: [(); 2].map(|()| random.random_range(0..5)),
            inclusive: random.random(),
            body: block(random, depth - 1, true),
        },
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Term::Literal(number) => write!(f, "{number}"),
            Term::Variable(variable) => f.write_str(VARIABLES[*variable]),
            Term::Cell(at) => write!(f, "cells[{at} % {CELLS}]"),
            Term::Sum(terms) => write!(f, "(({} + {}) % 97)", terms[0], terms[1]),
            Term::Distance(terms) => write!(f, "distance({}, {})", terms[0], terms[1]),
            Term::Choice(test, terms) => write!(f, "({test} ? {} : {})", terms[0], terms[1]),
        }
    }
}

impl Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Test::Less(left, right) => write!(f, "({left} < {right})"),
            Test::Both(tests) => write!(f, "({} && {})", tests[0], tests[1]),
            Test::Either(tests) => write!(f, "({} || {})", tests[0], tests[1]),
        }
    }
}

fn written(statements: &[Statement]) -> String {
    let one = |statement: &Statement| match statement {
        Statement::Assign(variable, value) => format!("{} = {value}", VARIABLES[*variable]),
        Statement::Store(at, value) => format!("cells[{at} % {CELLS}] = {value}"),
        Statement::Swap(x, y) => format!("{0}, {1} = {1}, {0}", VARIABLES[*x], VARIABLES[*y]),
        Statement::If(test, yes, no) => {
            format!("if ({test}) {{ {} }} else {{ {} }}", written(yes), written(no))
        }
        Statement::For { variable, ends: [first, last], inclusive, body } => {
            let (name, range) = (VARIABLES[*variable], if *inclusive { ".." } else { ":" });
            format!("for ({name} in {first}{range}{last}) {{ {} }}", written(body))
        }
        Statement::Try(body, handler) => {
            format!("try {{ {} }} catch (problem) {{ {} }}", written(body), written(handler))
        }
        Statement::Throw => "throw 'up'".into(),
        Statement::Break => "break".into(),
        Statement::Continue => "continue".into(),
    };
    statements.iter().map(one).collect::<Vec<_>>().join("\n")
}

#[derive(Default)]
struct Model {
    variables: [i64; VARIABLES.len()],
    cells: [i64; CELLS],
}

#[derive(PartialEq)]
enum Leaving {
    Throw,
    Break,
    Continue,
}

impl Model {
    fn value(&self, term: &Term) -> i64 {
        match term {
            Term::Literal(number) => *number,
            Term::Variable(variable) => self.variables[*variable],
            Term::Cell(at) => self.cells[self.value(at) as usize % CELLS],
            Term::Sum(terms) => (self.value(&terms[0]) + self.value(&terms[1])) % 97,
            Term::Distance(terms) => (self.value(&terms[0]) - self.value(&terms[1])).abs(),
            Term::Choice(test, terms) => self.value(&terms[usize::from(!self.holds(test))]),
        }
    }

    fn holds(&self, test: &Test) -> bool {
        match test {
            Test::Less(left, right) => self.value(left) < self.value(right),
            Test::Both(tests) => tests.iter().all(|test| self.holds(test)),
            Test::Either(tests) => tests.iter().any(|test| self.holds(test)),
        }
    }

    fn run(&mut self, statements: &[Statement]) -> Result<(), Leaving> {
        for statement in statements {
            match statement {
                Statement::Assign(variable, value) => self.variables[*variable] = self.value(value),
                Statement::Store(at, value) => {
                    self.cells[self.value(at) as usize % CELLS] = self.value(value);
                }
                Statement::Swap(x, y) => self.variables.swap(*x, *y),
                Statement::If(test, yes, no) => {
                    self.run(if self.holds(test) { yes } else { no })?
                }
                Statement::For { variable, ends: [first, last], inclusive, body } => {
                    let end = first.max(last) + i64::from(*inclusive);
                    let mut counts: Vec<i64> = (*first.min(last)..end).collect();
                    if first > last {
                        counts.reverse();
                    }
                    for count in counts {
                        self.variables[*variable] = count;
                        match self.run(body) {
                            Err(Leaving::Throw) => return Err(Leaving::Throw),
                            Err(Leaving::Break) => break,
                            Ok(()) | Err(Leaving::Continue) => {}
                        }
                    }
                }
                Statement::Try(body, handler) => match self.run(body) {
                    Err(Leaving::Throw) => self.run(handler)?,
                    outcome => outcome?,
                },
                Statement::Throw => return Err(Leaving::Throw),
                Statement::Break => return Err(Leaving::Break),
                Statement::Continue => return Err(Leaving::Continue),
            }
        }
        Ok(())
    }
}

fn statements_match_a_model() -> Result<(), Failed> {
    let home = Home::new()?;
    let mut scripts = Scripts::start(&home.path(""))?;
    scripts.run("def distance(x, y): abs(x - y)")?;
    for seed in 0..150 {
        let random = &mut Random::seed_from_u64(seed);
        let parts = (0..3).map(|_| Statement::Try(block(random, 3, false), Vec::new()));
        let (program, mut model) = (parts.collect::<Vec<_>>(), Model::default());
        assert!(model.run(&program).is_ok());
        let state = model.variables.iter().chain(&model.cells).map(i64::to_string);
        let expected = state.collect::<Vec<_>>().join(",");
        let body = format!(
            "a = 0; b = 0; c = 0; cells = take(0, {CELLS})\n{}\n\
             print(concat([a, b, c] <- cells, ','))",
            written(&program)
        );
        let printed = scripts.run(&format!("{body}\ndef program() {{ {body} }}\nprogram()"))?;
        assert_eq!(printed, [&*expected; 2], "seed {seed}:\n{body}");
    }
    Ok(())
}

/// The edges of what the machine does itself, and values that it leaves to the built-ins.
const OPERANDS: [&str; 22] = [
    "0",
    "3",
    "(-7)",
    "2147483647",
    "(-2147483647)",
    "4294967296",
    "9223372036854775807",
    "2h",
    "true",
    "0.5",
    "(-0.0)",
    "1e308",
    "2.5f",
    "int()",
    "double()",
    "NULL",
    "2024.02.29",
    "09:30:00.000",
    "decimal32(1.25, 2)",
    "'ab'",
    "''",
    "[1, NULL, 3]",
];

fn expressions_match_the_walker() -> Result<(), Failed> {
    let home = Home::new()?;
    let mut scripts = Scripts::start(&home.path(""))?;
    scripts.run(
        "def outcome(f) { try { x = f(); return typestr(x) + ' ' + toStdJson([x]) } catch (ex) { \
         return 'error' } }",
    )?;
    let random = &mut Random::seed_from_u64(1);
    for _ in 0..600 {
        let operators = ["+", "-", "*", "/", "%", "\\", "<", "<=", "==", "!=", ">", ">="];
        let operator = operators.choose(random).unwrap();
        // The first operands are the numbers that have short ways, so they get half the turns.
        let [x, y] = [(); 2].map(|()| {
            let among = if random.random() { 12 } else { OPERANDS.len() };
            OPERANDS[random.random_range(0..among)]
        });
        let forms = [
            format!("return eval(<{x} {operator} {y}>)"),
            format!("x = {x}; y = {y}; return x {operator} y"),
            format!("x = {x}; x = x {operator} {y}; return x"),
            format!("y = {y}; return {x} {operator} y"),
            format!("if (eval(<{x} {operator} {y}>)) return 1; return 0"),
            format!("x = {x}; y = {y}; if (x {operator} y) return 1; return 0"),
            format!("x = {x}; if (x {operator} {y}) return 1; return 0"),
        ];
        let calls = forms.each_ref().map(|body| format!("print(outcome(def () {{ {body} }}))"));
        let printed = scripts.run(&calls.join("\n"))?;
        for form in 0..forms.len() {
            assert_eq!(printed[form], printed[form / 4 * 4], "{}", forms[form]);
        }
    }
    Ok(())
}
