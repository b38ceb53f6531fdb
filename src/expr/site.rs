//! Where a bound call came from.

use std::sync::Arc;

use crate::error::{Error, Span};
use crate::ir::{Expr, Name};

/// The place of a call in the source, so that its errors read the same however it was rewritten.
#[derive(Debug, Clone, Default)]
pub struct Site {
    pub span: Span,
    /// The arguments as a script wrote them, for a built-in that may name things after them.
    pub written: Option<Arc<[Expr]>>,
    /// The script function whose body has the call, if it was inlined, and where that was called.
    pub inlined_from: Option<Arc<(Name, Site)>>,
}

impl Site {
    pub fn at(span: &Span) -> Site {
        Site { span: span.clone(), ..Site::default() }
    }

    /// Points an error at this call, and lists the functions that would have been running.
    #[cold]
    pub fn locate(&self, error: Error) -> Error {
        let mut error = error.called_at(&self.span).at(&self.span);
        let mut site = self;
        while let Some((function, caller)) = site.inlined_from.as_deref() {
            error = error.leaving(function).called_at(&caller.span);
            site = caller;
        }
        error
    }
}
