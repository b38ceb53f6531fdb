//! The parser's pairs to the tree: SQL.

use super::ast::{
    Bound, Case, Change, Clauses, ColumnDefinition, Ddl, Frame, From, Item, ItemKind, Join,
    JoinKind, Over, Query, Rows, Run, Select, SortKey, Source, TableOptions, WithTable,
};
use super::build::{Builder, Built, Children, Node, compound_operator, literal, name, span};
use super::{Rule, SyntaxError};

impl Builder {
    pub(super) fn query(&mut self, node: Node) -> Built<Query> {
        let rule = node.as_rule();
        let mut children = Children::of(node);
        Ok(match rule {
            Rule::select => Query::Select(self.select(children)?),
            Rule::with => Query::With {
                tables: self.repeated(&mut children, Rule::with_table, Self::with_table)?,
                body: self.run(children.required())?,
            },
            Rule::update => Query::Update {
                table: self.source(children.required())?,
                changes: self.repeated(&mut children, Rule::change, Self::change)?,
                from: children.optional(Rule::from).map(|from| self.tables(from)).transpose()?,
                clauses: self.clauses(children)?,
            },
            Rule::delete => Query::Delete {
                table: children.optional(Rule::table).map(|table| self.run(table)).transpose()?,
                from: self.tables(children.required())?,
                clauses: self.clauses(children)?,
            },
            _ => {
                let mut table = self.run(children.required())?;
                table.items.extend(
                    children
                        .optional(Rule::parens)
                        .map(|columns| self.item(columns))
                        .transpose()?,
                );
                let rows = match children.optional(Rule::values) {
                    Some(values) => Rows::Values(
                        Children::of(values).map(|row| self.runs(row)).collect::<Built<_>>()?,
                    ),
                    None => Rows::Table(self.run(children.required())?),
                };
                Query::Insert { table, rows }
            }
        })
    }

    fn repeated<T>(
        &mut self,
        children: &mut Children,
        rule: Rule,
        build: fn(&mut Self, Node) -> Built<T>,
    ) -> Built<Vec<T>> {
        std::iter::from_fn(|| children.optional(rule)).map(|node| build(self, node)).collect()
    }

    fn select(&mut self, mut children: Children) -> Built<Select> {
        let names = |node: Option<Node>| {
            node.into_iter().flat_map(Children::of).map(|node| name(&node)).collect()
        };
        Ok(Select {
            exec: children.optional(Rule::exec).is_some(),
            hints: names(children.optional(Rule::hints)),
            distinct: children.optional(Rule::distinct).is_some(),
            top: names(children.optional(Rule::top)),
            columns: self.runs(children.required())?,
            from: children.optional(Rule::from).map(|from| self.tables(from)).transpose()?,
            clauses: self.clauses(children)?,
        })
    }

    fn clauses(&mut self, children: Children) -> Built<Clauses> {
        let mut clauses = Clauses::default();
        let mut seen = Vec::new();
        for clause in children {
            if seen.contains(&clause.as_rule()) {
                return Err(SyntaxError::new(
                    "the query already has a clause of this kind",
                    span(&clause),
                ));
            }
            seen.push(clause.as_rule());
            match clause.as_rule() {
                Rule::filter => clauses.filter = self.runs(clause)?,
                Rule::group_by => clauses.group_by = self.runs(clause)?,
                Rule::cgroup_by => clauses.cgroup_by = self.runs(clause)?,
                Rule::context_by => clauses.context_by = self.runs(clause)?,
                Rule::pivot_by => clauses.pivot_by = self.runs(clause)?,
                Rule::csort => clauses.csort = self.sort_keys(clause)?,
                Rule::having => clauses.having = self.runs(clause)?,
                Rule::order_by => clauses.order_by = self.sort_keys(clause)?,
                Rule::limit => clauses.limit = self.runs(clause)?,
                _ => clauses.map = true,
            }
        }
        Ok(clauses)
    }

    fn sort_keys(&mut self, node: Node) -> Built<Vec<SortKey>> {
        self.repeated(&mut Children::of(node), Rule::sort_key, |builder, key| {
            let mut children = Children::of(key);
            Ok(SortKey {
                key: builder.run(children.required())?,
                descending: children.optional(Rule::descending).is_some(),
                nulls_first: children
                    .next()
                    .map(|nulls| nulls.as_str().to_lowercase().ends_with("first")),
            })
        })
    }

    fn tables(&mut self, node: Node) -> Built<From> {
        let mut children = Children::of(node);
        let first = self.source(children.required())?;
        Ok(From { first, joins: children.map(|join| self.join(join)).collect::<Built<_>>()? })
    }

    fn source(&mut self, node: Node) -> Built<Source> {
        let mut children = Children::of(node);
        Ok(Source {
            table: self.run(children.required())?,
            alias: children.next().map(|alias| name(&alias)),
        })
    }

    fn join(&mut self, node: Node) -> Built<Join> {
        if node.as_rule() == Rule::source {
            return Ok(Join { kind: JoinKind::Cross, source: self.source(node)?, on: None });
        }
        const KINDS: [(&str, JoinKind); 5] = [
            ("semi", JoinKind::LeftSemi),
            ("left", JoinKind::Left),
            ("right", JoinKind::Right),
            ("full", JoinKind::Full),
            ("cross", JoinKind::Cross),
        ];
        let mut children = Children::of(node);
        let words = children.required().as_str().to_lowercase();
        Ok(Join {
            kind: KINDS
                .iter()
                .find(|(word, _)| words.contains(word))
                .map_or(JoinKind::Inner, |(_, kind)| *kind),
            source: self.source(children.required())?,
            on: children.next().map(|on| self.run(on)).transpose()?,
        })
    }

    fn with_table(&mut self, node: Node) -> Built<WithTable> {
        let mut children = Children::of(node);
        Ok(WithTable {
            name: name(&children.required()),
            columns: children
                .optional(Rule::name_list)
                .into_iter()
                .flat_map(Children::of)
                .map(|n| name(&n))
                .collect(),
            query: self.only_run(children.required())?,
        })
    }

    fn change(&mut self, node: Node) -> Built<Change> {
        let mut column = Run { items: Vec::new(), span: span(&node) };
        let mut children = Children::of(node);
        loop {
            if let Some(assign) = children.optional(Rule::assign) {
                let value = self.run(children.required())?;
                return Ok(Change { column, operator: compound_operator(&assign), value });
            }
            match self.item(children.required())? {
                // What came before is the name of the table, which the statement has already given.
                Item { kind: ItemKind::Dot, .. } => column.items.clear(),
                item => column.items.push(item),
            }
        }
    }

    pub(super) fn case(&mut self, node: Node) -> Built<Case> {
        let mut children = Children::of(node);
        Ok(Case {
            subject: children
                .optional(Rule::sql_run)
                .map(|subject| self.run(subject))
                .transpose()?,
            arms: self.repeated(&mut children, Rule::when, |builder, arm| {
                let mut arm = Children::of(arm);
                Ok((builder.run(arm.required())?, builder.run(arm.required())?))
            })?,
            otherwise: children.next().map(|otherwise| self.only_run(otherwise)).transpose()?,
        })
    }

    pub(super) fn over(&mut self, node: Node) -> Built<Over> {
        let mut over = Over::default();
        for child in Children::of(node) {
            match child.as_rule() {
                Rule::partition_by => over.partition_by = self.runs(child)?,
                Rule::order_by => over.order_by = self.sort_keys(child)?,
                _ => {
                    let mut frame = Children::of(child);
                    over.frame = Some(Frame {
                        range: frame.required().as_str().eq_ignore_ascii_case("range"),
                        start: bound(frame.required()),
                        end: frame.next().map_or(Bound::Current, bound),
                    });
                }
            }
        }
        Ok(over)
    }

    pub(super) fn ddl(&mut self, node: Node) -> Built<Ddl> {
        let rule = node.as_rule();
        let mut children = Children::of(node);
        Ok(match rule {
            Rule::create_database => Ddl::CreateDatabase {
                path: self.path(children.required())?,
                options: self.table_options(children)?,
            },
            Rule::create_table => Ddl::CreateTable {
                path: self.path(children.required())?,
                columns: self.repeated(
                    &mut children,
                    Rule::column_definition,
                    Self::column_definition,
                )?,
                options: self.table_options(children)?,
            },
            Rule::alter => {
                let table = self.run(children.required())?;
                let action = children.required();
                let mut parts = Children::of(action.clone());
                let first = parts.required();
                match action.as_rule() {
                    Rule::add_column => {
                        Ddl::AddColumn { table, column: self.column_definition(first)? }
                    }
                    Rule::drop_column => Ddl::DropColumn { table, column: name(&first) },
                    _ => {
                        Ddl::RenameColumn { table, from: name(&first), to: name(&parts.required()) }
                    }
                }
            }
            _ => Ddl::Drop {
                database: children.optional(Rule::database).is_some(),
                if_exists: children.optional(Rule::if_exists).is_some(),
                path: self.path(children.required())?,
            },
        })
    }

    fn path(&mut self, node: Node) -> Built<Vec<Item>> {
        Children::of(node)
            .filter(|part| part.as_rule() != Rule::dot)
            .map(|part| self.item(part))
            .collect()
    }

    fn table_options(&mut self, mut children: Children) -> Built<TableOptions> {
        Ok(TableOptions {
            partitioned_by: children
                .optional(Rule::partitioned_by)
                .map_or(Ok(Vec::new()), |list| self.runs(list))?,
            settings: self.repeated(&mut children, Rule::setting, Self::setting)?,
        })
    }

    fn column_definition(&mut self, node: Node) -> Built<ColumnDefinition> {
        let mut children = Children::of(node);
        let column = name(&children.required());
        let mut type_name = name(&children.required());
        type_name.text = type_name.text.split_whitespace().collect::<String>().into();
        let option = |node: Node| {
            let mut parts = Children::of(node);
            (name(&parts.required()), literal(&parts.required()).text)
        };
        let options = children.filter(|node| node.as_rule() == Rule::column_option).map(option);
        Ok(ColumnDefinition { name: column, type_name, options: options.collect() })
    }
}

fn bound(node: Node) -> Bound {
    let mut children = Children::of(node);
    let distance = children.optional(Rule::number).map(|number| literal(&number));
    match children.next().map(|direction| direction.as_rule()) {
        Some(Rule::preceding) => Bound::Preceding(distance),
        Some(_) => Bound::Following(distance),
        None => Bound::Current,
    }
}
