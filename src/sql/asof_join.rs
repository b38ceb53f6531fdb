//! `aj` and `vaquita::aj`, and the options that the second shares with its engine.

use std::sync::Arc;

use super::Relation;
use super::join::{Index, Joined};
use crate::column::{Buf, Column, NULL_F64, Type};
use crate::error::{Result, bail};
use crate::function::parallel::interruptibly;
use crate::function::{Builtin, Call, Host};
use crate::kernels::groups::Groups;
use crate::kernels::join::asof::{Searches, Timeline};
use crate::kernels::join::keys::JoinKeys;
use crate::kernels::join::rule::{Direction, Rule, distance};
use crate::value::Value;

/// Reads `direction` and `allowExactMatches`, which the standard functions lack.
fn rule_with<D>(call: &Call, tolerance: Option<D>) -> Result<Rule<D>> {
    let directions = [
        ("backward", Direction::Backward),
        ("forward", Direction::Forward),
        ("nearest", Direction::Nearest),
    ];
    let direction = if call.has("direction") {
        call.choice("direction", &directions)?
    } else {
        Direction::Backward
    };
    let allows_exact = call.optional("allowExactMatches", Call::bool)?.unwrap_or(true);
    Ok(Rule { direction, tolerance, allows_exact })
}

/// An optional length of time that is not negative, as a count of a time type's units.
pub fn length_of_time(call: &Call, name: &str, ty: Type) -> Result<Option<i64>> {
    let Some(length) = call.optional(name, Call::scalar)? else { return Ok(None) };
    let ticks = match length.as_duration() {
        Some(duration) => Some(duration.ticks(ty).map_err(|cause| cause.context(name))?),
        None => length.as_i64().filter(|_| length.ty().is_integral()),
    };
    match ticks {
        Some(ticks @ 0..) => Ok(Some(ticks)),
        _ => Err(call.wrong(name, "an integer or a duration that is not negative")),
    }
}

/// The options of a join on times or integers.
pub fn as_of_rule(call: &Call, ty: Type) -> Result<Rule> {
    rule_with(call, length_of_time(call, "tolerance", ty)?.map(i64::unsigned_abs))
}

/// The right side of an as-of join.
pub(super) struct Held {
    rows: Relation,
    search: Arc<Search>,
}

struct Search {
    keys: Buf<u32>,
    key_count: usize,
    times: Times,
}

enum Times {
    Integers(Buf<i64>, Rule, Searches),
    /// Other values, which are ranked together with those of each probe.
    Ranked(Column, Rule<f64>),
}

impl Held {
    pub fn new(
        host: &mut dyn Host,
        builtin: &'static Builtin,
        args: &[Value],
        rows: Relation,
        keys: &JoinKeys,
        times: Column,
    ) -> Result<Held> {
        let (call, ty) =
            (&Call { host, builtin, args: &mut args.to_vec(), written: &[] }, times.ty());
        let times = if ty.is_temporal() || ty.is_integral() {
            Times::Integers(times.to_i64_buf()?, as_of_rule(call, ty)?, Searches::default())
        } else {
            let rule = rule_with(call, call.optional("tolerance", Call::float)?)?;
            if rule.tolerance.is_some_and(|tolerance| tolerance.is_nan() || tolerance < 0.0) {
                return Err(call.wrong("tolerance", "a number that is not negative"));
            }
            if measures(rule) && !ty.is_numeric() {
                bail!("tolerance and the direction 'nearest' need times or numbers, not {ty}");
            }
            Times::Ranked(times, rule)
        };
        Ok(Held {
            rows,
            search: Arc::new(Search { keys: keys.ids.clone(), key_count: keys.count, times }),
        })
    }
}

/// Whether a rule needs distances, and not only an order.
fn measures(rule: Rule<f64>) -> bool {
    rule.tolerance.is_some() || rule.direction == Direction::Nearest
}

impl Index for Held {
    fn probe(
        &self,
        host: &mut dyn Host,
        _: &Relation,
        keys: &Buf<u32>,
        values: Option<Column>,
    ) -> Result<Joined> {
        let Some(values) = values else { bail!("an as-of join needs a time") };
        let (search, keys) = (self.search.clone(), keys.clone());
        let work = keys.len() + search.keys.len();
        let matches = interruptibly(host, work, move || search.matches(&keys, &values))?;
        Ok(Joined { probing: None, held: self.rows.take(matches) })
    }
}

impl Search {
    fn matches(&self, keys: &[u32], values: &Column) -> Result<Vec<u32>> {
        Ok(match &self.times {
            Times::Integers(times, rule, searches) => {
                let (left, right) = (
                    Timeline { keys, times: &values.to_i64s()? },
                    Timeline { keys: &self.keys, times },
                );
                let distance =
                    |ours: usize, theirs: usize| distance(left.times[ours], right.times[theirs]);
                searches.matches(left, right, self.key_count, *rule, distance)
            }
            Times::Ranked(own, rule) => {
                let ranks = Groups::sorted(&[Column::concat(&[values.clone(), own.clone()])?])?.ids;
                let ranks: Vec<i64> = ranks.into_iter().map(i64::from).collect();
                let (left_times, right_times) = ranks.split_at(values.len());
                let (left, right) = (
                    Timeline { keys, times: left_times },
                    Timeline { keys: &self.keys, times: right_times },
                );
                let (ours, theirs) = if measures(*rule) {
                    (values.to_f64s()?, own.to_f64s()?)
                } else {
                    Default::default()
                };
                let distance = |left: usize, right: usize| {
                    let (a, b) = (*ours.get(left)?, *theirs.get(right)?);
                    (a != NULL_F64 && b != NULL_F64).then(|| (a - b).abs())
                };
                Searches::default().matches(left, right, self.key_count, *rule, distance)
            }
        })
    }
}
