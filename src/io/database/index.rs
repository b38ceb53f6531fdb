//! A table's partitions at one moment, under a tree that says what each run of them holds.

use std::sync::Arc;

use super::partition::{Layout, StoredPartition};
use super::scheme::{Atom, Key, Kind, Level};
use super::snapshot::Snapshot;
use super::state::StoredPartitions;
use super::versions::Lease;
use crate::column::{Column, Scalar, Type};
use crate::value::{Extent, Partition, PartitionIndex, Placement};

/// For each level of the scheme, the lowest and highest that some partitions have.
#[derive(Clone)]
struct Zone {
    values: Vec<[Atom; 2]>,
    keys: Vec<[Atom; 2]>,
}

/// What the queries between two writes share.
pub struct Listing {
    parts: Vec<Arc<(Key, StoredPartition)>>,
    /// A zone for each partition, then one for each two of those, and so on up to one.
    tiers: Vec<Vec<Zone>>,
}

impl Listing {
    pub fn new(partitions: &StoredPartitions) -> Listing {
        let own = |(key, partition): (&Key, &StoredPartition)| Zone {
            values: partition.bounds.clone(),
            keys: key.iter().map(|part| [part.clone(), part.clone()]).collect(),
        };
        let both = |zones: &[Zone]| {
            let (mut whole, last) = (zones[0].clone(), &zones[zones.len() - 1]);
            Atom::widen(&mut whole.values, &last.values);
            Atom::widen(&mut whole.keys, &last.keys);
            whole
        };
        let mut tiers: Vec<Vec<Zone>> = vec![partitions.iter().map(own).collect()];
        while let Some(tier @ [_, _, ..]) = tiers.last().map(Vec::as_slice) {
            tiers.push(tier.chunks(2).map(both).collect());
        }
        let parts = partitions.iter().map(|(key, own)| Arc::new((key.clone(), own.clone())));
        Listing { parts: parts.collect(), tiers }
    }
}

/// A listing, whose files stay for as long as its lease.
pub struct Index {
    pub listing: Arc<Listing>,
    pub layout: Arc<Layout>,
    pub scheme: Arc<Vec<Level>>,
    pub lease: Option<Arc<Lease>>,
}

impl Index {
    /// The level's scheme, if it is applied to its column as that is.
    fn direct_level(&self, level: usize) -> Option<&Level> {
        self.scheme
            .get(level)
            .filter(|_| self.layout.definition.partition_columns[level].call.is_none())
    }
}

impl PartitionIndex for Index {
    fn count(&self) -> usize {
        self.listing.parts.len()
    }

    fn find(&self, may_hold: &mut dyn FnMut(&dyn Extent) -> bool) -> Vec<Arc<dyn Partition>> {
        let mut positions = vec![0];
        for tier in self.listing.tiers.iter().rev() {
            let halves = positions.iter().flat_map(|position| [2 * position, 2 * position + 1]);
            let passes = |&at: &usize| tier.get(at).is_some_and(|zone| may_hold(&(self, zone)));
            positions = halves.filter(passes).collect();
        }
        let part = |position: usize| -> Arc<dyn Partition> {
            let (layout, _lease) = (self.layout.clone(), self.lease.clone());
            Arc::new(Snapshot { part: self.listing.parts[position].clone(), layout, _lease })
        };
        positions.into_iter().map(part).collect()
    }

    fn placement(&self, level: usize) -> Option<Placement> {
        let ty = self.layout.schema.columns()[self.layout.partition_columns[level]].ty();
        let (ty, level) =
            (if ty == Type::String { Type::Symbol } else { ty }, self.direct_level(level)?);
        Some(match level.kind {
            Kind::Value if level.ty() == ty => Placement::ByValue(ty),
            Kind::Value => Placement::ByRule(format!("{ty} by {}", level.ty())),
            _ => Placement::ByRule(format!("{ty} by {level:?}")),
        })
    }
}

impl Extent for (&Index, &Zone) {
    fn bounds(&self, column: usize) -> Option<[Scalar; 2]> {
        self.0.layout.bounds_of(&self.1.values, column)
    }

    fn may_hold(&self, column: usize, values: &Column) -> bool {
        let (index, zone) = self;
        let (own, given) = (index.layout.schema.columns()[column].ty(), values.ty());
        let is_placed_alike = own == given
            || own.is_text() && given.is_text()
            || own.is_integral() && given.is_integral();
        let places = || {
            let at = index.layout.level_of(column).filter(|_| is_placed_alike)?;
            let level = index
                .direct_level(at)
                .filter(|level| matches!(level.kind, Kind::Hash | Kind::List))?;
            Some((&zone.keys[at], level.place(&values.cast(own).ok()?).ok()?))
        };
        places().is_none_or(|([low, high], places)| {
            places.scalars().any(|place| (low..=high).contains(&&Atom::of(&place)))
        })
    }
}
