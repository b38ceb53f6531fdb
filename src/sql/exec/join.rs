//! Running a join whose sides may come in batches: like partitions pairwise, one side held whole,
//! one side sifted for its matches, or both divided on disk by their keys. Each way gives the
//! same rows in the same batches.

use std::sync::Arc;

use ahash::AHashMap;
use parking_lot::Mutex;

use super::batches::{Batch, Batches, Rows, Size, allowance};
use super::sieve;
use super::spill::{self, MAX_BUCKETS};
use crate::column::{Scalar, Type};
use crate::error::Result;
use crate::expr::{BoundExpr, Input, Site};
use crate::function::{Host, Intrinsic};
use crate::ir::query::JoinKind;
use crate::kernels::groups::Groups;
use crate::kernels::join::keys::buckets;
use crate::sql::filter::Condition;
use crate::sql::join::{Gives, Held, Join, Method, Pass, are_alike};
use crate::sql::plan::{Node, Planner};
use crate::sql::{Relation, rules};

/// A list of more keys than this costs more to test than it saves.
const MAX_LISTED_KEYS: usize = 10_000;
/// Buckets larger than this are only slower.
const BUCKET_BYTES: usize = 32 << 20;

pub fn open<'p>(
    planner: &mut Planner,
    join: &'p Join,
    [left, right]: [&'p mut Node; 2],
) -> Result<Rows<'p>> {
    let (first, second) = if join.narrowed == Some(0) { (right, left) } else { (left, right) };
    let known = super::open(planner, first)?;
    if let (Some(side), Rows::Whole(rows)) = (join.narrowed, &known) {
        narrow(planner.host, join, rows, side, second)?;
    }
    let (other, host) = (super::open(planner, second)?, &mut *planner.host);
    let (mut left, mut right) =
        if join.narrowed == Some(0) { (other, known) } else { (known, other) };
    if !join.is_per_row() {
        (left, right) = (Rows::Whole(left.whole(host)?), Rows::Whole(right.whole(host)?));
    }
    let pass = |held, gives| Pass { held, gives, settled_keys: Vec::new() };
    match (&join.method, left, right) {
        (Method::Equal(JoinKind::Full), left @ Rows::Whole(_), right @ Rows::Whole(_)) => {
            run(host, join, pass(1, Gives::AllRows), left, right)
        }
        (Method::Equal(JoinKind::Full), left, right) => {
            let mut all = run(host, join, pass(1, Gives::AllProbing), left.clone(), right.clone())?
                .into_batches();
            all.list.extend(
                run(host, join, pass(0, Gives::Unmatched), right, left)?.into_batches().list,
            );
            Ok(Rows::Batches(all))
        }
        (Method::Equal(JoinKind::Right), left, right) => {
            run(host, join, pass(0, Gives::AllProbing), right, left)
        }
        (Method::Equal(JoinKind::Left), left, right) => {
            run(host, join, pass(1, Gives::AllProbing), left, right)
        }
        (Method::Equal(JoinKind::LeftSemi), left, right) => {
            run(host, join, pass(1, Gives::FirstMatches), left, right)
        }
        (_, left, right) => run(host, join, pass(1, Gives::Matches), left, right),
    }
}

/// Has one side keep only the rows whose keys are among those of some rows of the other.
fn narrow(
    host: &mut dyn Host,
    join: &Join,
    rows: &Relation,
    side: usize,
    node: &mut Node,
) -> Result<()> {
    for key in join.exact_keys() {
        let (BoundExpr::Column(known), BoundExpr::Column(column)) =
            (&key.sides[1 - side], &key.sides[side])
        else {
            continue;
        };
        let Some((scan, _)) = node.origin(*column) else { continue };
        let (values, is_keyed) = (rows.column(*known), scan.partitions().is_none());
        if !are_alike(values, node.schema.column(*column))
            || is_keyed && rows.rows() > scan.table.rows()? / 16
        {
            continue;
        }
        let values = values.take(&Groups::of(std::slice::from_ref(values))?.firsts);
        if is_keyed || values.len() <= MAX_LISTED_KEYS {
            let args = vec![BoundExpr::Column(*column), BoundExpr::Const(values.into())];
            let formula = BoundExpr::Call {
                function: host.intrinsic(Intrinsic::In),
                args,
                site: Site::default(),
            };
            rules::filters::place(
                node,
                Condition { formula, span: Default::default(), is_tentative: true },
            );
        }
    }
    Ok(())
}

fn run<'p>(
    host: &mut dyn Host,
    join: &'p Join,
    pass: Pass,
    probing: Rows<'p>,
    held: Rows<'p>,
) -> Result<Rows<'p>> {
    if let (Rows::Batches(probing), Rows::Batches(held)) = (&probing, &held)
        && let Some((pass, groups)) = like_partitions(join, &pass, probing, held)
    {
        join.strategy.get_or_init(|| "like partitions pairwise");
        return Ok(Rows::Batches(in_groups(join, pass, groups, probing, held)));
    }
    let can_divide = !join.exact_keys().is_empty() || matches!(join.method, Method::AsOf(..));
    let mut fit = |rows: Rows<'p>| {
        if can_divide { rows.held(host) } else { rows.whole(host).map(Rows::Whole) }
    };
    let held = fit(held)?;
    match (if join.needs_whole_keys() { fit(probing)? } else { probing }, held) {
        (Rows::Whole(probing), Rows::Whole(held)) => {
            at_once(host, join, &pass, probing, held).map(Rows::Whole)
        }
        (Rows::Batches(probing), Rows::Whole(rows)) if !join.needs_whole_keys() => {
            join.strategy.get_or_init(|| "one side held");
            let schema = rows.schema();
            let held = Batches::new(vec![Batch::of_rows(rows)], schema);
            let group = Group::new(probing.list.clone(), held.list.clone());
            Ok(Rows::Batches(in_groups(join, pass, vec![group], &probing, &held)))
        }
        (probing, held) => {
            let (probing, held) = (probing.into_batches(), held.into_batches());
            if !probing.is_serial
                && !held.is_serial
                && let Some(groups) = Group::sifted(join, &probing.list, &held.list)
            {
                join.strategy.get_or_init(|| "one side read in parts");
                return Ok(Rows::Batches(in_groups(join, pass, groups, &probing, &held)));
            }
            join.strategy.get_or_init(|| "in buckets on disk");
            in_buckets(host, join, pass, probing, held).map(Rows::Batches)
        }
    }
}

fn at_once(
    host: &mut dyn Host,
    join: &Join,
    pass: &Pass,
    probing: Relation,
    held: Relation,
) -> Result<Relation> {
    let joined = join.hold(host, pass, held, &probing).and_then(|held| held.probe(host, probing));
    joined.map_err(|error| join.locate(error))
}

/// Batches of both sides, whose rows match no others.
struct Group<'p> {
    probing: Vec<Batch<'p>>,
    held: Vec<Batch<'p>>,
    /// Whether only the held rows that match are kept.
    is_sifted: bool,
}

impl<'p> Group<'p> {
    fn new(probing: Vec<Batch<'p>>, held: Vec<Batch<'p>>) -> Group<'p> {
        Group { probing, held, is_sifted: false }
    }

    /// Groups for a held side that does not fit in memory, if its matches do.
    fn sifted(join: &Join, probing: &[Batch<'p>], held: &[Batch<'p>]) -> Option<Vec<Group<'p>>> {
        let group = |run: &[Batch<'p>]| Group {
            probing: run.to_vec(),
            held: held.to_vec(),
            is_sifted: true,
        };
        Some(sieve::left_runs(join, probing, size_of(held))?.into_iter().map(group).collect())
    }
}

fn size_of(batches: &[Batch]) -> Size {
    batches.iter().map(|batch| batch.size).sum()
}

/// About how much memory it takes to hold some rows, and to probe them with others.
fn working_bytes(join: &Join, probing: Size, held: Size) -> usize {
    let own = match join.method {
        Method::AsOf(..) => held.bytes / 3 * 4 + 12 * held.rows,
        _ => 2 * held.bytes + 24 * held.rows,
    };
    own + if join.needs_whole_keys() { 2 * probing.bytes + 48 * probing.rows } else { 0 }
}

/// The groups that the tables' partitions make, if each fits in memory.
fn like_partitions<'p>(
    join: &Join,
    pass: &Pass,
    probing: &Batches<'p>,
    held: &Batches<'p>,
) -> Option<(Pass, Vec<Group<'p>>)> {
    // Only the first levels of a scheme keep the partitions of a group together.
    let pairing =
        |level: usize| join.pairings.iter().find(|pairing| pairing.levels[1 - pass.held] == level);
    let pairings: Vec<_> = (0..).map_while(pairing).collect();
    let key = |batch: &Batch, side: usize| -> Option<Vec<Scalar>> {
        let partition = batch.partition.as_ref()?;
        Some(pairings.iter().map(|pairing| partition[pairing.levels[side]].clone()).collect())
    };
    if pairings.is_empty() {
        return None;
    }
    let mut partners: AHashMap<Vec<Scalar>, Vec<Batch>> = AHashMap::new();
    for batch in &held.list {
        partners.entry(key(batch, pass.held)?).or_default().push(batch.clone());
    }
    let mut groups = Vec::new();
    for run in probing.list.chunk_by(|a, b| key(a, 1 - pass.held) == key(b, 1 - pass.held)) {
        let partners = partners.get(&key(&run[0], 1 - pass.held)?).cloned().unwrap_or_default();
        if working_bytes(join, size_of(run), size_of(&partners)) <= allowance(0) * 3 {
            groups.push(Group::new(run.to_vec(), partners));
        } else if probing.is_serial || held.is_serial {
            return None;
        } else {
            groups.extend(Group::sifted(join, run, &partners)?);
        }
    }
    let settled_keys = pairings.iter().filter(|own| own.settles_key).map(|own| own.key).collect();
    Some((Pass { settled_keys, ..pass.clone() }, groups))
}

/// A group's held side, which is readied for its first probe and freed after its last.
struct Shared<'p> {
    join: &'p Join,
    pass: Pass,
    rows: Batches<'p>,
    /// All the probing rows, if only those that match them are held.
    sieve: Option<Batches<'p>>,
    probes: usize,
    /// The side if it is ready, and how many probes have been made.
    state: Mutex<(Option<Arc<Held<'p>>>, usize)>,
}

impl Shared<'_> {
    fn probe(&self, host: &mut dyn Host, rows: Relation) -> Result<Relation> {
        let held = {
            let (ready, made) = &mut *self.state.lock();
            if ready.is_none() && rows.rows() > 0 {
                let own = match &self.sieve {
                    Some(left) => {
                        sieve::matched_rows(host, self.join, &self.pass, left, &self.rows)?
                    }
                    None => self.rows.whole(host)?,
                };
                let held = self.join.hold(host, &self.pass, own, &rows);
                *ready = Some(Arc::new(held.map_err(|error| self.join.locate(error))?));
            }
            *made += 1;
            if *made % self.probes == 0 { ready.take() } else { ready.clone() }
        };
        match held.filter(|_| rows.rows() > 0) {
            Some(held) => held.probe(host, rows).map_err(|error| self.join.locate(error)),
            None => Ok(rows),
        }
    }
}

/// `probing` and `held` are all the batches of each side.
fn in_groups<'p>(
    join: &'p Join,
    pass: Pass,
    groups: Vec<Group<'p>>,
    probing: &Batches<'p>,
    held: &Batches<'p>,
) -> Batches<'p> {
    let mut list = Vec::new();
    for mut group in groups {
        let (probing_size, held_size) = (size_of(&group.probing), size_of(&group.held));
        if join.needs_whole_keys() {
            let all = probing.with_list(group.probing);
            group.probing = vec![Batch::new(probing_size, move |host| all.whole(host))];
        }
        let (rows, probes) = (held.with_list(group.held), group.probing.len());
        let sieve = group.is_sifted.then(|| probing.with_list(group.probing.clone()));
        let shared = Arc::new(Shared {
            join,
            pass: pass.clone(),
            rows,
            sieve,
            probes,
            state: Mutex::default(),
        });
        for (position, mut batch) in group.probing.into_iter().enumerate() {
            let (read, shared) = (batch.read, shared.clone());
            batch.read = Arc::new(move |host| read(host).and_then(|rows| shared.probe(host, rows)));
            batch.size.bytes += batch.size.rows * (8 + held_size.bytes / held_size.rows.max(1));
            batch.follows = position > 0 && (batch.follows || held_size.rows > batch.size.rows / 8);
            if position == 0 {
                batch.shared_bytes += working_bytes(join, probing_size, held_size);
            }
            list.push(batch);
        }
    }
    let has_effects = matches!(&join.method, Method::Window(window) if !window.is_pure());
    let is_serial = probing.is_serial || held.is_serial || has_effects;
    let (probing, held) = (probing.empty.clone(), held.empty.clone());
    let empty = Arc::new(move |host: &mut dyn Host| {
        let (probing, held) = (probing(host)?, held(host)?);
        at_once(host, join, &pass, probing, held)
    });
    Batches { list, empty, is_serial }
}

fn in_buckets<'p>(
    host: &mut dyn Host,
    join: &'p Join,
    pass: Pass,
    probing: Batches<'p>,
    held: Batches<'p>,
) -> Result<Batches<'p>> {
    let probing = spill::numbered(probing);
    let (probing_schema, held_schema) = ((probing.empty)(host)?, (held.empty)(host)?);
    let sides = if pass.held == 0 {
        [&held_schema, &probing_schema]
    } else {
        [&probing_schema, &held_schema]
    };
    let keys = join
        .typed_keys(host, 0..join.exact_keys().len(), sides)
        .map_err(|error| join.locate(error))?;
    let types: Vec<Type> = keys.0.iter().map(|(_, ty)| *ty).collect();
    let bytes = working_bytes(join, probing.size(), held.size());
    let count = bytes.div_ceil((allowance(0) / 2).clamp(1, BUCKET_BYTES)).clamp(2, MAX_BUCKETS);
    let mut divide = |rows: &Batches, side: usize| {
        spill::scatter(host, rows, count, &|host, _, rows| {
            buckets(&keys.values(host, side, rows)?, &types, rows.rows(), count)
        })
    };
    let (ours, theirs) = (divide(&probing, 1 - pass.held)?, divide(&held, pass.held)?);
    let group = |(ours, theirs)| Group::new(spill::batches(ours), vec![spill::batch(theirs)]);
    let groups = ours.into_iter().zip(theirs).map(group).collect();
    let [ours, theirs] =
        [probing_schema, held_schema].map(|schema| Batches::new(Vec::new(), schema));
    spill::restore(host, &in_groups(join, pass, groups, &ours, &theirs), &probing)
}
