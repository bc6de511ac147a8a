//! Collects the problems of a file, and shows each under the text that it is about.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::disk::resolve;
use crate::error::{Error, Result};
use crate::expr::Problem;

#[derive(Clone)]
pub(crate) struct Report {
    path: String,
    text: String,
    included: Vec<Included>,
    problems: RefCell<Vec<Problem>>,
    warnings: RefCell<Vec<Problem>>,
    /// The places in its own file that are shown as stars.
    hidden: RefCell<Vec<Range<usize>>>,
}

/// Another file from which settings are taken. Its places follow those of the files before it, so that a span alone
/// says which file it is in.
#[derive(Clone)]
struct Included {
    path: PathBuf,
    start: usize,
    text: String,
}

impl Report {
    pub fn new(path: impl Into<String>, text: String) -> Self {
        Self {
            path: path.into(),
            text,
            included: Vec::new(),
            problems: RefCell::default(),
            warnings: RefCell::default(),
            hidden: RefCell::default(),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn include(&mut self, path: PathBuf, text: String) {
        let end = self.included.last().map_or(self.text.len(), |last| last.start + last.text.len());
        self.included.push(Included { path, start: end + 1, text });
    }

    /// The first place of the included file that has this resolved path.
    pub fn included(&self, resolved: &Path) -> Option<usize> {
        self.included.iter().find(|file| resolve(&file.path) == resolved).map(|file| file.start)
    }

    /// The included file that a span is in. It is `None` for the report's own file.
    pub fn included_at(&self, span: &Range<usize>) -> Option<&Path> {
        self.included.iter().rfind(|file| file.start <= span.start).map(|file| &*file.path)
    }

    /// The first place and the text of the file that has this place.
    pub(super) fn file_at(&self, place: usize) -> (usize, &str) {
        self.included.iter().rfind(|file| file.start <= place).map_or((0, &self.text), |file| (file.start, &file.text))
    }

    /// The text of a span.
    pub(super) fn written(&self, span: &Range<usize>) -> &str {
        let (start, text) = self.file_at(span.start);
        text.get(span.start - start..span.end.saturating_sub(start)).unwrap_or_default()
    }

    pub fn add(&self, problem: Problem) {
        self.problems.borrow_mut().push(problem);
    }

    pub fn error(&self, span: &Range<usize>, message: impl Into<String>, hint: impl Into<String>) {
        self.add(Problem::new(span.clone(), message.into()).with_hint(hint.into()));
    }

    /// Keeps a secret in the report's own file from being shown beside a problem.
    pub fn hide(&self, span: Range<usize>) {
        self.hidden.borrow_mut().push(span);
    }

    /// Notes what is valid, but hardly what the user means.
    pub fn warn(&self, warning: Problem) {
        self.warnings.borrow_mut().push(warning);
    }

    /// The warnings since the last call, each under its text.
    pub fn take_warnings(&self) -> Vec<String> {
        self.render_all(&mut self.warnings.take())
    }

    /// Forgets what has been noted since `earlier` was cloned from this report.
    pub fn go_back_to(&self, earlier: &Self) {
        self.problems.replace(earlier.problems.borrow().clone());
        self.warnings.replace(earlier.warnings.borrow().clone());
    }

    /// The value, or else `None` with the error noted at `span`.
    pub fn at<T>(&self, span: &Range<usize>, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(Problem::from_error(span.clone(), &error))).ok()
    }

    /// Fails if there is any problem.
    pub fn finish(&self) -> Result<()> {
        let mut problems = self.problems.take();
        if problems.is_empty() {
            return Ok(());
        }
        let shown = self.render_all(&mut problems);
        Err(Error::job(match &shown[..] {
            [only] => only.clone(),
            _ => format!("{} has {} errors\n\nerror: {}", self.path, problems.len(), shown.join("\n\nerror: ")),
        }))
    }

    /// Leaves the distinct problems in the order of the file, and renders the first of them.
    fn render_all(&self, problems: &mut Vec<Problem>) -> Vec<String> {
        const SHOWN: usize = 50;
        // An empty message stands for a problem that follows from another.
        problems.retain(|problem| !problem.message.is_empty());
        problems.sort_by_key(|problem| problem.span.start);
        problems.dedup_by(|a, b| a.span == b.span && a.message == b.message);
        let mut texts = HashMap::new();
        let render = |problem: &Problem| {
            let (start, text) = self.file_at(problem.span.start);
            self.render(start, texts.entry(start).or_insert_with(|| self.without_secrets(start, text)), problem)
        };
        problems.iter().take(SHOWN).map(render).collect()
    }

    /// The text of the file whose first place is `start`, with stars for its passwords and its hidden places.
    fn without_secrets(&self, start: usize, text: &str) -> String {
        let mut bytes = without_passwords(text).into_bytes();
        for span in self.hidden.borrow().iter().filter(|_| start == 0) {
            // Line ends stay, so that the later lines keep their numbers.
            bytes[span.clone()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'*');
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// `text` is that of the problem's file, whose first place is `start`.
    fn render(&self, start: usize, text: &str, problem: &Problem) -> String {
        let (first, end) = (problem.span.start - start, problem.span.end.saturating_sub(start));
        let span = text.floor_char_boundary(first)..text.ceil_char_boundary(end);
        let path = self.included_at(&problem.span).map_or_else(|| self.path.clone(), |path| path.display().to_string());
        let snippet = Snippet::source(text).path(&path).annotation(AnnotationKind::Primary.span(span));
        let group = Level::ERROR.primary_title(&problem.message).element(snippet);
        // An error's further hints are joined to its first, and each gets a line of its own here.
        let hints = problem.hint.iter().flat_map(|hint| hint.split("\n  help: "));
        let shown = Renderer::plain().render(&[group.elements(hints.map(|hint| Level::HELP.message(hint)))]);
        shown.strip_prefix("error: ").unwrap_or(&shown).to_owned()
    }
}

/// The text with a star for each byte of a password, so that places in it stay the same.
pub(crate) fn without_passwords(text: &str) -> String {
    let patterns = [
        // In front of a URL's host: as lkp reads it, and with a `/` that should have been escaped.
        r"://[^\n:/]*:([^\n/]*)@",
        r#"://[^\s:/]*:([^\s"]*)@"#,
        // In an ODBC connection string, up to a semicolon or the end of the TOML string.
        r#"(?im)[:;]\s*\w*(?:pwd|pass|secret|token)\w*\s*=\s*((?:\{(?:[^}\n]|\}\})*\})?[^;\n]*?)(?:;|["']\s*(?:[,}#]|$)|$)"#,
        // As Oracle takes it, in `UID=user/password` and `DBQ=user/password@service`.
        r#"(?im)[:;]\s*(?:uid|user|username)\s*=[^;/\n"']*/([^;\n]*?)(?:;|["']\s*(?:[,}#]|$)|$)"#,
        r#"(?i)[:;]\s*dbq\s*=[^;/\n"']*/([^;\n]*)@"#,
        r#"[?&]password=((?:\\.|[^\n"&])*)"#,
        r#"(?i)(?:password|pwd|secret)\w*\s*=\s*["']?([^\n"'&]*)"#,
    ];
    let mut bytes = text.as_bytes().to_vec();
    for pattern in patterns.into_iter().filter_map(|pattern| regex::Regex::new(pattern).ok()) {
        for secret in pattern.captures_iter(text).filter_map(|captures| captures.get(1)) {
            bytes[secret.range()].fill(b'*');
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::Report;

    #[test]
    fn a_mistake_beside_a_url_does_not_show_its_password() {
        for url in [
            r#""postgres://me:hunter2@host/dw""#,
            r#""postgres://me@server:hunter2@host/dw""#,
            r#""postgres://me:my hunter2@host/dw""#,
            r#""postgres://me:a\"hunter2@host/dw""#,
            r#"'postgres://me:a"hunter2@host/dw'"#,
            r#""postgres://host/dw?password=a'hunter2""#,
            r#""odbc:DSN=host/dw;PWD=a&'hunter2""#,
            r#""odbc:DSN=host/dw;Pwd={a;'}}hunter2};UID=me""#,
            r#""odbc:DSN=host/dw;UID=me/hunter2""#,
            r#""odbc:Driver=Oracle;DBQ=me/hunter2@host/dw""#,
        ] {
            let report = Report::new("job.toml", format!("input = {{ url = {url}, tabel = \"orders\" }}"));
            report.error(&(0..5), "wrong", "mend it");
            let message = report.finish().unwrap_err().to_string();
            assert!(
                !message.contains("hunter2") && message.contains("host/dw") && message.contains("tabel"),
                "{message}"
            );
        }
    }
}
