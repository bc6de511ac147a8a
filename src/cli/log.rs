//! What a command says on standard error while it works: as text for a person, or as JSON lines for a program.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::{tell, warn};
use crate::disk::lock;
use crate::error::{Error, ErrorKind};
use crate::job::{Job, Progress, Skip, Stage, Status, Summary, rows};
use crate::value::Timestamp;

/// Within one stage, JSON lines report progress no more often than this.
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum LogFormat {
    /// Sentences, and a progress bar on a terminal
    #[default]
    Text,
    /// One JSON object on each line
    Json,
}

impl LogFormat {
    pub fn error(self, error: &Error) {
        match self {
            Self::Text => tell(format_args!("error: {error}")),
            Self::Json => tell_event("error", "error", error_fields(error)),
        }
    }
}

pub(super) fn error_fields(error: &Error) -> Value {
    let kind = match error.kind() {
        ErrorKind::Data => "data",
        ErrorKind::Job => "job",
        ErrorKind::Storage => "storage",
        ErrorKind::Interrupted => "interrupted",
    };
    json!({ "kind": kind, "message": error.message(), "hint": error.hint() })
}

fn tell_event(level: &str, event: &str, fields: Value) {
    let time = format!("{:.23}Z", crate::Value::Timestamp(Timestamp::now())).replacen(' ', "T", 1);
    tell(joined(json!({ "time": time, "level": level, "event": event }), fields));
}

/// The fields of one object, and then those of another.
pub(super) fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut first, second) {
        fields.extend(more);
    }
    first
}

/// The log of one job's run.
#[derive(Clone)]
pub(super) struct Log {
    format: LogFormat,
    job: String,
    started: Instant,
    bar: ProgressBar,
    /// The stage that the latest JSON line reported, and when.
    reported: Arc<Mutex<Option<(Stage, Instant)>>>,
}

impl Log {
    pub fn new(format: LogFormat, job: &Path) -> Self {
        let bar = match format {
            LogFormat::Text => ProgressBar::no_length().with_style(style(false)),
            LogFormat::Json => ProgressBar::hidden(),
        };
        Self { format, job: job.display().to_string(), started: Instant::now(), bar, reported: Arc::default() }
    }

    /// Makes the job send its warnings and its progress here.
    pub fn listen_to(&self, job: Job) -> Job {
        let (for_warnings, for_progress) = (self.clone(), self.clone());
        let job = job.on_warning(move |warning| for_warnings.warning(warning));
        match self.format {
            LogFormat::Json => job.on_progress(move |progress| for_progress.report(progress)),
            LogFormat::Text if self.bar.is_hidden() => job,
            LogFormat::Text => job.on_progress(move |progress| for_progress.draw(progress)),
        }
    }

    /// Says which of several jobs the next lines are about. A JSON line always says that itself.
    pub fn heading(&self) {
        if self.format == LogFormat::Text {
            tell(format_args!("job {}", self.job));
        }
    }

    pub fn clear_bar(&self) {
        self.bar.finish_and_clear();
    }

    pub fn summary(&self, summary: &Summary) {
        self.clear_bar();
        let seconds = self.started.elapsed().as_secs_f64();
        match (self.format, summary.status) {
            (LogFormat::Json, _) => {
                let seconds = json!({ "seconds": (seconds * 1000.0).round() / 1000.0 });
                self.event("info", "summary", joined(summary.to_value(), seconds));
            }
            (LogFormat::Text, Status::Skipped) if summary.skip == Some(Skip::NoFile) => tell(summary),
            (LogFormat::Text, Status::Skipped) => tell(format_args!("{summary}; --force loads it again")),
            (LogFormat::Text, _) => tell(summary.to_string().replacen(':', &format!(" in {seconds:.1} s:"), 1)),
        }
    }

    fn event(&self, level: &str, event: &str, fields: Value) {
        tell_event(level, event, joined(json!({ "job": self.job }), fields));
    }

    fn warning(&self, warning: &str) {
        match self.format {
            LogFormat::Text => self.bar.suspend(|| warn(warning)),
            LogFormat::Json => self.event("warning", "warning", json!({ "message": warning })),
        }
    }

    fn report(&self, Progress { stage, rows, fraction, .. }: &Progress) {
        let mut reported = lock(&self.reported);
        if reported.as_ref().is_some_and(|(earlier, when)| earlier == stage && when.elapsed() < PROGRESS_EVERY) {
            return;
        }
        *reported = Some((stage.clone(), Instant::now()));
        let (stage, lookup) = match stage {
            Stage::Building(lookup) => ("building", Some(lookup)),
            Stage::Gathering => ("gathering", None),
            Stage::Loading => ("loading", None),
            Stage::Finishing => ("finishing", None),
        };
        self.event("info", "progress", json!({ "stage": stage, "lookup": lookup, "rows": rows, "fraction": fraction }));
    }

    fn draw(&self, progress: &Progress) {
        if !progress.writes_to_terminal && self.started.elapsed() > Duration::from_millis(200) {
            show(&self.bar, progress);
        }
    }
}

fn style(has_end: bool) -> ProgressStyle {
    let template = if has_end { "{prefix} [{wide_bar}] {percent:>3}%  {msg}" } else { "{prefix}  {msg}" };
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ")
}

fn show(bar: &ProgressBar, progress: &Progress) {
    // Nobody knows how long a pipe or a query's answer will be.
    let has_end = progress.fraction.is_some();
    if has_end != bar.length().is_some() {
        if has_end {
            bar.set_length(1000)
        } else {
            bar.unset_length()
        }
        bar.set_style(style(has_end));
    }
    bar.set_prefix(match &progress.stage {
        Stage::Building(name) => format!("building {name}"),
        Stage::Gathering => "gathering keys".to_owned(),
        Stage::Loading => "loading".to_owned(),
        Stage::Finishing => "finishing".to_owned(),
    });
    bar.set_message(rows(progress.rows));
    bar.set_position((progress.fraction.unwrap_or(0.0) * 1000.0) as u64);
    if progress.stage == Stage::Finishing {
        bar.force_draw();
    }
}
