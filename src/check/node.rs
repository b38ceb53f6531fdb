//! What has a name in the node: shared tables, engines, and the tables of databases.

use super::builtins::{KnownCall, stored_name};
use super::findings::Rule;
use super::known::Known;
use super::report::Seen;
use super::trial::Outcome;
use super::walker::Walker;
use crate::function::Class;
use crate::ir::Name;
use crate::value::Value;

/// Something that has a name in the node, and so in every function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Global {
    Shared(Name),
    Engine(Name),
    /// A database's path and a table's name.
    Stored(Name, Name),
}

impl Walker {
    /// What a name in the node stands for. After the script's end, that is what it always has.
    pub fn global(&self, global: &Global) -> Option<Known> {
        let lasting = || match self.ever_named.get(global).filter(|_| self.has_ended)? {
            Known::Table(sample) if sample.was_altered.get() => Some(Known::Anything),
            known => Some(known.clone()),
        };
        self.globals.get(global).cloned().or_else(lasting)
    }

    /// Ceases to know what some names in the node stand for now.
    pub fn forget_globals(&mut self, is_meant: impl Fn(&Global) -> bool) {
        self.effects += 1;
        for global in Vec::from_iter(self.globals.keys().filter(|own| is_meant(own)).cloned()) {
            self.globals.set(global, Known::Anything);
        }
    }

    pub fn set_global(&mut self, global: Global, value: Known) {
        self.effects += 1;
        self.expose(&value);
        let outline = |known: &Known| {
            let columns = known.columns()?;
            let types: Vec<_> = columns.columns().iter().map(|own| own.column_type()).collect();
            Some((columns.names().to_vec(), types))
        };
        let lasting = self.ever_named.entry(global.clone()).or_insert_with(|| value.clone());
        if outline(lasting) != outline(&value) {
            *lasting = Known::Anything;
        }
        self.globals.set(global, value);
    }

    pub fn share(&mut self, call: KnownCall) -> Known {
        let name = ["sharedName", "tableName"].map(|parameter| call.arg(parameter));
        let Some(name) = name.into_iter().find(|name| !name.is_omitted()) else {
            return Known::Anything;
        };
        // `syncDict` shares what it makes.
        let is_made = call.builtin.class != Class::Effect;
        let value = if is_made { Known::Anything } else { call.at(0) };
        call.args.iter().for_each(|arg| self.expose(arg));
        let Some(name) = name.text() else {
            self.effects += 1;
            // Where a function is called, the name that it is given is seen.
            self.unseen.shared |= !self.has_ended;
            return Known::Anything;
        };
        if let Some(table) = value.table() {
            table.set_shared_name(Some(name.into()));
        }
        // A variable of the same name would hide the shared one.
        if !is_made {
            self.frame_mut().variables.remove(&name.into());
        }
        self.note_binding(&name.into(), &value, call.span, Seen::Everywhere);
        let value = if let Known::Table(_) = value { value } else { Known::Anything };
        self.set_global(Global::Shared(name.into()), value);
        Known::Anything
    }

    /// `createPartitionedTable` and `createDimensionTable`.
    pub fn store(&mut self, call: KnownCall) -> Known {
        let stored = self.same_columns(&call.at(1));
        self.check_named_columns(call, &stored);
        self.expose(&stored);
        stored.samples().for_each(|sample| sample.is_stored.set(true));
        match stored_name(call, 2) {
            Some(name) => {
                let written = format!("`{}", call.at(2).text().unwrap_or_default());
                self.note_binding(&written.into(), &stored, call.span, Seen::Everywhere);
                self.set_global(name, stored.clone());
            }
            None => self.effects += 1,
        }
        stored
    }

    fn check_named_columns(&mut self, call: KnownCall, table: &Known) {
        let Some(columns) = table.columns() else { return };
        for position in ["partitionColumns", "sortColumns"].map(|own| call.builtin.position(own)) {
            let names = call.at(position).exact().map(Value::items).unwrap_or_default();
            // A partition may also be by a call, such as `date(time)`.
            let is_name = |text: &&str| !text.is_empty() && !text.contains('(');
            let mut names = names.iter().filter_map(Value::as_str).filter(is_name);
            if let Some(error) = names.find_map(|name| columns.find(name).err()) {
                let outcome = Outcome::Fails(error).given_open(table.is_open());
                self.settle(Rule::Columns, outcome, call.span_at(position));
            }
        }
    }
}
