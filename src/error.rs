//! The one error type of the crate.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use crate::caller::Caller;

/// The result of anything in lkp that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is. Each kind is one exit code of the `lkp` command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The data failed the run: a bad value, a duplicate key, too many rejected rows.
    Data,
    /// The command, the job or the call is wrong.
    Job,
    /// The store, a database or an I/O call failed.
    Storage,
    /// The run was asked to stop, and can be resumed.
    Interrupted,
}

impl ErrorKind {
    /// The exit code with which the `lkp` command reports this kind.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Data => 1,
            Self::Job => 2,
            Self::Storage => 3,
            Self::Interrupted => 130,
        }
    }
}

/// The failures of kind [`ErrorKind::Storage`] that a program may want to handle in a way of their own.
///
/// ```
/// use lkp::StorageFault;
/// use lkp::store::Store;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path();
/// let writer = Store::open(path)?;
/// let error = Store::open(path).unwrap_err();
/// assert_eq!(error.storage_fault(), Some(StorageFault::Locked));
/// # Ok::<(), lkp::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StorageFault {
    /// Another writer has the store. The same call can succeed once that writer has closed it.
    Locked,
    /// A file of the store is missing, fails its checksum or makes no sense. Trying again does not help.
    Damaged,
    /// The disk or the user's quota is full. Nothing that was committed is lost.
    Full,
}

/// What went wrong, where, and what to do about it.
///
/// The message is complete by itself. If an I/O call failed, [`source`](std::error::Error::source) also gives its
/// [`std::io::Error`].
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    fault: Option<StorageFault>,
    message: String,
    hint: Option<Hint>,
    caller: Caller,
    io: Option<std::io::ErrorKind>,
    source: Option<Arc<Source>>,
}

/// A source is never changed, so a panic cannot leave it half changed.
type Source = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone)]
enum Hint {
    Plain(String),
    /// A hint that names an option, as it is worded for each of [`Caller::ALL`].
    ByCaller(Box<[String; 3]>),
}

impl Hint {
    fn text(&self, caller: Caller) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::ByCaller(texts) => &texts[caller as usize],
        }
    }
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (message, caller) = (message.into(), Caller::default());
        Self(Box::new(Details { kind, fault: None, message, hint: None, caller, io: None, source: None }))
    }

    pub(crate) fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn job(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Job, message)
    }

    pub(crate) fn storage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Storage, message)
    }

    /// A failed I/O call; `action` completes "cannot …".
    pub(crate) fn io(action: &str, path: &Path, cause: &std::io::Error) -> Self {
        // An `io::Error` cannot be cloned, but its code, or else its kind and text, are all that it has to tell.
        let copy = match cause.raw_os_error() {
            Some(code) => std::io::Error::from_raw_os_error(code),
            None => std::io::Error::new(cause.kind(), cause.to_string()),
        };
        let mut error = Self::storage(format!("cannot {action} {}: {cause}", path.display())).with_source(copy);
        error.0.io = Some(cause.kind());
        match error.is_disk_full() {
            true => error
                .with_fault(StorageFault::Full)
                .with_hint("free some space and run the same command again; nothing that was committed is lost"),
            false => error,
        }
    }

    /// Bytes of a file of ours that fail their checksum or make no sense.
    pub(crate) fn damaged(path: &Path, what: impl fmt::Display) -> Self {
        let error = Self::storage(format!("{} is damaged: {what}", path.display()));
        error.with_fault(StorageFault::Damaged).with_hint_for(|caller| {
            format!(
                "restore the store from a backup, or rebuild the cache from its source with {}; a run with {} drops \
                 the files of an unfinished run",
                caller.any_recache("NAME"),
                caller.restart()
            )
        })
    }

    /// Says what to do about it, in place of any earlier hint.
    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(Hint::Plain(hint.into()));
        self
    }

    /// Like [`Error::with_hint`], for a hint that names an option, which each caller spells in its own way.
    pub(crate) fn with_hint_for(mut self, hint: impl Fn(Caller) -> String) -> Self {
        self.0.hint = Some(Hint::ByCaller(Box::new(Caller::ALL.map(hint))));
        self
    }

    /// Says what else to do about it, below any earlier hint.
    pub(crate) fn with_further_hint(self, further: impl fmt::Display) -> Self {
        self.with_further_hint_for(|_| further.to_string())
    }

    /// Like [`Error::with_further_hint`], for a hint that names an option.
    pub(crate) fn with_further_hint_for(mut self, further: impl Fn(Caller) -> String) -> Self {
        let earlier = self.0.hint.take();
        self.with_hint_for(|caller| match &earlier {
            Some(earlier) => format!("{}\n  help: {}", earlier.text(caller), further(caller)),
            None => further(caller),
        })
    }

    /// Makes the hint name options as this caller writes them.
    #[doc(hidden)]
    pub fn for_caller(mut self, caller: Caller) -> Self {
        self.0.caller = caller;
        self
    }

    pub(crate) fn with_fault(mut self, fault: StorageFault) -> Self {
        self.0.fault = Some(fault);
        self
    }

    /// Keeps the error that caused this one. The message must already say what a reader needs of it.
    pub(crate) fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(Box::new(source))));
        self
    }

    /// Gives the same failure a message that says more about it.
    pub(crate) fn with_message(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self
    }

    /// Puts the place in front of the message.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn io_kind(&self) -> Option<std::io::ErrorKind> {
        self.0.io
    }

    /// For a file that the user named: unless the device failed, the name is what is wrong.
    pub(crate) fn unless_io_failed(self) -> Self {
        use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
        if matches!(self.0.io, Some(NotFound | IsADirectory | NotADirectory)) {
            self.with_kind(ErrorKind::Job)
        } else {
            self
        }
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(self.0.io, Some(std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded))
    }

    /// Whether the reader of standard output has gone, as `head` does once it has enough.
    pub(crate) fn is_closed_pipe(&self) -> bool {
        self.0.io == Some(std::io::ErrorKind::BrokenPipe)
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the store is locked or damaged, or the disk is full. It is `None` for every other failure.
    pub fn storage_fault(&self) -> Option<StorageFault> {
        self.0.fault
    }

    /// What went wrong and where.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it, where that is known.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_ref().map(|hint| hint.text(self.0.caller))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.hint().map_or(Ok(()), |hint| write!(f, "\n  help: {hint}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_ref().map(|source| &*source.0 as _)
    }
}

/// Lets an error pass through `Read` and `Write` adapters and come out whole.
impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// A hint for a name that does not exist: the closest of `known`, or else a few of them.
pub(crate) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    match known.iter().min_by_key(|other| distance(other)) {
        None => "there is none".to_owned(),
        Some(closest) if distance(closest) * 3 <= name.len().max(closest.len()) => format!("did you mean `{closest}`?"),
        Some(_) => {
            let more = if known.len() > LISTED { ", …" } else { "" };
            // The names may be the first bytes of a file that is not text.
            let listed: Vec<String> = known.iter().take(LISTED).map(|name| excerpt(name.as_bytes())).collect();
            format!("choose from: {}{more}", listed.join(", "))
        }
    }
}

/// A user's text cut to a length that fits in a message.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 80;
    let cut = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    let printable: String =
        cut.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() }).collect();
    if text.len() > SHOWN { printable + "…" } else { printable }
}
