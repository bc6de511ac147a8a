//! The keys that say how a table is spelled as text.

use super::keys::{WIDEST_LINE, output, reading, text, text_reading};
use super::tables::Role;
use crate::config::{Key, Located, Section, Text, kind};
use crate::table::{Format, Separator, TextOptions};
use crate::value::date_format::DateFormat;

pub(super) fn keys() -> Vec<&'static str> {
    [text::NAMES, text_reading::NAMES, &["header", "sheet"]].concat()
}

/// Takes the keys that the format has. A format that is not known has those of delimited text.
pub(super) fn read(section: &mut Section<'_>, format: Option<Format>, role: Role<'_>) -> TextOptions {
    let mut options = TextOptions::default();
    if format != Some(Format::Workbook) {
        section.refuse(&["sheet"], "has no effect on a table that is not a workbook");
    }
    if format.is_some_and(Format::is_json) && role != Role::Output {
        options.encoding = encoding(section).map(|encoding| encoding.value);
    }
    if matches!(format, Some(Format::Parquet | Format::JsonLines | Format::Json)) {
        return options;
    }
    if role == Role::Output {
        section.refuse(text_reading::NAMES, "has no effect on an output");
    }
    if format == Some(Format::FixedWidth) {
        section.refuse(&["separator", "quote", "escape", "header", "escape_formulas"], "has no effect beside `widths`");
        options.widths = widths(section);
        let short_lines = section.choice(text_reading::SHORT_LINES);
        options.pads_short_lines = short_lines.is_some_and(|pads| pads.value);
        options.keeps_padding = section.choice(text_reading::PADDING).is_some_and(|it| it.value);
    } else if format == Some(Format::Workbook) {
        let keys = ["separator", "quote", "escape", "widths", "short_lines", "padding", "encoding"];
        section.refuse(&keys, "has no effect on a workbook");
    } else {
        section.refuse(&["short_lines", "padding"], "has no effect without `widths`");
        read_delimiters(section, &mut options);
    }
    let encoding = encoding(section);
    if role == Role::Output {
        options.omits_header = section.flag(output::HEADER).is_some_and(|header| !header.value);
        if let Some(other) = encoding.as_ref().filter(|it| it.value != encoding_rs::UTF_8 && !it.value.is_single_byte())
        {
            let hint = "an output is in UTF-8, or in an encoding with one byte for each character";
            section.report().error(&other.span, format!("lkp cannot write {}", other.value.name()), hint);
        }
    }
    let report = section.report();
    let values = |texts: Located<Vec<Text>>| texts.value.into_iter().map(|text| text.value).collect();
    let decimal_mark = characters(section, text::DECIMAL_MARK, "\",\" or \".\"", |text| match text {
        [mark @ (b',' | b'.')] => Some(*mark),
        _ => None,
    });
    TextOptions {
        decimal_mark: decimal_mark.map(|mark| mark.value),
        encoding: encoding.map(|encoding| encoding.value),
        skip_lines: section.whole(text_reading::SKIP_LINES).map(|lines| lines.value),
        skip_footer: section.whole(text_reading::SKIP_FOOTER).map_or(0, |it| it.value.try_into().unwrap_or(usize::MAX)),
        header: section.texts(reading::HEADER).map(values),
        null: section.texts(text::NULL).map(values),
        keep_blank_rows: section.choice(text_reading::BLANK_ROWS).is_some_and(|it| it.value),
        date_format: (section.text(text::DATE_FORMAT))
            .and_then(|format| report.at(&format.span, DateFormat::new(&format.value)).map(|_| format.value)),
        escape_formulas: role == Role::Output && section.switch(output::ESCAPE_FORMULAS).is_some(),
        ..options
    }
}

fn encoding(section: &mut Section<'_>) -> Option<Located<&'static encoding_rs::Encoding>> {
    section.matching(text::ENCODING, "the name of an encoding, such as \"windows-1252\"", |label| {
        encoding_rs::Encoding::for_label_no_replacement(label.replace("latin-", "latin").as_bytes())
    })
}

/// Takes a short text, in which `\t` is a tab.
fn characters<T>(
    section: &mut Section<'_>,
    key: Key<kind::Matching>,
    expected: &str,
    read: fn(&[u8]) -> Option<T>,
) -> Option<Located<T>> {
    section.matching(key, expected, |text| read(text.replace("\\t", "\t").as_bytes()))
}

fn read_delimiters(section: &mut Section<'_>, options: &mut TextOptions) {
    let expected = format!("1 to {} bytes with no line end, such as \";\", \"\\t\" or \"|~\"", Separator::LONGEST);
    let separator = characters(section, text::SEPARATOR, &expected, Separator::new);
    let quote = characters(section, text::QUOTE, "one ASCII character, or \"\" for none", |text| {
        matches!(text, [] | [b'!'..=b'~']).then(|| text.first().copied())
    });
    let escape = characters(section, text::ESCAPE, "one ASCII mark, such as '\\'", |text| match text {
        [mark] if mark.is_ascii_punctuation() => Some(*mark),
        _ => None,
    });
    (options.quote, options.escape) = (quote.map(|quote| quote.value), escape.map(|escape| escape.value));
    let Some(Located { value: separator, span }) = separator else { return };
    let (report, bytes) = (section.report(), separator.bytes());
    for (key, mark) in [("quote", options.quote.unwrap_or(Some(b'"'))), ("escape", options.escape)] {
        if mark.is_some_and(|mark| bytes.contains(&mark)) {
            let relation = if bytes.len() == 1 { "is also" } else { "holds" };
            report.error(
                &span,
                format!("the separator {relation} the {key}"),
                format!("choose another `separator` or `{key}`"),
            );
        }
    }
    if options.escape.is_some() && bytes[0].is_ascii_alphanumeric() {
        let message = "with an `escape`, the separator cannot start with a letter or a digit, because escaping that \
                       character would change its meaning";
        report.error(&span, message, "choose another `separator`");
    }
    options.separator = Some(separator);
}

/// Empty if one of them has an error.
fn widths(section: &mut Section<'_>) -> Vec<(String, usize)> {
    let (report, entries) = (section.report(), section.named(text::WIDTHS));
    if entries.is_empty() {
        report.error(&section.span, "`widths` names no column", "write widths = { id = 6, name = 20 }");
    }
    let (count, mut widths, mut total) = (entries.len(), Vec::new(), 0);
    for (name, value) in entries {
        let number = value.get_ref().as_integer().and_then(|it| usize::from_str_radix(it.as_str(), it.radix()).ok());
        match number {
            Some(width) if (1..=WIDEST_LINE - total).contains(&width) => {
                total += width;
                widths.push((name.value, width));
            }
            _ => report.error(
                &value.span(),
                format!("each width must be a whole number above 0, and all together at most {WIDEST_LINE}"),
                "write widths = { id = 6, name = 20 }",
            ),
        }
    }
    if widths.len() == count { widths } else { Vec::new() }
}
