//! The syntax of short texts that a session has lately read. A client sends the same one, such as
//! `tableInsert{trades}`, with every batch, and parsing it costs more than appending the rows.

use std::sync::Arc;

use ahash::AHashMap;

use super::session::parse;
use crate::error::{Result, Source};
use crate::syntax::ast::Statement;

const MAX_TEXT_BYTES: usize = 512;
const MAX_TEXTS: usize = 32;

type Parsed = Arc<(Arc<Source>, Vec<Statement>)>;

/// Names are resolved later, so nothing that a session does makes an entry stale.
#[derive(Default)]
pub(super) struct RecentTexts(AHashMap<Vec<u8>, Parsed>);

impl RecentTexts {
    pub fn parse(&mut self, name: &str, script: &[u8]) -> Result<Parsed> {
        if script.len() > MAX_TEXT_BYTES {
            return parse(name, script).map(Arc::new);
        }
        if let Some(parsed) = self.0.get(script).filter(|parsed| parsed.0.name == name) {
            return Ok(parsed.clone());
        }
        let parsed = Arc::new(parse(name, script)?);
        if self.0.len() == MAX_TEXTS {
            self.0.clear();
        }
        self.0.insert(script.to_vec(), parsed.clone());
        Ok(parsed)
    }
}
