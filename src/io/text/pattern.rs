//! Times that have a format of their own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::column::{Scalar, Type, calendar};
use crate::error::{Error, Result, bail};
use crate::kernels::time_pattern::TimePattern;

/// A parser of the times in a column, which gives values of the column's type.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "(String, Type)", try_from = "(String, Type)")]
pub struct Pattern {
    format: String,
    ty: Type,
    pattern: Arc<TimePattern>,
}

impl Pattern {
    pub fn new(format: String, ty: Type) -> Result<Pattern> {
        let pattern = TimePattern::new(&format)?;
        if !pattern.natural_type().is_some_and(|found| calendar::converts(found, ty)) {
            bail!("the format {format:?} does not make a {ty}");
        }
        Ok(Pattern { format, ty, pattern: pattern.into() })
    }

    pub fn parse(&self, text: &str) -> Option<i64> {
        Scalar::Int(self.ty, self.pattern.parse(text.as_bytes(), self.ty)).as_i64()
    }
}

impl From<Pattern> for (String, Type) {
    fn from(pattern: Pattern) -> (String, Type) {
        (pattern.format, pattern.ty)
    }
}

impl TryFrom<(String, Type)> for Pattern {
    type Error = Error;

    fn try_from((format, ty): (String, Type)) -> Result<Pattern> {
        Pattern::new(format, ty)
    }
}
