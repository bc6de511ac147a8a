//! A flat file's layout, and a flat file as a lookup's source.

use toml::Table;

use super::draft::{Draft, Notes, set};
use super::parameters::DATE_FORMAT;
use super::ports::{self, Port};
use super::xml::{Node, attribute, encoding_named, is_yes};
use crate::value::Type;
use crate::value::date_format::DateFormat;

/// Fills in the source, and returns the ports that it has a column for.
pub(super) fn translate<'a, 'x>(draft: &mut Draft<'a, 'x>) -> Vec<&'a Port<'x>> {
    place(draft);
    let is_in_mapping = draft.is_in_mapping();
    let Draft { source, notes, properties, ports, .. } = draft;
    set(source, "format", "csv");
    match properties.flat_file {
        Some(layout) if is_fixed_width(layout) => {
            notes.todo("Give the fixed-width source its `widths`, and no `header`.")
        }
        Some(layout) => {
            delimiters(layout, true, source, notes);
            skipped_lines(layout, source, notes);
            code_page(layout, source, notes);
            report_escape(layout, is_in_mapping, notes);
            if is_yes(layout, "STRIPTRAILINGBLANKS") {
                notes
                    .note("Trailing blanks stay in the source's strings; `trim = true` ignores them in the condition.");
            }
        }
        None => notes.todo("Set `separator`, `quote` and `skip_lines`: the export has no layout for the file."),
    }
    numbers(["Decimal Separator", "Thousand Separator"].map(|name| properties.take(name)), source, notes);
    let date_fields = ports.columns().filter(|port| port.ty == Type::Timestamp).map(|port| port.node);
    dates(date_fields, properties.take("Datetime Format"), source, notes);
    source.extend(is_in_mapping.then(|| ("blank_rows".to_owned(), "keep".into())));
    set(source, "header", ports::names(ports.columns()));
    draft.ports.columns().collect()
}

/// Only the file's own name is kept, so that an export cannot make a job read a file elsewhere.
fn place(draft: &mut Draft<'_, '_>) {
    draft.properties.take("Connection Information");
    draft.properties.take("Lookup table name");
    let [folder, file, kind] = ["Lookup source file directory", "Lookup source filename", "Lookup source filetype"]
        .map(|name| draft.properties.take(name));
    if !kind.is_empty() && !kind.eq_ignore_ascii_case("Direct") {
        draft.notes.todo(format!("Name the source's files with a glob: lkp has no file type `{kind}`."));
    }
    if draft.is_in_mapping() {
        return;
    }
    let name = file.rsplit(['/', '\\']).next().filter(|name| !name.is_empty() && !name.contains('$'));
    let path = draft.parameters.own("source", name);
    if !file.is_empty() {
        let folder = if folder.is_empty() { String::new() } else { format!(" in `{folder}`") };
        draft.notes.note(format!("{path} stands for the file `{file}`{folder}."));
    }
    set(&mut draft.source, "path", path);
}

pub(super) fn is_fixed_width(layout: Node<'_>) -> bool {
    attribute(layout, "DELIMITED").eq_ignore_ascii_case("NO")
}

pub(super) fn delimiters(layout: Node<'_>, is_read: bool, keys: &mut Table, notes: &mut Notes) {
    let value = |key| attribute(layout, key);
    // Several delimiters are alternatives unless the layout joins them. PowerCenter writes only the first.
    let separator = match separators(value("DELIMITERS")) {
        Some(all) if !is_read => Some(all[..1].to_owned()),
        all => all.filter(|all| all.len() == 1 || all.len() <= 16 && is_yes(layout, "MULTIDELIMITERSASAND")),
    };
    match separator {
        Some(separator) => set(keys, "separator", separator),
        None => notes.todo(format!(
            "Set `separator`: lkp takes only one separator, and the export has `{}`.",
            value("DELIMITERS")
        )),
    }
    match value("QUOTE_CHARACTER").to_ascii_uppercase().as_str() {
        "NONE" => set(keys, "quote", ""),
        "SINGLE" => set(keys, "quote", "'"),
        "DOUBLE" | "" => {}
        other => notes.todo(format!("Set `quote`: the export has `{other}`.")),
    }
    if is_read && is_yes(layout, "CONSECDELIMITERSASONE") {
        notes.todo("Remove repeated delimiters from the source: in lkp each one ends a field.");
    }
    if is_read && !["", "0", "10", "13"].contains(&value("ROWDELIMITER")) {
        notes.todo(format!("End the source's rows with line breaks, not with character {}.", value("ROWDELIMITER")));
    }
}

/// ASCII characters, and at least one. A character that cannot be typed is written in octal, as `\011`.
fn separators(text: &str) -> Option<String> {
    let (mut all, mut rest) = (String::new(), if text.is_empty() { "," } else { text });
    while let Some(&first) = rest.as_bytes().first() {
        let octal = rest.strip_prefix('\\').and_then(|it| u8::from_str_radix(it.get(..3)?, 8).ok());
        let (byte, len) = octal.map_or(if rest.starts_with("\\t") { (b'\t', 2) } else { (first, 1) }, |it| (it, 4));
        if !byte.is_ascii() || b"\r\n".contains(&byte) {
            return None;
        }
        all.push(byte.into());
        rest = &rest[len..];
    }
    Some(all)
}

pub(super) fn skipped_lines(layout: Node<'_>, keys: &mut Table, notes: &mut Notes) {
    let count = attribute(layout, "SKIPROWS");
    match count.parse::<u32>() {
        Ok(lines @ 1..) => set(keys, "skip_lines", lines),
        Err(_) if !count.is_empty() => notes.todo(format!("Set `skip_lines`: the export has `{count}`.")),
        _ => {}
    }
}

pub(super) fn code_page(layout: Node<'_>, keys: &mut Table, notes: &mut Notes) {
    let label = attribute(layout, "CODEPAGE");
    match encoding_named(label) {
        Some(encoding) if encoding == encoding_rs::UTF_8 => {}
        Some(encoding) => set(keys, "encoding", encoding.name()),
        None if label.is_empty() => {}
        None => notes.todo(format!("Set `encoding`: lkp does not know the code page `{label}`.")),
    }
}

/// lkp's own `escape` gives letters a meaning too, so it is not set without a person's look at the data.
pub(super) fn report_escape(layout: Node<'_>, must_be_exact: bool, notes: &mut Notes) {
    match attribute(layout, "ESCAPE_CHARACTER") {
        "" => {}
        mark if must_be_exact => {
            notes.todo(format!("Set `escape` to `{mark}` if it precedes only separators and quotes."))
        }
        mark => notes.note(format!("The escape character `{mark}` is plain text unless you set `escape`.")),
    }
}

pub(super) fn numbers([mark, groups]: [&str; 2], keys: &mut Table, notes: &mut Notes) {
    match (mark, groups) {
        ("" | ".", "" | "None") => {}
        ("" | ".", ",") => set(keys, "decimal_mark", "."),
        (",", "" | "None" | ".") => set(keys, "decimal_mark", ","),
        _ => notes.todo(format!("Set `decimal_mark`: lkp cannot read numbers such as 1{groups}234{mark}5.")),
    }
}

/// The format of a field's dates, as the Designer writes it. `common` is that of the file.
pub(super) fn date_picture<'x>(field: Node<'x>, common: &'x str) -> &'x str {
    let texts = [attribute(field, "PICTURETEXT").trim(), common];
    texts.into_iter().find(|text| !without_width(text).is_empty()).unwrap_or(DATE_FORMAT)
}

pub(super) fn dates<'x>(fields: impl Iterator<Item = Node<'x>>, common: &'x str, keys: &mut Table, notes: &mut Notes) {
    let mut formats = fields.map(|field| without_width(date_picture(field, common)).to_ascii_uppercase());
    let Some(format) = formats.next() else { return };
    if let Some(other) = formats.find(|other| *other != format) {
        notes.todo(format!("Write the source's dates in one format: it has `{format}` and `{other}`."));
    }
    match DateFormat::new(&format) {
        Ok(_) => set(keys, "date_format", format),
        Err(error) => notes.todo(format!("Set `date_format` in place of `{format}`: {}.", error.message())),
    }
}

/// The Designer puts `A` or `F`, for an adjusted or a fixed width, and that width before a format.
pub(super) fn without_width(format: &str) -> &str {
    let rest = format.strip_prefix("A ").or_else(|| format.strip_prefix("F "));
    rest.map_or(format, |rest| rest.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).trim_start())
}
