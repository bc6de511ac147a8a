//! The outermost parts of a SELECT: the columns that it gives, and its ORDER BY.

use super::sql::Token;

type Tokens<'t> = &'t [Token<'t>];

const ROW_LIMITS: [&str; 3] = ["LIMIT", "OFFSET", "FETCH"];
/// Words that end an expression, and so are neither a column nor an alias.
const VALUE_WORDS: [&str; 8] =
    ["END", "NULL", "SYSDATE", "SYSTIMESTAMP", "ROWNUM", "USER", "CURRENT_DATE", "CURRENT_TIMESTAMP"];

pub(super) struct Item<'t> {
    /// The column's name, unless it is an expression with no alias.
    pub name: Option<String>,
    pub alias: Option<&'t Token<'t>>,
    value: Tokens<'t>,
}

impl Item<'_> {
    pub fn is_star(&self) -> bool {
        self.value.last().is_some_and(|token| token.is("*"))
    }

    /// Whether it is SQL Server's `name = value`, which cannot take an `AS`.
    pub fn is_assignment(&self) -> bool {
        self.value.get(1).is_some_and(|token| token.is("="))
    }

    /// The column of a table that it is, if it is no other expression.
    pub fn column(&self) -> Option<String> {
        column_name(self.value)
    }

    /// The place of the last token before its alias.
    pub fn end(&self) -> Option<usize> {
        self.value.last().map(|token| token.place)
    }
}

pub(super) struct Order<'t> {
    pub key: Tokens<'t>,
    pub descending: bool,
    /// Whether it says that NULL is above every value, or below.
    pub nulls_high: Option<bool>,
}

fn find(tokens: Tokens<'_>, words: &[&str]) -> Option<usize> {
    tokens.iter().position(|token| token.depth == 0 && token.is_any(words))
}

fn list(tokens: Tokens<'_>) -> impl Iterator<Item = Tokens<'_>> {
    tokens.split(|token| token.depth == 0 && token.is(",")).filter(|item| !item.is_empty())
}

/// The column that the tokens name, as `column` or `table.column`.
pub(super) fn column_name(tokens: Tokens<'_>) -> Option<String> {
    let is_path = tokens.iter().skip(1).step_by(2).all(|token| token.is("."));
    tokens.last().filter(|last| is_path && !last.is_any(&VALUE_WORDS))?.name()
}

pub(super) fn items(tokens: Tokens<'_>) -> Vec<Item<'_>> {
    let rest = &tokens[find(tokens, &["SELECT"]).map_or(tokens.len(), |at| at + 1)..];
    let rest = &rest[usize::from(rest.first().is_some_and(|token| token.is_any(&["DISTINCT", "ALL"])))..];
    let rest = match rest {
        [top, open, _, _, rest @ ..] if top.is("TOP") && open.is("(") => rest,
        [top, count, rest @ ..] if top.is("TOP") && count.text.parse::<u64>().is_ok() => rest,
        _ => rest,
    };
    let ends_value = |token: &Token<'_>| token.text.ends_with(|c: char| c.is_alphanumeric() || "_)}'\"]`".contains(c));
    let is_alias = |token: &Token<'_>| token.name().is_some() && !token.is_any(&VALUE_WORDS);
    list(&rest[..find(rest, &["FROM"]).unwrap_or(rest.len())])
        .map(|item| match item {
            [value @ .., word, alias] if word.is("AS") => Item { name: alias.name(), alias: Some(alias), value },
            [value @ .., alias] if value.last().is_some_and(ends_value) && is_alias(alias) => {
                Item { name: alias.name(), alias: Some(alias), value }
            }
            value => Item { name: column_name(value), alias: None, value },
        })
        .collect()
}

/// The table that a query reads, if it reads only one.
pub(super) fn only_table<'t>(tokens: Tokens<'t>) -> Option<&'t Token<'t>> {
    let rest = &tokens[find(tokens, &["FROM"])? + 1..];
    let from = &rest[..find(rest, &["WHERE", "ORDER"]).unwrap_or(rest.len())];
    column_name(from).and(from.last())
}

pub(super) fn order_start(tokens: Tokens<'_>) -> Option<usize> {
    tokens.windows(2).position(|pair| pair[0].depth == 0 && pair[0].is("ORDER") && pair[1].is("BY"))
}

/// The query without its ORDER BY, unless that decides which rows it gives; and the order.
pub(super) fn split_order(tokens: Tokens<'_>) -> (Tokens<'_>, Vec<Order<'_>>) {
    let Some(start) = order_start(tokens) else { return (tokens, Vec::new()) };
    let clause = &tokens[start + 2..];
    let limit = find(clause, &ROW_LIMITS);
    let order = list(&clause[..limit.unwrap_or(clause.len())]).map(|item| {
        let (item, nulls_first) = match item {
            [item @ .., nulls, end] if nulls.is("NULLS") => (item, Some(end.is("FIRST"))),
            _ => (item, None),
        };
        let (key, descending) = match item {
            [key @ .., direction] if direction.is_any(&["ASC", "DESC"]) => (key, direction.is("DESC")),
            _ => (item, false),
        };
        Order { key, descending, nulls_high: nulls_first.map(|first| first == descending) }
    });
    (if limit.is_some() || find(tokens, &["TOP"]).is_some() { tokens } else { &tokens[..start] }, order.collect())
}

impl Order<'_> {
    /// The name of the query's column that it sorts by.
    pub fn column(&self, items: &[Item<'_>]) -> Option<String> {
        if let [only] = self.key {
            let is_named = |name: &String| items.iter().flat_map(|it| &it.name).any(|it| it.eq_ignore_ascii_case(name));
            if let Ok(position) = only.text.parse::<usize>() {
                return items.get(position.checked_sub(1)?)?.name.clone();
            } else if let Some(alias) = only.name().filter(is_named) {
                return Some(alias);
            }
        }
        let is_same = |item: &&Item<'_>| {
            item.value.len() == self.key.len() && item.value.iter().zip(self.key).all(|(a, b)| a.is(b.text))
        };
        // `b.day` is the column `day`, but not the column `a.day`.
        let column = column_name(self.key);
        let is_same_column = |item: &&Item<'_>| {
            let names = column.as_ref().zip(column_name(item.value));
            (item.value.len() == 1 || self.key.len() == 1) && names.is_some_and(|(a, b)| a.eq_ignore_ascii_case(&b))
        };
        match items.iter().find(is_same).or_else(|| items.iter().find(is_same_column)) {
            Some(item) => item.name.clone(),
            None => column.filter(|_| items.iter().any(Item::is_star)),
        }
    }

    pub fn text(&self) -> String {
        self.key.iter().flat_map(|token| [token.space, token.text]).collect::<String>().trim().to_owned()
    }
}
