//! Replaying stored rows as a stream: in time order, at full speed or at a pace.

use super::{packed, scheduler};
use crate::column::calendar::{self, NANOS_PER_MILLI, NANOS_PER_SECOND};
use crate::column::{Column, Frame, NULL_I64, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::kernels::sort::sort_rows;
use crate::sql::DataSource;
use crate::value::{Table, Value};

/// At full speed, rows go out this many at a time, so that several inputs stay close in time.
const BATCH_ROWS: usize = 1 << 16;

/// How fast a replay sends its rows.
#[derive(Debug, Clone, Copy)]
pub enum Pace {
    FullSpeed,
    RowsPerSecond(usize),
    /// The data's span takes this many times less, with equally many rows each second.
    Faster(usize),
    /// Each row goes out at its own time, this many times sooner.
    Exact(usize),
}

/// One input of a replay, and the output that it goes to.
pub struct Track {
    /// Tables and data sources, read one at a time.
    pub parts: std::collections::VecDeque<Value>,
    /// The date or time column, and then a time of day to add to it.
    pub time_names: Vec<String>,
    /// Its key in a merged stream.
    pub label: Option<Scalar>,
    pub output: usize,
}

/// The inputs, outputs and pace of one call of `replay`.
pub struct Replay {
    pub tracks: Vec<Track>,
    pub outputs: Vec<Table>,
    pub pace: Pace,
    /// Columns that order rows with the same time.
    pub tie_breaks: Vec<String>,
}

/// A track's rows that are read and not yet replayed, with their times.
struct Loaded {
    rows: Frame,
    times: Column,
}

impl Track {
    fn load(&mut self, host: &mut dyn Host) -> Result<Option<Loaded>> {
        while let Some(part) = self.parts.pop_front() {
            let rows = DataSource::rows_of(host, &part)?;
            let times = match &self
                .time_names
                .iter()
                .map(|name| rows.column(name))
                .collect::<Result<Vec<_>, _>>()?[..]
            {
                [] => Column::repeat(&Scalar::Int(Type::Timestamp, 0), rows.rows())?,
                [time] if time.ty().is_temporal() || time.ty().is_integral() => (*time).clone(),
                [date, time] if date.ty().has_date() && time.ty().has_time() => {
                    let ty = if time.ty().tick_nanos() == Some(1) {
                        Type::NanoTimestamp
                    } else {
                        Type::Timestamp
                    };
                    let instant = |row| {
                        Some(calendar::compose(
                            ty,
                            calendar::split(date.ty(), date.get(row).as_i64()?)?.0,
                            calendar::split(time.ty(), time.get(row).as_i64()?)?.1,
                        ))
                    };
                    Column::from_i64s(
                        ty,
                        (0..rows.rows()).map(|row| instant(row).unwrap_or(NULL_I64)).collect(),
                    )
                }
                _ => bail!("dateColumn and timeColumn must be temporal"),
            };
            if rows.rows() > 0 {
                let order = sort_rows(&[(times.clone(), true)])?;
                return Ok(Some(if order.is_sorted() {
                    Loaded { rows, times }
                } else {
                    Loaded { rows: rows.take(&order), times: times.take(&order) }
                }));
            }
        }
        Ok(None)
    }
}

/// Times of any type on one scale.
fn nanos(times: &Column) -> Result<Vec<i64>> {
    let tick = times.ty().tick_nanos().unwrap_or(NANOS_PER_MILLI);
    Ok(times.to_i64s()?.iter().map(|time| time.saturating_mul(tick)).collect())
}

impl Replay {
    pub fn run(mut self, host: &mut dyn Host) -> Result<()> {
        let mut loaded: Vec<Option<Loaded>> = self.tracks.iter().map(|_| None).collect();
        let mut pacer = Pacer {
            pace: self.pace,
            started: host.runtime().clock.utc_nanos(),
            first_time: None,
            seconds: 0,
        };
        loop {
            for (track, loaded) in
                self.tracks.iter_mut().zip(&mut loaded).filter(|(_, loaded)| loaded.is_none())
            {
                *loaded = track.load(host)?;
            }
            // Rows are safe to send up to the end of the first part that has another after it.
            let times = loaded
                .iter()
                .map(|part| part.as_ref().map_or(Ok(Vec::new()), |part| nanos(&part.times)))
                .collect::<Result<Vec<_>>>()?;
            let has_more = self.tracks.iter().map(|track| !track.parts.is_empty());
            let safe = times
                .iter()
                .zip(has_more)
                .filter_map(|(times, has_more)| times.last().filter(|_| has_more))
                .min()
                .copied()
                .unwrap_or(i64::MAX);
            let (mut parts, mut all_times) = (Vec::new(), Vec::new());
            for ((track, slot), times) in loaded.iter_mut().enumerate().zip(&times) {
                let Some(Loaded { rows, times: stamps }) = slot.take() else { continue };
                let (cut, len) = (times.partition_point(|&time| time <= safe), times.len());
                *slot = (cut < len)
                    .then(|| Loaded { rows: rows.slice(cut..len), times: stamps.slice(cut..len) });
                all_times.extend(&times[..cut]);
                parts.push((
                    track,
                    Loaded { rows: rows.slice(0..cut), times: stamps.slice(0..cut) },
                ));
            }
            if parts.is_empty() {
                return Ok(());
            }
            self.send(host, &mut pacer, &parts, all_times)?;
        }
    }

    /// Sends the rows of some parts, whose times are given end to end, in one time order.
    fn send(
        &self,
        host: &mut dyn Host,
        pacer: &mut Pacer,
        parts: &[(usize, Loaded)],
        times: Vec<i64>,
    ) -> Result<()> {
        let mut keys = vec![(Column::from(times.clone()), true)];
        for name in &self.tie_breaks {
            let Some(ty) = parts
                .iter()
                .find_map(|(_, part)| part.rows.column(name).ok().map(Column::column_type))
            else {
                bail!("no input has the sort column '{name}'")
            };
            let column = |(_, part): &(usize, Loaded)| {
                part.rows.column(name).cloned().or_else(|_| Column::nulls(ty, part.rows.rows()))
            };
            keys.push((
                Column::concat(&parts.iter().map(column).collect::<Result<Vec<_>, _>>()?)?,
                true,
            ));
        }
        let order = sort_rows(&keys)?;
        // For each output, its rows; and for each row of the parts, its output and its place there.
        let (mut shaped, mut places) = (vec![Vec::new(); self.outputs.len()], Vec::new());
        let mut counts = vec![0; self.outputs.len()];
        for (track, part) in parts {
            let Track { label, output, .. } = &self.tracks[*track];
            let schema = self.outputs[*output].input_schema();
            shaped[*output].push(shape(part, label.as_ref(), &schema)?);
            places.extend(
                (counts[*output]..).take(part.rows.rows()).map(|place: u32| (*output, place)),
            );
            counts[*output] += part.rows.rows() as u32;
        }
        let shaped =
            shaped.iter().map(|parts| Frame::concat(parts)).collect::<Result<Vec<_>, _>>()?;
        let times = crate::column::gather(&times, &order, 0);
        let mut sent = 0;
        while sent < order.len() {
            let batch = &order[sent..sent + pacer.wait(host, &times, sent)?];
            for (index, (output, rows)) in self.outputs.iter().zip(&shaped).enumerate() {
                let own: Vec<u32> = batch
                    .iter()
                    .map(|&row| places[row as usize])
                    .filter(|place| place.0 == index)
                    .map(|place| place.1)
                    .collect();
                if !own.is_empty() {
                    output.append(host, rows.take(&own).into_columns())?;
                }
            }
            sent += batch.len();
        }
        Ok(())
    }
}

/// Rows in the output's shape: as they are, or for a merged stream as the time, the label, a blob
/// and shared columns.
fn shape(part: &Loaded, label: Option<&Scalar>, schema: &Frame) -> Result<Frame> {
    let Some(label) = label else { return schema.conform(part.rows.columns().to_vec()) };
    if schema.columns().get(2).is_none_or(|blobs| blobs.ty() != Type::Blob) {
        bail!(
            "the output of a merged replay must start with a time, a SYMBOL or STRING, and a BLOB"
        );
    }
    let mut columns = vec![
        part.times.clone(),
        Column::repeat(&label.to_string().into(), part.rows.rows())?,
        packed::pack(&part.rows)?,
    ];
    for name in &schema.names()[3..] {
        columns.push(part.rows.column(name)?.clone());
    }
    schema.conform(columns)
}

struct Pacer {
    pace: Pace,
    started: i64,
    first_time: Option<i64>,
    seconds: i64,
}

impl Pacer {
    /// Sleeps until the rows from `sent` on are due, and gives how many of them are.
    fn wait(&mut self, host: &mut dyn Host, times: &[i64], sent: usize) -> Result<usize> {
        let first = *self.first_time.get_or_insert(times[0]);
        let (after, rows) = match self.pace {
            Pace::FullSpeed => return host.poll().map(|()| BATCH_ROWS.min(times.len() - sent)),
            Pace::RowsPerSecond(rows) => (self.seconds * NANOS_PER_SECOND, rows),
            Pace::Faster(times_faster) => {
                let span = (times[times.len() - 1].saturating_sub(times[0]) as f64
                    / NANOS_PER_SECOND as f64)
                    .max(1e-9);
                (
                    self.seconds * NANOS_PER_SECOND,
                    (times_faster as f64 * times.len() as f64 / span).max(1.0) as usize,
                )
            }
            Pace::Exact(times_faster) => (
                times[sent].saturating_sub(first) / times_faster as i64,
                times[sent..].partition_point(|&time| time == times[sent]),
            ),
        };
        self.seconds += 1;
        scheduler::sleep_until(host, self.started.saturating_add(after))?;
        Ok(rows.min(times.len() - sent))
    }
}
