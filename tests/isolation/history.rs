//! A naive model of a table or dictionary, and a search for a serial order that explains a history.

use std::collections::HashSet;

/// Each row's `id` and `n`, sorted.
pub type Rows = Vec<(i32, i32)>;

/// One statement of a generated history.
#[derive(Debug, Clone)]
pub enum Operation {
    Nothing,
    Read,
    /// How many rows have the greatest `n`.
    CountGreatest,
    Insert {
        id: i32,
        n: i32,
    },
    /// With an `id` one above the greatest.
    InsertNext(i32),
    Set {
        id: i32,
        n: i32,
    },
    /// To each row with one of the ids, and gives their number.
    Add {
        ids: Vec<i32>,
        n: i32,
    },
    /// Once for each listed id.
    AddOrInsert {
        ids: Vec<i32>,
        n: i32,
    },
    /// Gives the number of rows.
    Delete(i32),
}

pub fn show(rows: &Rows) -> String {
    let mut shown: Vec<_> = rows.iter().map(|(id, n)| format!("{id}:{n}")).collect();
    shown.sort();
    shown.join(" ")
}

impl Operation {
    /// Changes the rows, and gives what the statement must return.
    fn apply(&self, rows: &mut Rows) -> String {
        let mut result = String::new();
        match self {
            Operation::Nothing => {}
            Operation::Read => result = show(rows),
            Operation::CountGreatest => {
                let greatest = rows.iter().map(|row| row.1).max();
                result = rows.iter().filter(|row| Some(row.1) == greatest).count().to_string();
            }
            Operation::Insert { id, n } => rows.push((*id, *n)),
            Operation::InsertNext(n) => rows.push((rows.last().map_or(0, |row| row.0) + 1, *n)),
            Operation::Set { id, n } => {
                rows.retain(|row| row.0 != *id);
                rows.push((*id, *n));
            }
            Operation::Add { ids, n } => {
                result = rows.iter().filter(|row| ids.contains(&row.0)).count().to_string();
                rows.iter_mut().filter(|row| ids.contains(&row.0)).for_each(|row| row.1 += n);
            }
            Operation::AddOrInsert { ids, n } => {
                for id in ids {
                    match rows.iter_mut().find(|row| row.0 == *id) {
                        Some(row) => row.1 += n,
                        None => rows.push((*id, *n)),
                    }
                }
            }
            Operation::Delete(id) => {
                result = rows.extract_if(.., |row| row.0 == *id).count().to_string()
            }
        }
        rows.sort_unstable();
        result
    }
}

/// `events` are in order of time. Each job has two for each of its operations: the start, and the
/// end with its result, which is `?` if the statement gives none.
pub fn is_linearizable(rows: Rows, jobs: &[Vec<Operation>], events: &[(usize, &str)]) -> bool {
    let times: Vec<Vec<usize>> = (0..jobs.len())
        .map(|job| (0..events.len()).filter(|&time| events[time].0 == job).collect())
        .collect();
    let (mut unexplored, mut seen) = (vec![(vec![0; jobs.len()], rows)], HashSet::new());
    while let Some((done, rows)) = unexplored.pop() {
        let unfinished = (0..jobs.len()).filter(|&job| done[job] < jobs[job].len());
        let (start, end) =
            (|job: usize| times[job][2 * done[job]], |job: usize| times[job][2 * done[job] + 1]);
        let Some(first_end) = unfinished.clone().map(end).min() else { return true };
        // An operation can come next only if no other ended before it started.
        for job in unfinished.filter(|&job| start(job) < first_end) {
            let (mut next_done, mut next_rows) = (done.clone(), rows.clone());
            next_done[job] += 1;
            let (expected, returned) =
                (jobs[job][done[job]].apply(&mut next_rows), events[end(job)].1);
            if (returned == expected || returned == "?")
                && seen.insert((next_done.clone(), next_rows.clone()))
            {
                unexplored.push((next_done, next_rows));
            }
        }
    }
    false
}
