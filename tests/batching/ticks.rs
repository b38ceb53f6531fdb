//! Random input, and ways to cut it into batches.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Random;
use super::engines::Engine;

const ROWS: usize = 48;

/// How the input is cut into appends.
#[derive(Debug, Clone, Copy)]
pub enum Batching {
    Single,
    Random,
    /// Each turn of an input is one batch.
    Whole,
    /// One row at a time, as scalars.
    Scalars,
    /// Random batches or scalars, each sent first while the output refuses everything.
    Refused,
}

impl Batching {
    pub const ALL: [Batching; 5] =
        [Batching::Single, Batching::Random, Batching::Whole, Batching::Scalars, Batching::Refused];
}

/// Generated input tables, and the order in which their rows come.
pub struct Ticks {
    /// Each input as a script.
    tables: Vec<String>,
    /// Which input has the next so many rows. Every batching keeps this order, since a join's rows
    /// depend on it.
    turns: Vec<(usize, usize)>,
    is_on_clock: bool,
}

impl Ticks {
    pub fn new(engine: &Engine, random: &mut Random) -> Ticks {
        let (is_join, is_on_clock) = (engine.family.is_join(), engine.is_on_clock());
        // What a late row meets in a join depends on when garbage was last collected.
        let mut tables = vec![table(["x", "n"], !is_join, random)];
        let mut turns = if is_on_clock { vec![(0, ROWS / 6); 6] } else { vec![(0, ROWS)] };
        if is_join {
            tables.push(table(["y", "m"], false, random));
            let (left, right) = (random.random_range(8..16), random.random_range(16..32));
            turns = vec![(0, left), (1, right), (0, 36 - left), (1, ROWS - right), (0, ROWS - 36)];
        }
        Ticks { tables, turns, is_on_clock }
    }

    pub fn script(&self) -> String {
        ["left", "right"]
            .iter()
            .zip(&self.tables)
            .map(|(name, table)| format!("{name} = {table}\n"))
            .collect()
    }

    /// A script that lists the batches in the table `plan`, and says how to `send` each and what
    /// `outlet` leads to the output table.
    pub fn plan(&self, batching: Batching, random: &mut Random) -> String {
        let (mut sides, mut starts, mut stops, mut pauses) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut fed = [0, 0];
        for &(side, rows) in &self.turns {
            let end = fed[side] + rows;
            while fed[side] < end {
                let size = match batching {
                    Batching::Single | Batching::Scalars => 1,
                    Batching::Refused => random.random_range(1..6),
                    Batching::Random => random.random_range(1..12),
                    Batching::Whole => rows,
                };
                sides.push(side);
                starts.push(fed[side]);
                fed[side] = end.min(fed[side] + size);
                stops.push(fed[side]);
                pauses.push(usize::from(self.is_on_clock && fed[side] == end));
            }
        }
        // Joining to an empty vector makes a vector of a single number too.
        let [sides, starts, stops, pauses] = [sides, starts, stops, pauses]
            .map(|list| format!("join(array(INT), {})", spaced(list)));
        let (send, outlet) = match batching {
            Batching::Scalars => ("sendScalars", "asis"),
            Batching::Refused => ("sendTwice", "gated"),
            _ => ("sendBatch", "asis"),
        };
        format!(
            "send = {send}; outlet = {outlet}\n\
             plan = table({sides} as side, {starts} as start, {stops} as stop, {pauses} as \
             pauses)\n"
        )
    }
}

fn spaced(values: impl IntoIterator<Item = impl ToString>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(" ")
}

/// Three keys, times with ties and gaps, a DOUBLE with nulls, and an INT.
fn table([real, whole]: [&str; 2], has_late_rows: bool, random: &mut Random) -> String {
    let (mut times, mut keys, mut quarters, mut counts) =
        (Vec::new(), String::new(), Vec::new(), Vec::new());
    let mut time = 2000;
    for row in 0..ROWS {
        time += [0, 0, 500, 500, 1000].choose(random).unwrap_or(&0);
        times.push(if has_late_rows && row % 16 == 9 { time - 1750 } else { time });
        // The third key starts late, when the others have a past.
        keys += match row {
            ..6 => ["`a", "`b"][random.random_range(0..2)],
            6 => "`c",
            _ => ["`a", "`b", "`c"][random.random_range(0..3)],
        };
        let is_null = row == 1 || row > 6 && random.random_ratio(1, 8);
        quarters.push(if is_null { "NULL".into() } else { random.random_range(1..48).to_string() });
        counts.push(random.random_range(1..12));
    }
    let (times, quarters, counts) = (spaced(times), spaced(quarters), spaced(counts));
    format!(
        "table(2024.03.04T09:30:00.000 + {times} as time, symbol({keys}) as sym, \
         {quarters} * 0.25 as {real}, {counts} as {whole})"
    )
}
