//! SQL from an export: its tokens, its parameters, and what SQLite and PostgreSQL would not take.

use super::draft::Notes;
use super::parameters::{DATE_FORMAT, Parameters, references};
use crate::expr::{leading_word, quoted_len};
use crate::value::Type;

/// This bounds the work of matching an ORDER BY with a select list.
const SIZE_LIMIT: usize = 256 << 10;

/// Words that SQLite or PostgreSQL does not know.
const FOREIGN_WORDS: [&str; 9] =
    ["SYSDATE", "SYSTIMESTAMP", "ROWNUM", "DUAL", "MINUS", "CONNECT", "NOLOCK", "QUALIFY", "{"];
/// The functions that both have, and the other words that may stand before a bracket.
const COMMON_CALLS: &str = "ABS AVG CAST COALESCE CONCAT COUNT DENSE_RANK FIRST_VALUE LAG LAST_VALUE LEAD LENGTH LOWER \
    LTRIM MAX MIN NULLIF RANK REPLACE ROUND ROW_NUMBER RTRIM SIGN SUBSTR SUBSTRING SUM TRIM UPPER \
    ALL AND AS BETWEEN BY CASE DISTINCT ELSE EXCEPT EXISTS FILTER FROM HAVING IN INTERSECT IS JOIN LIKE NOT ON OR OVER \
    SELECT THEN UNION USING VALUES WHEN WHERE CHAR DECIMAL NUMERIC VARCHAR";
/// Words that give the string behind them a type, and cannot do so for a bound value.
const LITERAL_PREFIXES: [&str; 6] = ["N", "E", "DATE", "TIME", "TIMESTAMP", "INTERVAL"];

#[derive(Clone, Copy)]
pub(super) struct Token<'s> {
    pub text: &'s str,
    /// The white space before it; a comment counts as one space.
    pub space: &'s str,
    /// The brackets that are open around it.
    pub depth: usize,
    /// How many tokens come before it.
    pub place: usize,
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// The name that it stands for, if it is one.
    pub fn name(&self) -> Option<String> {
        match self.text.split_at_checked(1) {
            Some(("\"", quoted)) => Some(quoted.strip_suffix('"')?.replace("\"\"", "\"")),
            Some(("[" | "`", quoted)) => Some(quoted.strip_suffix([']', '`'])?.to_owned()),
            _ => self.text.starts_with(|c: char| c.is_alphabetic() || c == '_').then(|| self.text.to_owned()),
        }
    }
}

/// The tokens of one statement or condition, without its comments; or why it is not one.
pub(super) fn tokens(sql: &str) -> Result<Vec<Token<'_>>, &'static str> {
    const UNPAIRED: &str = "its brackets do not pair up";
    if sql.len() > SIZE_LIMIT {
        return Err("it is longer than 256 KiB");
    }
    let in_word = |c: char| c.is_alphanumeric() || "_$#".contains(c);
    let (mut tokens, mut rest, mut space, mut depth) = (Vec::<Token<'_>>::new(), sql, "", 0_usize);
    while let Some(first) = rest.chars().next() {
        let is_comment = rest.starts_with("--") || rest.starts_with("/*");
        let len = match first {
            '-' if is_comment => rest.find('\n').unwrap_or(rest.len()),
            '/' if is_comment => rest[2..].find("*/").ok_or("a comment is never closed")? + 4,
            '\'' | '"' | '`' => quoted_len(rest, first).ok_or("a quote is never closed")?,
            '[' if rest[1..].starts_with(char::is_alphabetic) => rest.find(']').ok_or(UNPAIRED)? + 1,
            _ if first.is_whitespace() => rest.len() - rest.trim_start().len(),
            _ if in_word(first) => rest.find(|c| !in_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let text;
        (text, rest) = rest.split_at(len);
        if is_comment || first.is_whitespace() {
            space = if is_comment { " " } else { text };
            continue;
        }
        depth = depth.checked_sub(usize::from(text == ")")).ok_or(UNPAIRED)?;
        tokens.push(Token { text, space: std::mem::take(&mut space), depth, place: tokens.len() });
        depth += usize::from(text == "(");
    }
    while tokens.pop_if(|token| token.is(";")).is_some() {}
    match tokens.iter().any(|token| token.is(";")) {
        true => Err("it holds more than one statement"),
        false if depth > 0 => Err(UNPAIRED),
        false => Ok(tokens),
    }
}

/// A name as SQL. A plain one stays bare, so that the database folds its case as it did for PowerCenter.
pub(super) fn column_name(name: &str) -> String {
    let is_bare = name.starts_with(|c: char| c.is_alphabetic() || c == '_') && leading_word(name) == name;
    if is_bare { name.to_owned() } else { format!("\"{}\"", name.trim_matches('"').replace('"', "\"\"")) }
}

pub(super) fn table_name(name: &str) -> String {
    name.split('.').map(column_name).collect::<Vec<_>>().join(".")
}

/// The tokens as SQL for the database that they were written for. Declares their parameters.
pub(super) fn verbatim(tokens: &[Token<'_>], parameters: &mut Parameters<'_>, notes: &mut Notes) -> String {
    verbatim_with(tokens, &[], parameters, notes)
}

/// Like [`verbatim`], and adds each text behind the token that has its place.
pub(super) fn verbatim_with(
    tokens: &[Token<'_>],
    additions: &[(usize, String)],
    parameters: &mut Parameters<'_>,
    notes: &mut Notes,
) -> String {
    let mut texts = bound(tokens, parameters, notes);
    bind_dates(tokens, &mut texts, parameters, notes);
    additions.iter().for_each(|(place, text)| texts[*place] += text);
    if (0..tokens.len()).any(|at| starts_powercenter_join(tokens, at)) {
        notes.todo("Move the join in braces to the query's FROM, without the braces: only PowerCenter reads them.");
    }
    joined(tokens, &texts)
}

/// Whether a join in braces starts at this token, other than ODBC's own `FROM {oj …}`.
fn starts_powercenter_join(tokens: &[Token<'_>], at: usize) -> bool {
    let (before, open, after) = (&tokens[..at], tokens[at], &tokens[at + 1..]);
    let is_odbc = before.last().is_some_and(|token| token.is_any(&["FROM", ",", "oj"]))
        && after.first().is_some_and(|token| token.is("oj"));
    let mut inside = after.iter().take_while(|token| !token.is_any(&["{", "}"]));
    open.is("{") && !is_odbc && inside.any(|token| token.is("JOIN") && token.depth == open.depth)
}

/// The tokens as SQL for SQLite and PostgreSQL. Declares their parameters, and reports what may not run.
pub(super) fn portable(tokens: &[Token<'_>], parameters: &mut Parameters<'_>, notes: &mut Notes) -> String {
    let mut texts = bound(tokens, parameters, notes);
    // The calls that are open, and whether each has had a comma.
    let mut calls: Vec<(usize, bool)> = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let next_is = |offset: usize, text: &str| tokens.get(at + offset).is_some_and(|next| next.is(text));
        match token.text {
            "(" if next_is(1, "+") && next_is(2, ")") => foreign("(+)", notes),
            "(" => calls.push((at, false)),
            "," => calls.last_mut().into_iter().for_each(|call| call.1 = true),
            ")" if at >= 2 && tokens[at - 1].is("+") && tokens[at - 2].is("(") => {}
            ")" => {
                let Some((open @ 1.., has_comma)) = calls.pop() else { continue };
                let function = tokens[open - 1];
                if function.is("TO_NUMBER") && !has_comma {
                    (texts[open - 1], texts[at]) = ("CAST".into(), " AS NUMERIC)".into());
                    notes.note("TO_NUMBER(x) became CAST(x AS NUMERIC), which in SQLite is 0 if x is not a number.");
                } else if function.is("NVL") {
                    texts[open - 1] = "COALESCE".into();
                    notes.note("NVL became COALESCE, which does not treat '' as NULL.");
                } else if function.name().is_some() && !COMMON_CALLS.split(' ').any(|it| function.is(it)) {
                    foreign(function.text, notes);
                }
            }
            "." if at >= 2 && tokens[at - 2].is_any(&["FROM", "JOIN"]) && is_in_select(tokens, &calls) => {
                note_schema(&String::from_iter(tokens[at - 1..].iter().take(3).map(|token| token.text)), notes);
            }
            _ if token.is("TOP") && at > 0 && tokens[at - 1].is_any(&["SELECT", "DISTINCT"]) => foreign("TOP", notes),
            text if token.is_any(&FOREIGN_WORDS) || text.starts_with(['[', '`']) => foreign(text, notes),
            text if text.starts_with('\'') => {
                for name in references(text) {
                    if parameters.declare(name, notes) == Type::Timestamp {
                        notes
                            .note(format!("'$${name}' reaches the query as YYYY-MM-DD HH24:MI:SS, not as MM/DD/YYYY."));
                    }
                }
            }
            _ => {}
        }
    }
    joined(tokens, &texts)
}

fn joined(tokens: &[Token<'_>], texts: &[String]) -> String {
    let sql: String = tokens.iter().zip(texts).map(|(token, text)| token.space.replace('\t', "    ") + text).collect();
    sql.trim_start().replace("\r\n", "\n")
}

/// Whether the innermost open bracket, if any, holds a query: `EXTRACT(YEAR FROM t.day)` names no table.
fn is_in_select(tokens: &[Token<'_>], calls: &[(usize, bool)]) -> bool {
    calls.last().is_none_or(|(open, _)| tokens[open + 1].is("SELECT"))
}

pub(super) fn note_schema(table: &str, notes: &mut Notes) {
    notes.has_own_sql = true;
    notes.note(format!("The query reads `{table}`, which needs that schema. For SQLite, remove the schema."));
}

fn foreign(what: &str, notes: &mut Notes) {
    notes.todo(format!(
        "Rewrite {what} in the query, unless it works in the connection's database as it did in PowerCenter's."
    ));
}

/// The text of each token. PowerCenter pastes a parameter's text into the SQL, and lkp binds it as a value.
fn bound(tokens: &[Token<'_>], parameters: &mut Parameters<'_>, notes: &mut Notes) -> Vec<String> {
    let text_of = |(at, token): (usize, &Token<'_>)| {
        if token.text.starts_with('\'') {
            let before = tokens[..at].last().filter(|_| references(token.text).next().is_some());
            if let Some(prefix) = before.filter(|before| before.is_any(&LITERAL_PREFIXES)) {
                let (prefix, literal) = (prefix.text, token.text);
                notes.todo(format!("Rewrite {prefix} {literal} in the query with CAST: lkp binds it as a value."));
            }
            // `LIKE'$$name%'` must not become `LIKECONCAT(…)`.
            let touches_word = token.space.is_empty() && before.is_some_and(|before| before.name().is_some());
            return String::from(if touches_word { " " } else { "" }) + &string(token.text, parameters, notes);
        }
        if token.text.starts_with('$') || token.text.contains("$$") {
            parameter(tokens, at, parameters, notes);
        }
        token.text.to_owned()
    };
    tokens.iter().enumerate().map(text_of).collect()
}

fn parameter(tokens: &[Token<'_>], at: usize, parameters: &mut Parameters<'_>, notes: &mut Notes) {
    let text = tokens[at].text;
    let name = text.strip_prefix("$$").filter(|name| !name.is_empty() && leading_word(name) == *name);
    let follows = |words: &[&str]| at.checked_sub(1).is_none_or(|before| tokens[before].is_any(words));
    let precedes = |words: &[&str]| tokens.get(at + 1).is_none_or(|after| after.is_any(words));
    let is_table = at > 0 && follows(&["FROM", "JOIN", "."]) || at + 1 < tokens.len() && precedes(&["."]);
    let is_clause = follows(&["WHERE", "AND", "OR", "HAVING", "ON"])
        && precedes(&["AND", "OR", ")", "ORDER", "GROUP", "UNION"])
        && !is_upper_bound(&tokens[..at]);
    let initial = name.and_then(|name| parameters.initial(name, Type::String, false).ok());
    let holds_sql = initial.is_some_and(|it| it.contains(['\'', '(', '=', '<', '>']));
    let is_list = at >= 2 && tokens[at - 2].is("IN") && follows(&["("]) && precedes(&[")"]);
    match name.filter(|_| !is_table && !is_clause && !is_list && !holds_sql) {
        Some(name) => {
            parameters.declare(name, notes);
            notes.note(format!("{text} is bound as one value, and cannot hold quotes, a list or other SQL."));
        }
        None => notes.todo(format!("Write out {text} in the query: lkp does not paste text into SQL.")),
    }
}

/// Whether the tokens end in `BETWEEN low AND`.
fn is_upper_bound(before: &[Token<'_>]) -> bool {
    let mut earlier = before.iter().rev().skip(1);
    earlier.find(|token| token.is_any(&["BETWEEN", "AND", "OR"])).is_some_and(|token| token.is("BETWEEN"))
}

/// A string literal, with each parameter in it as a string of its own.
fn string(literal: &str, parameters: &mut Parameters<'_>, notes: &mut Notes) -> String {
    let (mut parts, mut rest) = (Vec::new(), &literal[1..literal.len() - 1]);
    if rest.replace("$$", "").contains("$PM") || rest.replace("$$", "").contains("$Param") {
        notes.todo(format!("Write out {literal} in the query: lkp has no service or session parameters."));
    }
    for name in references(rest) {
        let reference = format!("$${name}");
        let Some((before, after)) = rest.split_once(&reference) else { continue };
        parameters.declare(name, notes);
        parts.extend([before.to_owned(), reference]);
        rest = after;
    }
    parts.push(rest.to_owned());
    parts.retain(|part| !part.is_empty());
    if parts.len() < 2 {
        return literal.to_owned();
    }
    // SQL Server and MySQL join no strings with `||`, and Oracle's CONCAT takes only two.
    format!("{}'{}', '{}')", "CONCAT(".repeat(parts.len() - 1), parts[0], parts[1..].join("'), '"))
}

/// PowerCenter pastes a date as MM/DD/YYYY, for the SQL to read back. So the date itself is bound in place of both.
fn bind_dates(tokens: &[Token<'_>], texts: &mut [String], parameters: &mut Parameters<'_>, notes: &mut Notes) {
    for (at, token) in tokens.iter().enumerate().filter(|(_, token)| token.text.starts_with('\'')) {
        if !references(token.text).any(|name| parameters.declare(name, notes) == Type::Timestamp) {
            continue;
        }
        let reference = token.text.trim_matches('\'');
        let is_whole = reference.strip_prefix("$$").is_some_and(|name| leading_word(name) == name);
        let is_usual = |format: &Token<'_>| format.text.to_ascii_uppercase().starts_with(&format!("'{DATE_FORMAT}"));
        let replaced = match (&tokens[..at], &tokens[at + 1..]) {
            ([.., function, open], [comma, format, close, ..])
                if function.is_any(&["TO_DATE", "TO_TIMESTAMP"]) && open.is("(") && comma.is(",") =>
            {
                (is_usual(format) && close.is(")")).then(|| at - 2..at + 4)
            }
            ([.., operator], _) if operator.is_any(&["=", "<", ">", "BETWEEN", "AND"]) => Some(at..at + 1),
            _ => None,
        };
        match replaced.filter(|_| is_whole) {
            Some(places) => {
                texts[places.clone()].fill(String::new());
                texts[places.start] = reference.to_owned();
            }
            None => notes.todo(format!("Rewrite {} in the query: lkp gives a date as YYYY-MM-DD.", token.text)),
        }
    }
}
