//! The as-of join engine against a naive model: the same rows, released by the same append, in the
//! same order.

use std::fmt::Write;

use libtest_mimic::{Failed, Trial};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mode {
    ByKey,
    Delayed(i64),
    SortedByTime,
    SystemTime,
}

/// The options of `vaquita::createAsofJoinEngine`.
#[derive(Debug, Clone, Copy)]
struct Rule {
    direction: &'static str,
    tolerance: Option<i64>,
    allows_exact: bool,
}

const STANDARD: Rule = Rule { direction: "backward", tolerance: None, allows_exact: true };

impl Rule {
    fn random(rng: &mut Rng, mode: Mode) -> Rule {
        let direction = ["backward", "forward", "nearest"][rng.random_range(0..3)];
        let needs_tolerance = mode == Mode::SortedByTime && direction != "backward";
        let tolerance = (needs_tolerance || rng.random()).then(|| rng.random_range(0..6));
        Rule { direction, tolerance, allows_exact: rng.random() }
    }

    fn arguments(self) -> String {
        let tolerance = self.tolerance.map_or(String::new(), |most| format!(", tolerance={most}"));
        format!(
            ", direction='{}', allowExactMatches={}{tolerance}",
            self.direction, self.allows_exact
        )
    }

    fn partner(self, row: &Row, right: &[Row]) -> Option<usize> {
        let rows = || {
            right.iter().filter(|other| {
                other.key == row.key && (self.allows_exact || other.time != row.time)
            })
        };
        let place = |other: &&Row| (other.time, other.id);
        let earlier = rows().filter(|other| other.time <= row.time).max_by_key(place);
        let later = rows().filter(|other| other.time >= row.time).min_by_key(place);
        let distance =
            |other: &Row| other.time.zip(row.time).map_or(i64::MAX, |(a, b)| (a - b).abs());
        let chosen = match self.direction {
            "backward" => earlier,
            "forward" => later,
            _ => earlier.into_iter().chain(later).min_by_key(|other| distance(other)),
        };
        chosen
            .filter(|other| self.tolerance.is_none_or(|most| distance(other) <= most))
            .map(|other| other.id)
    }
}

#[derive(Debug, Clone, Copy)]
struct Row {
    /// Zero is the null key.
    key: usize,
    time: Option<i64>,
    id: usize,
    arrived: i64,
}

enum Event {
    Append { is_left: bool, rows: Vec<Row> },
    Sleep(i64),
}

struct Model {
    mode: Mode,
    rule: Rule,
    clock: i64,
    waiting: Vec<Row>,
    left: Vec<Row>,
    right: Vec<Row>,
    /// Each left id with its right id.
    output: Vec<(usize, Option<usize>)>,
}

impl Model {
    fn is_due(&self, row: &Row) -> bool {
        let latest = |rows: &[Row]| {
            rows.iter().filter(|other| other.key == row.key).filter_map(|other| other.time).max()
        };
        let overtaken = |delay: i64| {
            latest(&self.left)
                .is_some_and(|latest| row.time.is_none_or(|time| latest - time > delay))
        };
        match self.mode {
            Mode::ByKey => latest(&self.right) > row.time,
            Mode::Delayed(delay) => latest(&self.right) > row.time || overtaken(delay),
            Mode::SortedByTime => {
                let ahead = self.rule.tolerance.filter(|_| self.rule.direction != "backward");
                self.right
                    .iter()
                    .any(|other| other.time.map(|time| time - ahead.unwrap_or(0)) > row.time)
            }
            Mode::SystemTime => true,
        }
    }

    /// Outputs the chosen rows; by key in the order of `keys`, unless the mode keeps the order of
    /// arrival.
    fn release(&mut self, is_chosen: impl Fn(&Model, &Row) -> bool, keys: &[usize]) {
        let (mut due, waiting): (Vec<Row>, _) =
            self.waiting.iter().partition(|row| is_chosen(self, row));
        if matches!(self.mode, Mode::ByKey | Mode::Delayed(_)) {
            due.sort_by_key(|row| (keys.iter().position(|&key| key == row.key), row.time));
        }
        for row in due {
            let partner = match self.mode {
                Mode::SystemTime => {
                    self.right.iter().rfind(|other| other.key == row.key).map(|other| other.id)
                }
                _ => self.rule.partner(&row, &self.right),
            };
            self.output.push((row.id, partner));
        }
        self.waiting = waiting;
    }

    fn take(&mut self, event: &Event) {
        match event {
            Event::Append { is_left, rows } => {
                let rows: Vec<Row> =
                    rows.iter().map(|&row| Row { arrived: self.clock, ..row }).collect();
                if *is_left {
                    self.waiting.extend(&rows);
                    self.left.extend(&rows);
                } else {
                    self.right.extend(&rows);
                }
                self.release(Model::is_due, &rows.iter().map(|row| row.key).collect::<Vec<_>>());
            }
            Event::Sleep(millis) => {
                self.clock += millis;
                while let (Mode::Delayed(_), Some(oldest)) =
                    (self.mode, self.waiting.first().map(|row| row.arrived))
                    && oldest + 2000 <= self.clock
                {
                    let keys: Vec<usize> = self.waiting.iter().map(|row| row.key).collect();
                    self.release(|_, row| row.arrived == oldest, &keys);
                }
            }
        }
    }
}

/// With `disorder`, some rows are earlier than their key's last.
fn events(rng: &mut Rng, mode: Mode, disorder: bool) -> Vec<Event> {
    let (keys, largest) = (rng.random_range(1..6), [1, 3, 20, 150][rng.random_range(0..4)]);
    let shares_one_clock = mode == Mode::SortedByTime || rng.random_bool(0.5);
    let (mut clocks, mut id) = ([[None::<i64>; 6]; 2], 0);
    let mut event = |_| {
        if rng.random_bool(0.1) {
            return Event::Sleep(rng.random_range(1..1500));
        }
        let is_left = rng.random_bool(0.5);
        let rows = (0..rng.random_range(1..=largest)).map(|_| {
            let key = rng.random_range(0..keys);
            let clock = &mut clocks[usize::from(is_left)][if shares_one_clock { 0 } else { key }];
            // Times start as null, and often tie.
            if rng.random_bool(0.6) {
                *clock = Some(clock.unwrap_or(0) + rng.random_range(1..4));
            }
            let lateness =
                if disorder && rng.random_bool(0.2) { rng.random_range(1..9) } else { 0 };
            id += 1;
            Row { key, time: clock.map(|time| time - lateness), id, arrived: 0 }
        });
        Event::Append { is_left, rows: rows.collect() }
    };
    (0..if largest > 20 { 12 } else { 40 }).map(&mut event).collect()
}

fn script(mode: Mode, rule: Option<Rule>, garbage_size: usize, events: &[Event]) -> String {
    let (prefix, rule) = rule.map_or(("", String::new()), |rule| ("vaquita::", rule.arguments()));
    let options: String = match mode {
        Mode::ByKey => "timeColumn=`time".into(),
        Mode::Delayed(delay) => format!("timeColumn=`time, delayedTime={delay}"),
        Mode::SortedByTime => "timeColumn=`time, sortByTime=true".into(),
        Mode::SystemTime => "useSystemTime=true".into(),
    };
    let mut text = format!(
        "l = table(1:0, `time`sym`a, [TIMESTAMP, SYMBOL, INT])\n\
         r = table(1:0, `time`sym`b, [TIMESTAMP, SYMBOL, INT])\n\
         out = table(1:0, `time`sym`a`b, [TIMESTAMP, SYMBOL, INT, INT])\nsizes = array(INT, 0)\n\
         engine = {prefix}createAsofJoinEngine(`e, l, r, out, <[a, b]>, `sym, \
             garbageSize={garbage_size}, {options}{rule})\n"
    );
    for event in events {
        match event {
            Event::Sleep(millis) => writeln!(text, "sleep({millis})"),
            Event::Append { is_left, rows } => {
                let list = |cell: &dyn Fn(&Row) -> String| match rows
                    .iter()
                    .map(cell)
                    .collect::<Vec<_>>()
                    .join(", ")
                {
                    one if rows.len() == 1 => one,
                    several => format!("[{several}]"),
                };
                let times = list(&|row| row.time.map_or("00l".into(), |time| format!("{time}l")));
                let (keys, ids) = (
                    list(&|row| format!("\"{}\"", "k".repeat(row.key))),
                    list(&|row| row.id.to_string()),
                );
                writeln!(
                    text,
                    "tableInsert(get{}Stream(engine), timestamp({times}), {keys}, {ids})",
                    if *is_left { "Left" } else { "Right" }
                )
            }
        }
        .unwrap();
        text += "sizes.append!(size(out))\n";
    }
    text + "print(concat(string(sizes), \" \") + \"|\" + concat(string(out.a) + \"=\" + \
         string(nullFill(out.b, 0)), \" \"))"
}

fn check(mode: Mode, disorder: bool, has_options: bool) -> Result<(), Failed> {
    for seed in 0..40 {
        let rng = &mut Rng::seed_from_u64(seed);
        let events = events(rng, mode, disorder);
        let rule = has_options.then(|| Rule::random(rng, mode));
        let mut model = Model {
            mode,
            rule: rule.unwrap_or(STANDARD),
            clock: 0,
            waiting: Vec::new(),
            left: Vec::new(),
            right: Vec::new(),
            output: Vec::new(),
        };
        let sizes = events.iter().map(|event| {
            model.take(event);
            model.output.len().to_string()
        });
        let sizes = sizes.collect::<Vec<_>>().join(" ");
        let pairs = model
            .output
            .iter()
            .map(|(left, right)| format!("{left}={}", right.unwrap_or(0)))
            .collect::<Vec<_>>();
        // A late left row meets only the right rows still held, so there the model needs all of
        // them kept.
        let garbage_size = if disorder { 5000 } else { [1, 2, 7, 5000][seed as usize % 4] };
        let script = script(mode, rule, garbage_size, &events);
        let shown = vaquita::internal::golden::transcript(&script);
        let (found_sizes, found_pairs) =
            shown.lines().last().and_then(|line| line.split_once('|')).unwrap_or_default();
        if found_sizes != sizes
            || !found_pairs.split_whitespace().filter(|pair| *pair != "=").eq(&pairs)
        {
            return Err(format!(
                "seed {seed}\n{script}\nshows:\n{shown}\nthe model has:\n{sizes}|{}",
                pairs.join(" ")
            )
            .into());
        }
    }
    Ok(())
}

/// `vaquita::aj` on the same rows as two tables.
fn check_batch_join() -> Result<(), Failed> {
    for seed in 0..60 {
        let rng = &mut Rng::seed_from_u64(seed);
        let (events, rule) =
            (events(rng, Mode::ByKey, seed % 2 == 0), Rule::random(rng, Mode::ByKey));
        let side = |left: bool| -> Vec<Row> {
            let own = |event: &Event| match event {
                Event::Append { is_left, rows } if *is_left == left => rows.clone(),
                _ => Vec::new(),
            };
            events.iter().flat_map(own).collect()
        };
        let (left, right) = (side(true), side(false));
        if left.is_empty() || right.is_empty() {
            continue;
        }
        let cast = ["timestamp", "double", "int"][seed as usize % 3];
        let table = |rows: &[Row], id: &str| {
            let list = |cell: &dyn Fn(&Row) -> String| {
                rows.iter().map(cell).collect::<Vec<_>>().join(", ")
            };
            let times = list(&|row| row.time.map_or("00l".into(), |time| format!("{time}l")));
            let (keys, ids) = (list(&|row| row.key.to_string()), list(&|row| row.id.to_string()));
            format!("table({cast}([{times}]) as time, [{keys}] as sym, [{ids}] as {id})")
        };
        let (tables, options) =
            ([table(&left, "a"), table(&right, "b")].join(", "), rule.arguments());
        let query = match seed % 4 {
            0 => format!("(exec b from vaquita::aj({tables}, `sym`time{options}))"),
            _ => format!("vaquita::aj({tables}, `sym`time{options}).b"),
        };
        let script = format!("print(concat(string(nullFill({query}, 0)), \" \"))");
        let expected: Vec<String> =
            left.iter().map(|row| rule.partner(row, &right).unwrap_or(0).to_string()).collect();
        let shown = vaquita::internal::golden::transcript(&script);
        if !shown.split_whitespace().eq(&expected) {
            return Err(format!(
                "seed {seed}
{script}
shows:
{shown}
the model has:
{expected:?}"
            )
            .into());
        }
    }
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![Trial::test("asof_model::batch_join", check_batch_join)];
    for mode in [Mode::ByKey, Mode::Delayed(5), Mode::SortedByTime, Mode::SystemTime] {
        for disorder in [false, true] {
            let name = format!("asof_model::{mode:?}::disorder_{disorder}");
            if mode != Mode::SystemTime {
                trials.push(Trial::test(format!("{name}::options"), move || {
                    check(mode, disorder, true)
                }));
            }
            trials.push(Trial::test(name, move || check(mode, disorder, false)));
        }
    }
    trials
}
