//! The parser's pairs to the tree: statements and expressions.

use pest::iterators::{Pair, Pairs};

use super::ast::{
    Attribute, Block, Body, Class, Function, Item, ItemKind, Literal, LiteralKind, Name, Parameter,
    Run, Span, Statement, StatementKind,
};
use super::{MAX_NESTING, Rule, SyntaxError};

/// A node of the parser's own tree.
pub(super) type Node<'a> = Pair<'a, Rule>;
/// A part of the syntax tree, or why the text is not one.
pub(super) type Built<T> = Result<T, SyntaxError>;

const OPERATORS: &[&str] = &[
    "+", "-", "*", "/", "\\", "%", "$", "<", ">", "|", "^", "&", "@", "?", "=", "!", ":", "..",
    "...", "**", "<<", ">>", "<=", ">=", "==", "!=", "<>", "<-", "&&", "||", "and", "or", "as",
    "union",
];

/// The children of a node, taken in order, without the words and brackets that carry no meaning.
pub(super) struct Children<'a>(Pairs<'a, Rule>);

impl<'a> Children<'a> {
    pub fn of(node: Node<'a>) -> Self {
        Self(node.into_inner())
    }

    /// A child that the grammar guarantees.
    pub fn required(&mut self) -> Node<'a> {
        self.next().expect("the grammar requires this child")
    }

    /// The next child, if it matches `rule`.
    pub fn optional(&mut self, rule: Rule) -> Option<Node<'a>> {
        self.skip_punctuation();
        self.0.peek().filter(|node| node.as_rule() == rule).and_then(|_| self.0.next())
    }

    fn skip_punctuation(&mut self) {
        use Rule::*;
        while self.0.peek().is_some_and(|node| {
            matches!(
                node.as_rule(),
                close_paren
                    | close_bracket
                    | close_brace
                    | close_code
                    | word_in
                    | word_while
                    | word_catch
                    | word_from
                    | word_set
                    | word_then
                    | word_end
                    | EOI
            )
        }) {
            self.0.next();
        }
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        self.skip_punctuation();
        self.0.next()
    }
}

/// The walk from the parser's nodes to the syntax tree, which limits their depth.
#[derive(Default)]
pub(super) struct Builder {
    depth: usize,
}

impl Builder {
    fn nested<T>(&mut self, span: Span, build: impl FnOnce(&mut Self) -> Built<T>) -> Built<T> {
        // A block costs two levels here, one for itself and one for the statement that owns it.
        if self.depth > 2 * MAX_NESTING {
            return Err(SyntaxError::too_deep(span));
        }
        self.depth += 1;
        let built = build(self);
        self.depth -= 1;
        built
    }

    pub fn statements(&mut self, nodes: Pairs<Rule>) -> Built<Block> {
        Children(nodes).map(|node| self.statement(node)).collect()
    }

    fn body(&mut self, node: Node) -> Built<Block> {
        match node.as_rule() {
            Rule::block => self.statements(node.into_inner()),
            _ => Ok(vec![self.statement(node)?]),
        }
    }

    fn statement(&mut self, node: Node) -> Built<Statement> {
        let span = span(&node);
        Ok(Statement { kind: self.nested(span, |builder| builder.statement_kind(node))?, span })
    }

    fn statement_kind(&mut self, node: Node) -> Built<StatementKind> {
        let mut children = Children::of(node.clone());
        Ok(match node.as_rule() {
            Rule::plain => {
                let targets = self.runs(children.required())?;
                match children.next() {
                    None => StatementKind::Expression(targets),
                    Some(assign) => StatementKind::Assign {
                        targets,
                        operator: compound_operator(&assign),
                        values: self.runs(children.required())?,
                    },
                }
            }
            Rule::block => StatementKind::Block(self.body(node)?),
            Rule::branch => {
                let mut arms = Vec::new();
                while let Some(arm) = children.optional(Rule::arm) {
                    let mut arm = Children::of(arm);
                    arms.push((self.only_run(arm.required())?, self.body(arm.required())?));
                }
                StatementKind::If { arms, otherwise: self.optional_body(children.next())? }
            }
            Rule::for_loop => StatementKind::For {
                variable: name(&children.required()),
                over: self.run(children.required())?,
                body: self.body(children.required())?,
            },
            Rule::do_while => StatementKind::DoWhile {
                body: self.body(children.required())?,
                condition: self.only_run(children.required())?,
            },
            Rule::try_catch => StatementKind::Try {
                body: self.body(children.required())?,
                variable: name(&children.required()),
                handler: self.body(children.required())?,
            },
            Rule::timer => self.timer(children)?,
            Rule::definition => StatementKind::Definition(self.function(node)?),
            Rule::class => StatementKind::Class(Box::new(self.class(children)?)),
            Rule::give_back => StatementKind::Return(
                children.next().map_or(Ok(Vec::new()), |runs| self.runs(runs))?,
            ),
            Rule::leave => StatementKind::Break,
            Rule::go_on => StatementKind::Continue,
            Rule::throw => StatementKind::Throw(self.run(children.required())?),
            Rule::assert => StatementKind::Assert(self.runs(children.required())?),
            Rule::constant => {
                let (name, value) = self.setting(node)?;
                StatementKind::Constant(name, value)
            }
            Rule::go => StatementKind::Go,
            Rule::module => StatementKind::Module(name(&children.required())),
            Rule::use_catalog => StatementKind::UseCatalog(name(&children.required())),
            Rule::use_module => StatementKind::Use(name(&children.required())),
            Rule::include => StatementKind::Include(name(&children.required())),
            Rule::share => StatementKind::Share(self.run(children.required())?),
            Rule::annotation => StatementKind::Annotation {
                topic: name(&children.required()),
                settings: children.map(|setting| self.setting(setting)).collect::<Built<_>>()?,
            },
            Rule::map_reduce => {
                let functions = children.filter(|child| child.as_rule() == Rule::name);
                StatementKind::MapReduce(functions.map(|function| name(&function)).collect())
            }
            Rule::transaction => StatementKind::Transaction,
            _ => StatementKind::Ddl(Box::new(self.ddl(node)?)),
        })
    }

    fn optional_body(&mut self, node: Option<Node>) -> Built<Block> {
        node.map_or(Ok(Vec::new()), |body| self.body(body))
    }

    fn timer(&mut self, mut children: Children) -> Built<StatementKind> {
        let repeats =
            children.optional(Rule::condition).map(|repeats| self.only_run(repeats)).transpose()?;
        Ok(match (repeats, children.next()) {
            // With nothing after them, the parentheses hold what is timed.
            (Some(run), None) => {
                let timed =
                    Statement { span: run.span, kind: StatementKind::Expression(vec![run]) };
                StatementKind::Timer { repeats: None, body: vec![timed] }
            }
            (repeats, body) => StatementKind::Timer { repeats, body: self.optional_body(body)? },
        })
    }

    /// `name = run`
    pub fn setting(&mut self, node: Node) -> Built<(Name, Run)> {
        let mut children = Children::of(node);
        let name = name(&children.required());
        let assign = children.required();
        if compound_operator(&assign).is_some() {
            return Err(SyntaxError::new("expected `=`", span(&assign)));
        }
        Ok((name, self.run(children.required())?))
    }

    fn function(&mut self, node: Node) -> Built<Box<Function>> {
        let mut function = Function {
            name: None,
            aggregate: false,
            decorators: Vec::new(),
            parameters: Vec::new(),
            body: Body::Missing,
            span: span(&node),
        };
        let is_arrow = node.as_rule() == Rule::arrow;
        for child in Children::of(node) {
            match child.as_rule() {
                Rule::decorator => function.decorators.push(name(&Children::of(child).required())),
                Rule::def_word => function.aggregate = child.as_str() == "defg",
                Rule::name if is_arrow => {
                    function.parameters.push(Parameter {
                        name: name(&child),
                        mutable: false,
                        default: None,
                    });
                }
                Rule::name => function.name = Some(name(&child)),
                Rule::parameters => {
                    function.parameters = Children::of(child)
                        .map(|node| self.parameter(node))
                        .collect::<Built<_>>()?;
                }
                Rule::block => function.body = Body::Block(self.body(child)?),
                _ => function.body = Body::Expression(self.run(child)?),
            }
        }
        Ok(Box::new(function))
    }

    fn class(&mut self, mut children: Children) -> Built<Class> {
        let mut class = Class {
            name: name(&children.required()),
            parent: children.optional(Rule::name).map(|parent| name(&parent)),
            attributes: Vec::new(),
            methods: Vec::new(),
        };
        for member in children {
            if member.as_rule() == Rule::definition {
                class.methods.push(*self.function(member)?);
                continue;
            }
            let mut parts = Children::of(member).map(|part| name(&part));
            if let (Some(name), Some(mut type_name)) = (parts.next(), parts.next()) {
                type_name.text = type_name.text.split_whitespace().collect::<String>().into();
                class.attributes.push(Attribute { name, type_name, form: parts.next() });
            }
        }
        Ok(class)
    }

    fn parameter(&mut self, node: Node) -> Built<Parameter> {
        let mut children = Children::of(node);
        Ok(Parameter {
            mutable: children.optional(Rule::mutable).is_some(),
            name: name(&children.required()),
            default: children.next().map(|default| self.run(default)).transpose()?,
        })
    }

    /// Every child of `node` as a run.
    pub fn runs(&mut self, node: Node) -> Built<Vec<Run>> {
        Children::of(node).map(|child| self.run(child)).collect()
    }

    /// The one child of `node` as a run.
    pub fn only_run(&mut self, node: Node) -> Built<Run> {
        self.run(Children::of(node).required())
    }

    pub fn run(&mut self, node: Node) -> Built<Run> {
        let span = span(&node);
        if node.as_rule() == Rule::star {
            return Ok(Run { items: vec![Item { kind: ItemKind::Operator("*"), span }], span });
        }
        let items = self.nested(span, |builder| {
            Children::of(node).map(|child| builder.item(child)).collect()
        })?;
        Ok(Run { items, span })
    }

    fn arguments(&mut self, node: Node) -> Built<Vec<Run>> {
        let mut arguments = self.runs(node)?;
        if matches!(&arguments[..], [only] if only.items.is_empty()) {
            arguments.clear();
        }
        Ok(arguments)
    }

    pub fn item(&mut self, node: Node) -> Built<Item> {
        let span = span(&node);
        let text = node.as_str();
        let inner_text = |node: Node| name(&Children::of(node).required()).text;
        let kind = match node.as_rule() {
            Rule::literals => {
                ItemKind::Literals(node.into_inner().map(|node| literal(&node)).collect())
            }
            Rule::text | Rule::backtick => ItemKind::Literals(vec![literal(&node)]),
            Rule::literal_key => {
                ItemKind::Literals(vec![literal(&node.clone().into_inner().next().unwrap_or(node))])
            }
            Rule::name | Rule::code_taker => ItemKind::Name(text.into()),
            Rule::quoted_name => ItemKind::QuotedName(inner_text(node)),
            Rule::macro_name => {
                ItemKind::Macro { several: text.starts_with("_$$"), name: inner_text(node) }
            }
            Rule::setting_name => ItemKind::Setting(inner_text(node)),
            Rule::operator | Rule::colon | Rule::word_operator | Rule::union => {
                ItemKind::Operator(operator(text).unwrap_or("union all"))
            }
            Rule::adverb => ItemKind::Adverb(text.rsplit(':').next().unwrap_or_default().into()),
            Rule::dot => ItemKind::Dot,
            Rule::parens => ItemKind::Parens(self.arguments(node)?),
            Rule::brackets => ItemKind::Brackets(self.arguments(node)?),
            Rule::braces => ItemKind::Braces(self.arguments(node)?),
            Rule::lambda | Rule::arrow => ItemKind::Lambda(self.function(node)?),
            Rule::code => ItemKind::Code(self.only_run(node)?),
            Rule::case => ItemKind::Case(Box::new(self.case(node)?)),
            Rule::over => ItemKind::Over(Box::new(self.over(node)?)),
            _ => ItemKind::Query(Box::new(self.query(node)?)),
        };
        Ok(Item { kind, span })
    }
}

pub(super) fn span(node: &Node) -> Span {
    Span::new(node.as_span().start(), node.as_span().end())
}

/// A name, however it is quoted.
pub(super) fn name(node: &Node) -> Name {
    let text = match node.as_rule() {
        Rule::text | Rule::backtick => literal(node).text,
        Rule::quoted_name => name(&Children::of(node.clone()).required()).text,
        _ => node.as_str().into(),
    };
    Name { text, span: span(node) }
}

fn operator(text: &str) -> Option<&'static str> {
    OPERATORS.iter().copied().find(|known| known.eq_ignore_ascii_case(text))
}

pub(super) fn compound_operator(assign: &Node) -> Option<&'static str> {
    operator(assign.as_str().trim_end_matches('='))
}

pub(super) fn literal(node: &Node) -> Literal {
    let written = node.as_str();
    let (kind, text) = match node.as_rule() {
        Rule::text => {
            let text = unescape(&written[1..written.len() - 1]);
            let is_char = written.starts_with('\'') && text.len() == 1;
            (if is_char { LiteralKind::Char } else { LiteralKind::String }, text.into())
        }
        Rule::backtick => (LiteralKind::String, written[1..].into()),
        Rule::temporal => (LiteralKind::Temporal, written.into()),
        Rule::boolean => (LiteralKind::Bool, written.into()),
        Rule::null => (LiteralKind::Null, written.into()),
        _ => (LiteralKind::Number, written.into()),
    };
    Literal { kind, text, span: span(node) }
}

/// An unknown escape keeps its backslash, so that `"\d"` reaches a regular expression as written.
fn unescape(written: &str) -> String {
    let mut text = String::with_capacity(written.len());
    let mut characters = written.chars();
    while let Some(next) = characters.next() {
        if next != '\\' {
            text.push(next);
            continue;
        }
        match characters.next() {
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some(quoted @ ('\\' | '\'' | '"')) => text.push(quoted),
            other => text.extend(Some('\\').into_iter().chain(other)),
        }
    }
    text
}
