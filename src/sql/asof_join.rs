//! `aj` and `vaquita::aj`, and the options that the second shares with its engine.

use super::Relation;
use super::join::{key_columns, time_columns};
use crate::column::{NULL_F64, Type};
use crate::error::{Result, bail};
use crate::expr::Input;
use crate::function::Call;
use crate::kernels::join::asof::{self, Timeline};
use crate::kernels::join::rule::{Direction, Rule};
use crate::kernels::keys::SharedKeys;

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

pub(super) fn run(
    call: &Call,
    left: Relation,
    mut right: Relation,
    keys: &[(usize, usize)],
) -> Result<Relation> {
    let (left_keys, right_keys) = key_columns(&left, &right, keys)?;
    let exact = keys.len() - 1;
    let shared =
        SharedKeys::new(&left_keys[..exact], &right_keys[..exact], (left.rows(), right.rows()))?;
    let (left_values, right_values) = (&left_keys[exact], &right_keys[exact]);
    let (left_times, right_times) = time_columns(left_values, right_values)?;
    let (left_times, right_times) = (left_times.to_i64s()?, right_times.to_i64s()?);
    let left_rows = Timeline { keys: &shared.left, times: &left_times };
    let right_rows = Timeline { keys: &shared.right, times: &right_times };
    let ty = left_values.ty();
    let matches = if ty.is_temporal() || ty.is_integral() {
        asof::matches(left_rows, right_rows, shared.count, as_of_rule(call, ty)?)
    } else {
        let rule = rule_with(call, call.optional("tolerance", Call::float)?)?;
        if rule.tolerance.is_some_and(|tolerance| tolerance.is_nan() || tolerance < 0.0) {
            return Err(call.wrong("tolerance", "a number that is not negative"));
        }
        let measures = rule.tolerance.is_some() || rule.direction == Direction::Nearest;
        if measures && !ty.is_numeric() {
            bail!("tolerance and the direction 'nearest' need times or numbers, not {ty}");
        }
        // The times are ranks, which have the order of the values and not their distances.
        let (ours, theirs) = if measures {
            (left_values.to_f64s()?, right_values.to_f64s()?)
        } else {
            Default::default()
        };
        let distance = |left: usize, right: usize| {
            let (a, b) = (*ours.get(left)?, *theirs.get(right)?);
            (a != NULL_F64 && b != NULL_F64).then(|| (a - b).abs())
        };
        asof::matches_by(left_rows, right_rows, shared.count, rule, distance)
    };
    for &(_, right_key) in &keys[..exact] {
        right.fields[right_key].shown_as = None;
    }
    Ok(left.beside(right.take(matches)))
}
