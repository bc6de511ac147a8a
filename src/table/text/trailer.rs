//! What follows the last row of a file: a SQL shell's row count and prompt, or the Ctrl-Z that ends a DOS file.
//!
//! These lines count only at the very end of a file. Anywhere else they are rows, or errors.

use super::form::Form;
use super::padding::Padding;
use super::{Dialect, Syntax};

/// A trailer is looked for in this many bytes at the end of a file.
pub(super) const MAX_TRAILER: usize = 4096;
pub(super) const CTRL_Z: u8 = 0x1a;

/// How shells begin the lines that they print after a count: a prompt, or the time that the query took.
const REMARKS: [&str; 5] = ["SQL>", "Elapsed: ", "Time: ", "Run Time: ", "Completion time: "];
/// The word for rows, without its plural ending, in the shells' common languages.
const ROW_WORDS: [&str; 10] = ["row", "record", "zeile", "ligne", "fila", "riga", "righe", "linha", "rij", "registro"];
/// How a count goes on if it is not in parentheses.
const COUNT_VERBS: [&str; 7] = ["selected", "in set", "produced", "retrieved", "ausgew", "sélection", "seleccion"];

/// The text at the end of a file without its Ctrl-Z. Some programs fill a block with them, or end their line.
pub(super) fn without_end_mark(text: &[u8]) -> &[u8] {
    let before = |end: usize, bytes: &[u8]| {
        text[..end].iter().rposition(|byte| !bytes.contains(byte)).map_or(0, |last| last + 1)
    };
    let marks_end = before(text.len(), b"\r\n");
    let marks_start = before(marks_end, &[CTRL_Z]);
    let is_own_line = matches!(text[..marks_start].last(), None | Some(b'\n' | b'\r'));
    if marks_start < marks_end && (is_own_line || marks_end == text.len()) { &text[..marks_start] } else { text }
}

/// The number in a line such as `(2 rows affected)`, `2 rows selected.` or `2 rows in set (0.00 sec)`.
fn row_count(line: &[u8]) -> Option<u64> {
    let line = str::from_utf8(line.trim_ascii()).ok()?;
    let enclosed = line.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let mut words = enclosed.unwrap_or(line).splitn(3, ' ');
    let count = words.next().and_then(|count| if count == "no" { Some(0) } else { count.parse().ok() })?;
    let (noun, rest) = (words.next()?.to_lowercase(), words.next().unwrap_or_default());
    let is_noun = |word: &&str| matches!(noun.strip_prefix(word), Some("" | "s" | "(s)" | "n" | "(n)" | "en"));
    let goes_on_well = match enclosed {
        Some(_) => rest.chars().all(char::is_alphabetic),
        None => COUNT_VERBS.iter().any(|verb| rest.starts_with(verb)),
    };
    (ROW_WORDS.iter().any(is_noun) && goes_on_well).then_some(count)
}

/// Whether a line is blank or of a kind that a trailer has.
pub(super) fn may_be_in_trailer(line: &[u8], dialect: Dialect) -> bool {
    let line = line.trim_ascii();
    let is_border = || dialect.padding == Padding::Framed && line.iter().all(|byte| b"+-".contains(byte));
    // No separator tells a fixed-width row from a remark, and of those only the prompt is unlike any row.
    let remarks = if dialect.syntax == Syntax::FixedWidth { &["SQL>"] } else { &REMARKS[..] };
    let is_from_shell = || row_count(line).is_some() || remarks.iter().any(|start| line.starts_with(start.as_bytes()));
    line.iter().all(|&byte| byte == CTRL_Z) || (!line.contains(&dialect.separator) && (is_border() || is_from_shell()))
}

/// The lines at the end of a file that look like a trailer.
pub(super) struct Trailer {
    /// Where each of the blank lines above it starts, and then where its own first line does.
    starts: Vec<usize>,
    pub count: Option<u64>,
    /// Whether its lines could not be rows.
    is_certain: bool,
}

impl Trailer {
    /// `text` starts at a line and reaches to the end of the file.
    pub fn find(text: &[u8], dialect: Dialect, form: &Form, columns: usize) -> Option<Self> {
        let content = without_end_mark(text);
        let end_mark =
            (content.len() < text.len()).then(|| Self { starts: vec![content.len()], count: None, is_certain: true });
        if dialect == Dialect::LINES {
            return end_mark;
        }
        // Any line could be a row of a table with one column, so there a trailer has nothing above its count.
        let fits_any_line = columns == 1 && dialect.padding != Padding::Framed;
        let mut trailer = Self { starts: Vec::new(), count: None, is_certain: !fits_any_line };
        for (start, line) in lines_from_the_end(content).take_while(|(start, _)| text.len() - start <= MAX_TRAILER) {
            if line.trim_ascii().is_empty() {
                trailer.starts.extend((!trailer.starts.is_empty()).then_some(start));
                continue;
            }
            let count = row_count(line);
            let is_prompt = line.starts_with(b"SQL>");
            let could_be_row =
                fits_any_line && (trailer.count.is_some() || (trailer.is_certain && count.is_none() && !is_prompt));
            if could_be_row || !may_be_in_trailer(line, dialect) {
                break;
            }
            trailer.is_certain |= form.has_rule && (count.is_some() || is_prompt);
            (trailer.starts, trailer.count) = (vec![start], count.or(trailer.count));
        }
        trailer.starts.reverse();
        if trailer.starts.is_empty() { end_mark } else { Some(trailer) }
    }

    /// The offset of the first line, blank or not.
    pub fn earliest_start(&self) -> usize {
        self.starts[0]
    }

    /// Where the trailer starts if `rows` lines of rows come before its [earliest start](Self::earliest_start), or
    /// `None` if its lines are rows too. The count says how many of the blank lines are rows of NULLs.
    pub fn start(&self, rows: u64) -> Option<usize> {
        let blank_rows = self.count.and_then(|count| usize::try_from(count.checked_sub(rows)?).ok());
        let counted = blank_rows.and_then(|blank_rows| self.starts.get(blank_rows).copied());
        counted.or(self.is_certain.then(|| self.earliest_start()))
    }

    /// Whether it counts more rows than there are lines above it.
    pub fn misses_rows(&self, rows: u64) -> bool {
        self.count.is_some_and(|count| count >= rows + self.starts.len() as u64)
    }
}

/// Each line without its end, and its offset.
pub(super) fn lines_from_the_end(mut text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    std::iter::from_fn(move || {
        let unended = match text {
            [] => return None,
            [line @ .., b'\r', b'\n'] | [line @ .., b'\n' | b'\r'] => line,
            line => line,
        };
        let start = memchr::memrchr2(b'\n', b'\r', unended).map_or(0, |end| end + 1);
        text = &unended[..start];
        Some((start, &unended[start..]))
    })
}
