//! Gives a run of terms and operators its shape, by precedence and by which names are functions.

use super::Lowerer;
use super::term::{Kind, Term};
use crate::builtins;
use crate::error::Result;
use crate::ir::query::Query;
use crate::ir::{Expr, ExprKind, Name, Notation, Operator};
use crate::syntax::ast::{self, Item, ItemKind, LiteralKind};
use crate::value::MAX_DEPTH;

/// An expression after a look at the operator that follows it.
enum Infix {
    /// With that operator and its right operand.
    Longer(Expr),
    /// As it was, because no operator that binds tightly enough follows.
    Complete(Expr),
}

/// The part of a run that is still to be read.
pub(super) struct Items<'a> {
    pub rest: &'a [Item],
    /// Where the last item taken ended.
    pub end: u32,
    /// The first item is an adverb that turned out to be a colon and a name, and the colon has been
    /// taken.
    pub in_adverb: bool,
    /// Reading the middle of `a ? b : c`, which a colon ends.
    in_branch: bool,
    /// The next operand is the right side of a comparison or a logical operator.
    pub after_test: bool,
}

impl<'a> Items<'a> {
    pub fn new(items: &'a [Item], span: ast::Span) -> Self {
        Items {
            rest: items,
            end: span.start,
            in_adverb: false,
            in_branch: false,
            after_test: false,
        }
    }

    pub fn peek(&self, ahead: usize) -> Option<&'a ItemKind> {
        self.rest.get(ahead).map(|item| &item.kind)
    }

    pub fn skip(&mut self, count: usize) {
        self.end = self.rest[count - 1].span.end;
        self.rest = &self.rest[count..];
    }

    /// Whether the item `ahead` follows the one before it with no space.
    pub fn touches(&self, ahead: usize) -> bool {
        let before = ahead
            .checked_sub(1)
            .and_then(|before| self.rest.get(before))
            .map_or(self.end, |item| item.span.end);
        self.rest.get(ahead).is_some_and(|item| item.span.start == before)
    }

    pub fn is_operator(&self, ahead: usize, symbol: &str) -> bool {
        matches!(self.peek(ahead), Some(ItemKind::Operator(found)) if *found == symbol)
    }

    pub fn is_word(&self, ahead: usize, word: &str) -> bool {
        matches!(self.peek(ahead), Some(ItemKind::Name(found)) if found.eq_ignore_ascii_case(word))
    }

    /// The span of the next item, or the empty one where the run ends.
    pub fn here(&self) -> ast::Span {
        self.rest.first().map_or(ast::Span { start: self.end, end: self.end }, |item| item.span)
    }

    pub fn since(&self, start: u32) -> ast::Span {
        ast::Span { start, end: self.end }
    }

    /// The built-in that the words ahead stand for between two operands, and how many words that
    /// takes.
    pub fn predicate(&self) -> Option<(&'static str, usize)> {
        const WORDS: [(&str, &str); 3] =
            [("in", "notIn"), ("between", "notBetween"), ("like", "notLike")];
        WORDS.into_iter().find_map(|(plain, negated)| match () {
            _ if self.is_word(0, plain) => Some((plain, 1)),
            _ if self.is_word(0, negated) => Some((negated, 1)),
            _ => (self.is_word(0, "not") && self.is_word(1, plain)).then_some((negated, 2)),
        })
    }

    pub fn is_literal(&self, ahead: usize, kind: LiteralKind) -> bool {
        matches!(self.peek(ahead), Some(ItemKind::Literals(list)) if list[0].kind == kind)
    }

    /// For `is null` and `is not null`, the built-in and the number of words.
    pub fn null_test(&self) -> Option<(&'static str, usize)> {
        let (function, length) =
            if self.is_word(1, "not") { ("isValid", 3) } else { ("isNull", 2) };
        let is_null = self.is_literal(length - 1, LiteralKind::Null);
        (self.is_word(0, "is") && is_null).then_some((function, length))
    }

    /// The comparison ahead. `=` is one in SQL.
    fn comparison(&self, sql: bool) -> Option<Operator> {
        let Some(ItemKind::Operator(symbol)) = self.peek(0) else { return None };
        let operator = Operator::by_symbol(if sql && *symbol == "=" { "==" } else { symbol })?;
        (operator.level == Operator::COMPARISON
            && !matches!(self.peek(1), Some(ItemKind::Adverb(_))))
        .then_some(operator)
    }
}

/// An operator by its symbol or, for `and` and `or`, by its word.
pub(super) fn operator(symbol: &str) -> Option<Operator> {
    Operator::by_symbol(symbol).or_else(|| Operator::by_function(symbol))
}

impl Lowerer<'_> {
    pub fn expression(&mut self, run: &ast::Run) -> Result<Expr> {
        self.whole(&run.items, run.span)
    }

    pub(super) fn expressions(&mut self, runs: &[ast::Run]) -> Result<Vec<Expr>> {
        runs.iter().map(|run| self.expression(run)).collect()
    }

    /// All of `items` as one expression, with its alias if it has one. No items are an omitted
    /// argument.
    pub(super) fn whole(&mut self, items: &[Item], span: ast::Span) -> Result<Expr> {
        if items.is_empty() {
            return Ok(Expr::omitted());
        }
        let mut rest = Items::new(items, span);
        let mut expr = self.binary(&mut rest, 0)?;
        if items.len() > 8 {
            expr.check_depth().map_err(|error| error.at(&self.span(span)))?;
        }
        let named = rest.is_operator(0, "as");
        match rest.rest {
            [] => Ok(expr),
            [_, alias @ ..] if named => self.aliased(expr, alias, span),
            [Item { kind: ItemKind::Name(_), .. }] if self.mode.sql => {
                self.aliased(expr, rest.rest, span)
            }
            [stray, ..] => Err(self.stray(stray)),
        }
    }

    fn stray(&self, item: &Item) -> crate::error::Error {
        let message = match &item.kind {
            ItemKind::Operator("=") => {
                "`=` cannot be used inside an expression: to compare, write `==`".into()
            }
            ItemKind::Operator(symbol) => format!("`{symbol}` is not expected here"),
            _ => "expected an operator or the end of the statement before this".into(),
        };
        self.error(message, item.span)
    }

    fn aliased(&mut self, value: Expr, alias: &[Item], span: ast::Span) -> Result<Expr> {
        let kinds: Vec<_> = alias.iter().map(|item| &item.kind).collect();
        let texts = |literals: &[ast::Literal]| {
            literals.iter().map(|literal| Name::from(&*literal.text)).collect::<Vec<_>>()
        };
        let names = match kinds[..] {
            [ItemKind::Name(name) | ItemKind::QuotedName(name)] => vec![Name::from(&**name)],
            [ItemKind::Macro { name, several }] if self.mode.quoted => {
                vec![macro_name(name, *several)]
            }
            [ItemKind::Name(first), ItemKind::Operator("..."), ItemKind::Name(last)] => {
                self.name_sequence(first, last, span)?
            }
            [ItemKind::Literals(literals)] => texts(literals),
            [ItemKind::Brackets(list)] => {
                let name = |run: &ast::Run| match run.items.first().map(|item| &item.kind) {
                    Some(ItemKind::Literals(literals)) => texts(literals),
                    _ => Vec::new(),
                };
                list.iter().flat_map(name).collect()
            }
            _ => Vec::new(),
        };
        if names.is_empty() {
            return Err(self.error(
                "expected a name after `as`",
                alias.first().map_or(span, |item| item.span),
            ));
        }
        Ok(self.expr(ExprKind::Alias { value: Box::new(value), names }, span))
    }

    /// The names from `bid1` to `bid5`.
    pub(super) fn name_sequence(
        &self,
        first: &str,
        last: &str,
        span: ast::Span,
    ) -> Result<Vec<Name>> {
        const MOST: u32 = 32_768;
        let prefix = first.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = |name: &str| name.strip_prefix(prefix)?.parse::<u32>().ok();
        let Some((from, to)) =
            number(first).zip(number(last)).filter(|(from, to)| from.abs_diff(*to) <= MOST)
        else {
            return Err(self.error(
                format!("the names around `...` must differ only in a number, by at most {MOST}"),
                span,
            ));
        };
        let width = first.len().min(last.len()) - prefix.len();
        let name = |step: u32| {
            format!("{prefix}{:0width$}", if from <= to { from + step } else { from - step }).into()
        };
        Ok((0..=from.abs_diff(to)).map(name).collect())
    }

    /// An operand and every operator after it of at least this level.
    pub(super) fn binary(&mut self, items: &mut Items, level: u8) -> Result<Expr> {
        let (start, depth) = (items.here().start, self.depth);
        self.deepen(items)?;
        items.after_test = (1..=Operator::COMPARISON + 1).contains(&level);
        let mut left = self.operand(items)?;
        loop {
            match self.infix(items, left, level, start)? {
                Infix::Longer(longer) => left = longer,
                Infix::Complete(complete) => {
                    self.depth = depth;
                    return Ok(complete);
                }
            }
            self.deepen(items)?;
        }
    }

    pub(super) fn deepen(&mut self, items: &Items) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let message = format!(
                "the expression is too deep: the depth limit is {MAX_DEPTH} operators and calls"
            );
            return Err(self.error(message, items.here()));
        }
        Ok(())
    }

    /// Applies the next operator to `left`, if there is one of this level.
    fn infix(&mut self, items: &mut Items, left: Expr, level: u8, start: u32) -> Result<Infix> {
        let here = items.here();
        if items.comparison(self.mode.sql).is_some() {
            return Ok(if level <= Operator::COMPARISON {
                Infix::Longer(self.comparisons(items, left, start)?)
            } else {
                Infix::Complete(left)
            });
        }
        if let Some((function, words)) =
            items.null_test().or_else(|| items.predicate()).filter(|_| !self.has_adverb(items, 1))
        {
            if level > Operator::PREDICATE {
                return Ok(Infix::Complete(left));
            }
            items.skip(words);
            return self.predicate(items, function, left, start).map(Infix::Longer);
        }
        let (own_level, symbol) = match items.peek(0) {
            Some(ItemKind::Operator(":") | ItemKind::Adverb(_)) if items.in_branch => {
                return Ok(Infix::Complete(left));
            }
            Some(ItemKind::Adverb(_)) => (Operator::level_of("pair"), Some(":")),
            Some(ItemKind::Operator("union" | "union all")) => (Operator::FUNCTION, None),
            Some(ItemKind::Operator(symbol)) => match operator(symbol) {
                Some(operator) => (operator.level, Some(operator.symbol)),
                None => return Ok(Infix::Complete(left)),
            },
            Some(ItemKind::Name(name)) if items.rest.len() > 1 => (Operator::level_of(name), None),
            Some(ItemKind::Braces(_) | ItemKind::Lambda(_)) if items.rest.len() > 1 => {
                (Operator::FUNCTION, None)
            }
            _ => return Ok(Infix::Complete(left)),
        };
        if own_level < level {
            return Ok(Infix::Complete(left));
        }
        if items.is_operator(0, "union all")
            || items.is_operator(0, "union") && matches!(left.kind, ExprKind::Query(_))
        {
            let all = items.is_operator(0, "union all");
            items.skip(1);
            let union = Query::Union { left, right: self.binary(items, own_level + 1)?, all };
            return Ok(Infix::Longer(
                self.expr(ExprKind::Query(Box::new(union)), items.since(start)),
            ));
        }
        let function = match symbol.and_then(Operator::by_symbol) {
            Some(operator) => {
                match items.peek(0) {
                    Some(ItemKind::Adverb(_)) => items.in_adverb = true,
                    _ => items.skip(1),
                }
                let mut term = Term::new(self.builtin(operator.function, here), Kind::Function);
                self.adverbs(items, &mut term);
                term
            }
            None => self.infix_function(items)?,
        };
        let open_end = symbol == Some(":") && items.rest.is_empty();
        let right = if open_end {
            Expr::constant(crate::value::Value::NULL)
        } else {
            self.binary(items, own_level + 1)?
        };
        let span = items.since(start);
        Ok(Infix::Longer(match symbol {
            Some(symbol) if function.adverbs.is_empty() => {
                let notation = Notation::Operator(symbol);
                self.expr(
                    ExprKind::Call {
                        callee: Box::new(function.expr),
                        args: vec![left, right],
                        notation,
                    },
                    span,
                )
            }
            _ => self.apply(function, vec![(None, left), (None, right)], true, span)?,
        }))
    }

    pub(super) fn has_adverb(&self, items: &Items, ahead: usize) -> bool {
        matches!(items.peek(ahead), Some(ItemKind::Adverb(_)))
    }

    fn comparisons(&mut self, items: &mut Items, first: Expr, start: u32) -> Result<Expr> {
        let (mut operands, mut operators) = (vec![first], Vec::new());
        while let Some(operator) = items.comparison(self.mode.sql) {
            items.skip(1);
            if operators.is_empty() && self.is_quantifier(items) {
                return self.quantified(items, operands.remove(0), operator, start);
            }
            self.deepen(items)?;
            operators.push(operator);
            operands.push(self.binary(items, Operator::COMPARISON + 1)?);
        }
        Ok(builtins::comparisons(operands, &operators, &self.span(items.since(start))))
    }

    /// The rest of `x in ...`, `x between ...`, `x like ...` or `x is null`.
    fn predicate(
        &mut self,
        items: &mut Items,
        function: &'static str,
        left: Expr,
        start: u32,
    ) -> Result<Expr> {
        if matches!(function, "isNull" | "isValid") {
            return Ok(self.builtin_call(
                function,
                vec![left],
                Notation::Function,
                items.since(start),
            ));
        }
        let mut right = self.binary(items, Operator::PREDICATE + 1)?;
        match (function, &mut right.kind) {
            ("in" | "notIn", ExprKind::Tuple(list)) => {
                right.kind = ExprKind::Vector(std::mem::take(list))
            }
            ("between" | "notBetween", kind) if self.is_upper_bound(items, kind) => {
                items.skip(1);
                let bounds = vec![right, self.binary(items, Operator::PREDICATE + 1)?];
                right = self.builtin_call("pair", bounds, Notation::Function, items.since(start));
            }
            _ => {}
        }
        Ok(self.builtin_call(
            function,
            vec![left, right],
            Notation::Operator(function),
            items.since(start),
        ))
    }

    /// Whether the `and` ahead belongs to `between`, rather than joining a range and another
    /// condition.
    fn is_upper_bound(&self, items: &Items, low: &ExprKind) -> bool {
        if !items.is_operator(0, "and")
            || matches!(low, ExprKind::Call { notation: Notation::Operator(":"), .. })
        {
            return false;
        }
        let mut ahead = Items::new(&items.rest[1..], items.here());
        while !ahead.rest.is_empty()
            && !["and", "or", "&&", "||"].iter().any(|word| ahead.is_operator(0, word))
        {
            if ahead.comparison(true).is_some()
                || ahead.predicate().is_some()
                || ahead.null_test().is_some()
            {
                return false;
            }
            ahead.skip(1);
        }
        true
    }

    /// `condition ? a : b`, from the question mark on.
    pub(super) fn conditional(
        &mut self,
        items: &mut Items,
        condition: Expr,
        start: u32,
    ) -> Result<Expr> {
        items.skip(1);
        let outer = std::mem::replace(&mut items.in_branch, true);
        let chosen = self.binary(items, 0)?;
        items.in_branch = outer;
        match items.peek(0) {
            Some(ItemKind::Operator(":")) => items.skip(1),
            Some(ItemKind::Adverb(_)) => items.in_adverb = true,
            _ => {
                return Err(
                    self.error("expected `:` and the other branch of this `?`", items.here())
                );
            }
        }
        let parts = [condition, chosen, self.binary(items, 0)?];
        Ok(if self.mode.sql {
            self.builtin_call("iif", parts.into(), Notation::Function, items.since(start))
        } else {
            self.expr(ExprKind::Conditional(Box::new(parts)), items.since(start))
        })
    }
}

pub(super) fn macro_name(name: &str, several: bool) -> Name {
    format!("_${}{name}", if several { "$" } else { "" }).into()
}
