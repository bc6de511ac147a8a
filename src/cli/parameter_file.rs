//! PowerCenter's parameter files: lines of `$$NAME=VALUE` under headings such as `[Global]`.

use std::io::Read;
use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};

use crate::error::{Error, Result, excerpt, suggest};
use crate::value::same_name;

const SIZE_LIMIT: u64 = 16 << 20;
const GLOBAL: &str = "Global";

struct Section<'t> {
    heading: &'t str,
    values: Vec<(&'t str, &'t str)>,
}

/// The names and values that apply to a section, or to every job. Of two with the same name, the first counts.
pub(super) fn read(path: &Path, section: Option<&str>) -> Result<Vec<(String, String)>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::io("read", path, &cause).unless_io_failed())? as u64 > SIZE_LIMIT {
        return Err(Error::job(format!("{} is larger than 16 MiB, the limit for a parameter file", path.display())));
    }
    // A byte order mark overrides either encoding.
    let (text, ..) = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }.decode(&bytes);
    sections(&text).and_then(|all| values(&all, section)).map_err(|error| error.at(path.display()))
}

fn sections(text: &str) -> Result<Vec<Section<'_>>> {
    let mut sections: Vec<Section<'_>> = Vec::new();
    for line in text.split(['\n', '\r']) {
        if let Some(heading) = line.trim().strip_prefix('[').and_then(|rest| Some(rest.split_once(']')?.0)) {
            sections.push(Section { heading: heading.trim(), values: Vec::new() });
            continue;
        }
        // Any other line is a comment. A mapplet's name may stand before that of its parameter.
        let Some((name, value)) = line.split_once('=') else { continue };
        let Some((before, name)) = name.trim().split_once('$') else { continue };
        let is_mapplet = |name: &str| name.chars().all(|it| it.is_alphanumeric() || it == '_');
        if !before.is_empty() && !before.strip_suffix('.').is_some_and(is_mapplet) {
            continue;
        }
        let section = sections.last_mut().ok_or_else(|| {
            Error::job(format!("`{}` is under no heading", excerpt(name.trim_start_matches('$').as_bytes())))
                .with_hint("write [Global] in the first line")
        })?;
        section.values.push((name.trim_start_matches('$'), if value.trim() == "<null>" { "" } else { value }));
    }
    Ok(sections)
}

fn values(sections: &[Section<'_>], chosen: Option<&str>) -> Result<Vec<(String, String)>> {
    // PowerCenter reads only the first of several sections with one heading.
    let find = |heading: &str| sections.iter().find(|section| same_name(section.heading, heading));
    let wanted = chosen.map_or(GLOBAL, |name| name.trim().trim_start_matches('[').trim_end_matches(']'));
    if find(wanted).is_none() {
        let hint = match (chosen, sections.first()) {
            (_, None) => {
                "a parameter file has headings such as [Global], and lines such as $$DAY=01/31/2024".to_owned()
            }
            (None, Some(first)) => format!("choose one, as in --param-section '{}'", excerpt(first.heading.as_bytes())),
            _ => suggest(wanted, sections.iter().map(|section| section.heading)),
        };
        return Err(Error::job(format!("there is no section [{wanted}]")).with_hint(hint));
    }
    // A session's heading starts with those of its worklets and its workflow, whose values apply to it too.
    let outer = wanted.rmatch_indices('.').map(|(end, _)| &wanted[..end]);
    let applying = [wanted].into_iter().chain(outer).chain([GLOBAL]).filter_map(find);
    Ok(applying.flat_map(|section| &section.values).map(|(name, value)| ((*name).into(), (*value).into())).collect())
}
