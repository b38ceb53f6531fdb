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
            Mode::SortedByTime => self.right.iter().any(|other| other.time > row.time),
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
        let on_clock = self.mode == Mode::SystemTime;
        for row in due {
            let candidates = self
                .right
                .iter()
                .filter(|other| other.key == row.key && (on_clock || other.time <= row.time));
            let best = candidates.max_by_key(|other| (other.time.filter(|_| !on_clock), other.id));
            self.output.push((row.id, best.map(|other| other.id)));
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

fn script(mode: Mode, garbage_size: usize, events: &[Event]) -> String {
    let options = match mode {
        Mode::ByKey => "timeColumn=`time".into(),
        Mode::Delayed(delay) => format!("timeColumn=`time, delayedTime={delay}"),
        Mode::SortedByTime => "timeColumn=`time, sortByTime=true".into(),
        Mode::SystemTime => "useSystemTime=true".into(),
    };
    let mut text = format!(
        "l = table(1:0, `time`sym`a, [TIMESTAMP, SYMBOL, INT])\n\
         r = table(1:0, `time`sym`b, [TIMESTAMP, SYMBOL, INT])\n\
         out = table(1:0, `time`sym`a`b, [TIMESTAMP, SYMBOL, INT, INT])\nsizes = array(INT, 0)\n\
         engine = createAsofJoinEngine(`e, l, r, out, <[a, b]>, `sym, garbageSize={garbage_size}, \
             {options})\n"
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

fn check(mode: Mode, disorder: bool) -> Result<(), Failed> {
    for seed in 0..40 {
        let rng = &mut Rng::seed_from_u64(seed);
        let events = events(rng, mode, disorder);
        let mut model = Model {
            mode,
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
        let script = script(mode, garbage_size, &events);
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

pub fn trials() -> Vec<Trial> {
    let modes = [Mode::ByKey, Mode::Delayed(5), Mode::SortedByTime, Mode::SystemTime];
    let trial = |mode, disorder| {
        Trial::test(format!("asof_model::{mode:?}::disorder_{disorder}"), move || {
            check(mode, disorder)
        })
    };
    modes.into_iter().flat_map(|mode| [trial(mode, false), trial(mode, true)]).collect()
}
