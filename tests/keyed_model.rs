//! Keyed tables of every kind against a list of rows that is searched from its start.

use libtest_mimic::{Failed, Trial};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

#[derive(Debug, Clone, Copy)]
struct Kind {
    constructor: &'static str,
    key_type: &'static str,
    /// Whether `side` is a second key column.
    has_side: bool,
}

#[derive(Clone, Copy)]
struct Row {
    key: u32,
    side: u32,
    time: u32,
    value: Option<u32>,
}

/// A script, and what each of its `print`s must show.
struct Model {
    kind: Kind,
    rng: Rng,
    keys: u32,
    rows: Vec<Row>,
    script: Vec<String>,
    shown: Vec<String>,
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().collect::<Vec<_>>().join(", "))
}

impl Model {
    /// Keys of each type fall on both sides of what the index stores differently.
    fn key(&self, key: u32) -> String {
        match self.kind.key_type {
            "INT" | "LONG" => (i64::from(key) * [1, 977, -3, 70_001][key as usize % 4]).to_string(),
            "DATE" => format!("date({key})"),
            _ => format!("'{}{key}'", "k".repeat(1 + key as usize % 3 * 8)),
        }
    }

    fn random_row(&mut self) -> Row {
        let rng = &mut self.rng;
        Row {
            key: rng.random_range(0..self.keys),
            side: rng.random_range(0..3),
            time: rng.random_range(0..4),
            value: rng.random_bool(0.8).then(|| rng.random_range(1..1000)),
        }
    }

    fn cells(&self, row: &Row) -> [String; 4] {
        let value = row.value.map_or("int()".into(), |value| value.to_string());
        [self.key(row.key), row.side.to_string(), row.time.to_string(), value]
    }

    fn is_same_key(&self, a: &Row, b: &Row) -> bool {
        a.key == b.key && (!self.kind.has_side || a.side == b.side)
    }

    fn upsert(&mut self, new: Row, ignore_null: bool) {
        let keeps_latest = self.kind.constructor.starts_with("latest");
        match self.rows.iter().position(|row| self.is_same_key(row, &new)) {
            None => self.rows.push(new),
            Some(at) if keeps_latest && new.time < self.rows[at].time => {}
            Some(at) => {
                let kept = self.rows[at].value.filter(|_| ignore_null);
                self.rows[at] = Row { value: new.value.or(kept), ..new };
            }
        }
    }

    fn show(&mut self, code: &str, expected: impl ToString) {
        self.script.push(format!("print('=' + string({code}))"));
        self.shown.push(format!("={}", expected.to_string()));
    }

    fn show_rows(&mut self, query: &str, rows: Vec<Row>) {
        let number = |row: &Row| row.value.unwrap_or(0) * 100 + row.side * 10 + row.time;
        let numbers: Vec<_> = rows.iter().map(|row| number(row).to_string()).collect();
        self.show(&format!("digest({query})"), numbers.join(" "));
    }

    /// The conditions of a `where`, and whether each row meets them.
    fn random_filter(&mut self) -> (String, Vec<bool>) {
        let [a, b, c] = [(); 3].map(|()| self.random_row());
        let (key, keys) = (self.key(a.key), list([a, b, c, a].map(|row| self.key(row.key))));
        let is_listed = |row: &Row| [a.key, b.key, c.key].contains(&row.key);
        let (code, test): (String, &dyn Fn(&Row) -> bool) = match self.rng.random_range(0..7) {
            0 => (format!("k = {key}"), &|row| row.key == a.key),
            1 => (format!("side = {}, {key} == k", a.side), &|row| {
                (row.key, row.side) == (a.key, a.side)
            }),
            2 => {
                (format!("k in {keys} and side in [2, 0]"), &|row| is_listed(row) && row.side != 1)
            }
            3 => (format!("k in {keys}, time > 1"), &|row| is_listed(row) && row.time > 1),
            4 => (format!("k = {key} or time = 3"), &|row| row.key == a.key || row.time == 3),
            5 => {
                (format!("time = {}, side = 1", a.time), &|row| (row.time, row.side) == (a.time, 1))
            }
            // The aggregate must see every row, and not only those of the key.
            _ => {
                let latest = self.rows.iter().map(|row| row.time).max();
                let passes = |row: &Row| Some(row.time) == latest && is_listed(row);
                let code = format!("time = max(time), k in {keys}");
                return (code, self.rows.iter().map(passes).collect());
            }
        };
        (code, self.rows.iter().map(test).collect())
    }

    fn write_batch(&mut self) {
        let count = self.rng.random_range(1..=self.keys / 2 + 2);
        let rows: Vec<Row> = (0..count).map(|_| self.random_row()).collect();
        let column = |at: usize| list(rows.iter().map(|row| self.cells(row)[at].clone()));
        let [keys, sides, times, values] = [0, 1, 2, 3].map(column);
        let (ignore_null, before) = (self.rng.random_bool(0.3), self.rows.len());
        rows.into_iter().for_each(|row| self.upsert(row, ignore_null));
        let rows = format!("table({keys} as k, {sides} as s, {times} as t, {values} as v)");
        self.show(&format!("tableUpsert(t, {rows}, {ignore_null})[0]"), self.rows.len() - before);
    }

    fn slice(&mut self) {
        let wanted = [(); 3].map(|()| self.random_row());
        let keys = list(wanted.map(|row| self.key(row.key)));
        let by_first = self.kind.constructor.contains("ndexed") && self.rng.random_bool(0.5);
        let keys = if self.kind.has_side && !by_first {
            format!("({keys}, {})", list(wanted.map(|row| row.side.to_string())))
        } else {
            keys
        };
        let is_match =
            |a: &Row, b: &Row| if by_first { a.key == b.key } else { self.is_same_key(a, b) };
        let of = |key: Row| self.rows.iter().filter(move |row| is_match(row, &key)).copied();
        let as_listed = wanted.into_iter().flat_map(of).collect();
        let is_wanted = |row: &Row| wanted.iter().any(|key| is_match(row, key));
        let in_order = self.rows.iter().copied().filter(is_wanted).collect();
        self.show_rows(&format!("sliceByKey(t, {keys}, preserveOrder=true)"), as_listed);
        self.show_rows(&format!("sliceByKey(t, {keys})"), in_order);
    }

    fn step(&mut self) {
        let (row, (filter, passes)) = (self.random_row(), self.random_filter());
        let chosen = |rows: &[Row], wanted: bool| -> Vec<Row> {
            rows.iter().zip(&passes).filter(|(_, is)| **is == wanted).map(|(row, _)| *row).collect()
        };
        match self.rng.random_range(0..20) {
            0..4 => {
                let before = self.rows.len();
                self.upsert(row, false);
                let insert = format!("tableInsert(t, {})", self.cells(&row).join(", "));
                self.show(&insert, self.rows.len() - before);
            }
            4..7 => self.write_batch(),
            7..10 => {
                self.script.push(format!("delete from t where {filter}"));
                self.rows = chosen(&self.rows, false);
                self.show("size(t)", self.rows.len());
            }
            10..12 => {
                // Reading the whole table midway closes the gaps that deleted rows have left.
                let time = ["1", "oneAfterReading(t)"][self.rng.random_range(0..2)];
                self.script.push(format!("update t set v = v + 1, time = {time} where {filter}"));
                for (row, _) in self.rows.iter_mut().zip(&passes).filter(|(_, passes)| **passes) {
                    (row.value, row.time) = (row.value.map(|value| value + 1), 1);
                }
            }
            12..15 => {
                self.show_rows(&format!("select * from t where {filter}"), chosen(&self.rows, true))
            }
            15..17 => self.slice(),
            17 => self.script.extend([
                format!(
                    "try {{ tableInsert(t, {}, 0, 3, 'no') }} catch (ex) {{}}",
                    self.key(row.key)
                ),
                format!("try {{ update t set time = 2, v = 'no' where {filter} }} catch (ex) {{}}"),
                format!("other = t; delete from other where {filter}"),
                format!("tableInsert(other, {})", self.cells(&row).join(", ")),
            ]),
            18 if self.rng.random_bool(0.3) => {
                self.script.push("t.sortBy!(`time)".into());
                self.rows.sort_by_key(|row| row.time);
            }
            _ => self.show_rows("t", self.rows.clone()),
        }
    }
}

fn check(kind: Kind) -> Result<(), Failed> {
    let Kind { constructor, key_type, has_side } = kind;
    let keys = if has_side { "`k`side" } else { "`k" };
    let time = if constructor.starts_with("latest") { "`time, " } else { "" };
    let start = format!(
        "def digest(t): concat(string(nullFill(t.v, 0) * 100 + t.side * 10 + t.time), ' ')
        def oneAfterReading(t) {{ return size(t.v) * 0 + 1 }}
        t = {constructor}({keys}, {time}1:0, `k`side`time`v, [{key_type}, INT, INT, INT])"
    );
    for (seed, keys) in [(0, 3), (1, 12), (2, 90)] {
        let (rng, script) = (Rng::seed_from_u64(seed), vec![start.clone()]);
        let mut model = Model { kind, rng, keys, rows: Vec::new(), script, shown: Vec::new() };
        (0..120).for_each(|_| model.step());
        let script = model.script.join(";\n");
        let transcript = vaquita::internal::golden::transcript(&script);
        let shown: Vec<_> = transcript.lines().filter(|line| line.starts_with('=')).collect();
        if shown != model.shown {
            let at = shown.iter().zip(&model.shown).take_while(|(a, b)| a == b).count();
            let (expected, end) = (model.shown.get(at), transcript.lines().rev().take(9));
            let found = shown.get(at).map_or_else(|| end.collect(), ToString::to_string);
            return Err(format!("{script}\nprint {at} shows {found}, not {expected:?}").into());
        }
    }
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let constructors = ["keyedTable", "indexedTable", "latestKeyedTable", "latestIndexedTable"];
    let mut trials = Vec::new();
    for constructor in constructors {
        for key_type in ["INT", "LONG", "DATE", "SYMBOL", "STRING"] {
            let test = move || {
                let kind = |has_side| Kind { constructor, key_type, has_side };
                check(kind(false)).and_then(|()| check(kind(true)))
            };
            trials.push(Trial::test(format!("keyed_model::{constructor}::{key_type}"), test));
        }
    }
    trials
}
