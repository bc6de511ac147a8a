//! The bytes of an export as a tree, with no DTD and no entities but XML's own.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use roxmltree::{Document, ParsingOptions};

use super::printable;
use crate::error::{Error, Result, excerpt};

pub(crate) const SIZE_LIMIT: usize = 256 << 20;
const NODE_LIMIT: u32 = 8_000_000;
const DEPTH_LIMIT: usize = 64;
const NAME_LIMIT: usize = 1024;
/// The parser compares each attribute of an element with all the others.
const ATTRIBUTE_LIMIT: usize = 128;

pub(super) type Node<'x> = roxmltree::Node<'x, 'x>;

/// The value, which is empty if the attribute is absent.
pub(super) fn attribute<'x>(node: Node<'x>, name: &str) -> &'x str {
    node.attribute(name).unwrap_or_default()
}

pub(super) fn name(node: Node<'_>) -> &str {
    attribute(node, "NAME")
}

pub(super) fn is_yes(node: Node<'_>, name: &str) -> bool {
    attribute(node, name).eq_ignore_ascii_case("YES")
}

/// Whether a port has a role such as `INPUT`. It may have several.
pub(super) fn has_role(port: Node<'_>, role: &str) -> bool {
    attribute(port, "PORTTYPE").split('/').any(|part| part.trim().eq_ignore_ascii_case(role))
}

pub(super) fn children<'x>(node: Node<'x>, tag: &'static str) -> impl Iterator<Item = Node<'x>> {
    node.children().filter(move |child| child.has_tag_name(tag))
}

pub(super) fn too_large(what: &str) -> Error {
    Error::job(format!("the export is too large: {what}")).with_hint("export fewer workflows or mappings at a time")
}

fn not_an_export(why: impl std::fmt::Display) -> Error {
    Error::job(format!("this is not a PowerCenter export: {}", printable(&why.to_string())))
        .with_hint("export the objects as XML from the Repository Manager, or with `pmrep objectexport`")
}

/// The encoding that an XML declaration or a PowerCenter code page names.
pub(super) fn encoding_named(label: &str) -> Option<&'static Encoding> {
    match label.to_ascii_uppercase().as_str() {
        "MS1252" => Some(WINDOWS_1252),
        other => Encoding::for_label_no_replacement(other.replace("MS125", "WINDOWS-125").as_bytes()),
    }
}

/// The text, with its DOCTYPE blanked out.
pub(super) fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.len() > SIZE_LIMIT {
        return Err(too_large("it has more than 256 MiB"));
    }
    let (encoding, mark) = Encoding::for_bom(bytes).map_or_else(|| declared_encoding(bytes).map(|it| (it, 0)), Ok)?;
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).ok_or_else(|| {
        Error::job(format!("the export is not {} text", encoding.name()))
            .with_hint("name its encoding in the first line, as in <?xml version=\"1.0\" encoding=\"Windows-1252\"?>")
    })?;
    screen(text.into_owned())
}

fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
    let declaration = start.strip_prefix("<?xml").and_then(|rest| rest.split("?>").next());
    let Some(label) = declaration.and_then(|text| text.split_once("encoding")?.1.split(['"', '\'']).nth(1)) else {
        return Ok(UTF_8);
    };
    encoding_named(label).ok_or_else(|| {
        Error::job(format!("the export's encoding `{}` is unknown", excerpt(label.as_bytes())))
            .with_hint("convert the file to UTF-8, and say so in its first line")
    })
}

/// Checks the limits that the parser has none for, and hides the DOCTYPE from it. Lines keep their numbers.
fn screen(mut text: String) -> Result<String> {
    // Where each element starts that is still open.
    let (mut at, mut open) = (0, Vec::new());
    while let Some(start) = text[at..].find('<').map(|offset| at + offset) {
        let rest = &text[start..];
        let opaque = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")];
        if let Some((mark, close)) = opaque.into_iter().find(|(mark, _)| rest.starts_with(mark)) {
            at = rest[mark.len()..].find(close).map_or(text.len(), |end| start + mark.len() + end + close.len());
            continue;
        }
        let (len, attributes) = tag_extent(rest);
        let tag = &rest[..len];
        at = start + len;
        if tag.starts_with("<!DOCTYPE") {
            if !open.is_empty() || tag.ends_with('[') {
                return Err(not_an_export("it has a DTD of its own, and lkp loads none"));
            }
            let blank: String = tag.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
            text.replace_range(start..at, &blank);
        } else if tag.starts_with("</") {
            open.pop_if(|_| tag.ends_with('>'));
        } else if attributes > ATTRIBUTE_LIMIT {
            return Err(not_an_export(format_args!("an element has more than {ATTRIBUTE_LIMIT} attributes")));
        } else if !tag.ends_with("/>") {
            open.push(start);
        }
        if open.len() > DEPTH_LIMIT {
            return Err(not_an_export(format_args!("its elements are nested more than {DEPTH_LIMIT} deep")));
        }
    }
    // Where a closing tag is missing from a file that is whole, the parser knows better what is wrong.
    let is_whole = !text.contains("<POWERMART") || text.contains("</POWERMART>");
    match open.last().filter(|_| !is_whole) {
        Some(&start) => Err(cut_short(&text, start)),
        None => Ok(text),
    }
}

fn cut_short(text: &str, start: usize) -> Error {
    let (tag, line) = (&text[start + 1..][..tag_extent(&text[start + 1..]).0], text[..start].matches('\n').count() + 1);
    let element = tag.split([' ', '>', '\n', '\r']).next().unwrap_or_default();
    let name = tag.split_once(" NAME").and_then(|(_, rest)| rest.split('"').nth(1));
    let name = name.map_or_else(String::new, |name| format!(" `{}`", excerpt(name.as_bytes())));
    let place = printable(&format!("<{}>{name}, which starts in line {line}", excerpt(element.as_bytes())));
    Error::job(format!("the export is cut short, and so not a PowerCenter export: it ends inside {place}"))
        .with_hint("export or copy it again")
}

/// The length of the tag that `text` starts with, through its `>` or a DOCTYPE's `[`, and its number of quoted values.
fn tag_extent(text: &str) -> (usize, usize) {
    let (mut quote, mut values) = (None, 0);
    for (at, byte) in text.bytes().enumerate() {
        match (quote, byte) {
            (None, b'>' | b'[') => return (at + 1, values),
            (None, b'"' | b'\'') => (quote, values) = (Some(byte), values + 1),
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
    }
    (text.len(), values)
}

pub(super) fn parse(text: &str) -> Result<Document<'_>> {
    let options = ParsingOptions { allow_dtd: false, nodes_limit: NODE_LIMIT, entity_resolver: None };
    let document = Document::parse_with_options(text, options).map_err(|cause| match cause {
        roxmltree::Error::NodesLimitReached => too_large("it has more than 8 million XML nodes"),
        _ => not_an_export(cause),
    })?;
    if document.descendants().any(|node| name(node).len() > NAME_LIMIT) {
        return Err(not_an_export(format_args!("a name is longer than {NAME_LIMIT} bytes")));
    }
    match document.root_element().tag_name().name() {
        "POWERMART" => Ok(document),
        other => Err(not_an_export(format_args!("it starts with <{}>, not <POWERMART>", excerpt(other.as_bytes())))),
    }
}
