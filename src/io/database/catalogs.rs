//! Catalogs, in which `dfs://` databases have names as schemas.

use ahash::AHashSet;
use serde::{Deserialize, Serialize};

use super::{DFS, exists, urls};
use crate::column::same_name;
use crate::error::{Error, Result, bail, error};
use crate::function::Host;
use crate::io::checksummed::Format;
use crate::io::stored_list::StoredList;

const CATALOGS: StoredList = StoredList {
    file: "catalogs",
    format: Format { magic: *b"VQCL", version: 1, name: "list of catalogs" },
};
/// The catalog of the databases that are in no other. JDBC shows a database only through one.
pub const IMPLICIT: &str = "vaquita";

#[derive(Serialize, Deserialize)]
pub struct Catalog {
    pub name: String,
    pub schemas: Vec<Schema>,
}

/// A database under its name in a catalog.
#[derive(Serialize, Deserialize)]
pub struct Schema {
    pub name: String,
    pub url: String,
}

impl Catalog {
    pub fn schema(&self, name: &str) -> Result<&Schema> {
        self.position(name).map(|position| &self.schemas[position])
    }

    /// Paths that differ only in case are different databases, so the exact name comes first.
    pub fn position(&self, name: &str) -> Result<usize> {
        let names = || self.schemas.iter().map(|schema| &schema.name);
        let exact = names().position(|own| own == name);
        exact
            .or_else(|| names().position(|own| same_name(own, name)))
            .ok_or_else(|| error!("the catalog {} has no schema '{name}'", self.name))
    }
}

/// A crash, or another release, may have dropped a database and left its schema.
fn keep_existing(host: &dyn Host, catalogs: &mut [Catalog]) {
    for catalog in catalogs {
        catalog.schemas.retain(|schema| exists(host, &schema.url));
    }
}

/// Those that scripts have made.
pub fn stored(host: &dyn Host) -> Result<Vec<Catalog>> {
    let mut catalogs = CATALOGS.read(&host.runtime().home)?;
    keep_existing(host, &mut catalogs);
    Ok(catalogs)
}

pub fn holder<'a>(catalogs: &'a [Catalog], url: &str) -> Option<&'a Catalog> {
    catalogs.iter().find(|catalog| catalog.schemas.iter().any(|schema| schema.url == url))
}

fn implicit(host: &dyn Host, stored: &[Catalog]) -> Result<Catalog> {
    let mut others = urls(host)?;
    others.retain(|url| holder(stored, url).is_none());
    let mut taken: AHashSet<String> = others.iter().map(|url| url[DFS.len()..].into()).collect();
    let schema = |url: String| {
        // Tools write a schema's name without quotes.
        let path = &url[DFS.len()..];
        let mut name = path.replace(|c: char| !c.is_alphanumeric(), "_");
        if !name.starts_with(char::is_alphabetic) {
            name.insert_str(0, "db");
        }
        while name != path && !taken.insert(name.clone()) {
            name.push('_');
        }
        Schema { name, url }
    };
    Ok(Catalog { name: IMPLICIT.into(), schemas: others.into_iter().map(schema).collect() })
}

/// The implicit catalog is among them only if it holds something.
pub fn all(host: &dyn Host) -> Result<Vec<Catalog>> {
    let mut catalogs = stored(host)?;
    catalogs.extend(Some(implicit(host, &catalogs)?).filter(|own| !own.schemas.is_empty()));
    Ok(catalogs)
}

pub fn find(host: &dyn Host, name: &str) -> Result<Option<Catalog>> {
    let stored = stored(host)?;
    if same_name(name, IMPLICIT) {
        return implicit(host, &stored).map(Some);
    }
    Ok(stored.into_iter().find(|catalog| same_name(&catalog.name, name)))
}

/// Changes the stored catalogs in one step, or not at all.
pub fn change(host: &dyn Host, change: impl FnOnce(&mut Vec<Catalog>) -> Result<()>) -> Result<()> {
    let change = |catalogs: &mut Vec<Catalog>| {
        keep_existing(host, catalogs);
        change(catalogs)
    };
    CATALOGS.change(&host.runtime().home, change, |()| {})
}

/// Where a catalog that can be changed is among the stored ones.
pub fn position(catalogs: &[Catalog], name: &str) -> Result<usize> {
    if same_name(name, IMPLICIT) {
        bail!(
            "the catalog {IMPLICIT} cannot be changed: it lists the databases that are in no other"
        );
    }
    let found = catalogs.iter().position(|catalog| same_name(&catalog.name, name));
    found.ok_or_else(|| missing(name))
}

pub fn missing(name: &str) -> Error {
    error!("there is no catalog '{name}'")
}

/// After a database is dropped, so that a new one at its path does not take its place.
pub fn forget(host: &dyn Host, url: &str) -> Result<()> {
    match holder(&CATALOGS.read(&host.runtime().home)?, url) {
        Some(_) => change(host, |_| Ok(())),
        None => Ok(()),
    }
}
