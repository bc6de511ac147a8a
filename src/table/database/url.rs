//! Where a database is. No message made here repeats any part of a URL, since any part may be a misplaced password.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use super::connection_string::ConnectionString;
use crate::error::{Error, Result};
use crate::platform::canonicalize;

/// The connection settings that a PostgreSQL URL may hold, and the variables that fill in for them.
const SETTINGS: [(&str, &str); 13] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("dbname", "PGDATABASE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

pub(super) type Settings = BTreeMap<&'static str, String>;

/// A database. It prints as a name that survives a new password, and a move of the job's folder.
#[derive(Clone)]
pub(crate) struct Url {
    name: String,
    pub(super) place: Place,
}

#[derive(Clone)]
pub(super) enum Place {
    Sqlite(PathBuf),
    Postgres(Settings),
    Odbc(ConnectionString),
}

/// How a database's SQL quotes and comments, beyond the standard. It is needed before there is a connection.
#[derive(Clone, Copy, Default)]
pub(super) struct Syntax {
    /// Whether a backslash escapes within `E'…'`.
    pub has_escape_strings: bool,
    /// Whether `$tag$…$tag$` is a string.
    pub has_dollar_strings: bool,
    /// Whether backticks quote a name.
    pub has_backticks: bool,
    /// Whether square brackets quote a name.
    pub has_brackets: bool,
    pub comments_nest: bool,
    /// Whether a backslash escapes within every string.
    pub has_backslashes: bool,
    /// Whether `#` starts a comment.
    pub has_hash_comments: bool,
}

impl Syntax {
    pub fn postgres() -> Self {
        Self { has_escape_strings: true, has_dollar_strings: true, comments_nest: true, ..Self::default() }
    }
}

impl Url {
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        Self::parse_with(text, base, &|variable| std::env::var(variable).ok())
    }

    fn parse_with(text: &str, base: &Path, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        if let Some(file) = text.strip_prefix("sqlite:") {
            return sqlite(file.strip_prefix("//").unwrap_or(file), base);
        }
        if let Some(attributes) = text.strip_prefix("odbc:") {
            let attributes = ConnectionString::parse(attributes)?;
            return Ok(Self { name: format!("odbc:{}", attributes.name()), place: Place::Odbc(attributes) });
        }
        let Some(rest) = text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://")) else {
            return Err(Error::job("`url` names no database that lkp knows")
                .with_hint("write `sqlite:FILE`, `postgres://USER@HOST:PORT/DATABASE` or `odbc:DSN=NAME;UID=USER`"));
        };
        let mut settings = postgres_settings(rest)?;
        for (key, variable) in SETTINGS {
            if let Some(value) = environment(variable).filter(|value| !value.is_empty()) {
                settings.entry(key).or_insert(value);
            }
        }
        if !settings.entry("port").or_insert_with(|| "5432".into()).split(',').all(is_port) {
            return Err(malformed("its port is not a number up to 65535"));
        }
        Ok(Self { name: postgres_name(&settings), place: Place::Postgres(settings) })
    }

    /// How the value of a parameter is written into a URL after the text `before`. A value stays one part of the URL,
    /// so that a password may hold `@`, `/` or `;`.
    pub fn spell_part(before: &str, value: String) -> String {
        if let Some(before) = before.strip_prefix("odbc:") {
            ConnectionString::spell_value(before, value)
        } else if !before.starts_with("sqlite:") && before.contains("://") && before.ends_with([':', '=']) {
            percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC).to_string()
        } else {
            value
        }
    }

    /// The file of a SQLite database.
    pub fn file(&self) -> Option<&Path> {
        if let Place::Sqlite(path) = &self.place { Some(path) } else { None }
    }

    pub(super) fn syntax(&self) -> Syntax {
        let none = Syntax::default();
        match self.place {
            Place::Sqlite(_) | Place::Odbc(_) => Syntax { has_backticks: true, has_brackets: true, ..none },
            Place::Postgres(_) => Syntax::postgres(),
        }
    }

    /// The database's file, if it has one and that is not there.
    pub(super) fn missing_file(&self) -> Option<&Path> {
        self.file().filter(|path| matches!(path.try_exists(), Ok(false)))
    }
}

fn sqlite(file: &str, base: &Path) -> Result<Url> {
    if file.is_empty() || file == ":memory:" {
        return Err(Error::job("`url` names no SQLite file").with_hint("write `sqlite:FILE`"));
    }
    let path = base.join(file);
    let path = std::path::absolute(&path).map_err(|cause| Error::io("find", &path, &cause))?;
    // Two spellings of one file must be equal, so that their outputs share a transaction.
    let in_real_folder = || Some(canonicalize(path.parent()?).ok()?.join(path.file_name()?));
    let path = canonicalize(&path).ok().or_else(in_real_folder).unwrap_or_else(|| path.clone());
    Ok(Url { name: format!("sqlite:{}", file.trim_start_matches("./")), place: Place::Sqlite(path) })
}

fn postgres_settings(text: &str) -> Result<Settings> {
    let (authority, rest) = text.split_at(text.find(['/', '?']).unwrap_or(text.len()));
    if rest.contains('@') {
        return Err(malformed("it has an `@` after a `/` or `?`"));
    }
    let (credentials, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, mut ports): (Vec<&str>, Vec<&str>) = servers.split(',').map(host_and_port).unzip();
    if ports.len() > 1 && ports.iter().any(|port| !port.is_empty()) {
        ports.iter_mut().filter(|port| port.is_empty()).for_each(|port| *port = "5432");
    }
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", ports.trim_matches(',')),
        ("dbname", path.trim_start_matches('/')),
    ];
    pairs.extend(query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or(("", ""))));
    let mut settings = Settings::new();
    for (key, value) in pairs {
        let known = SETTINGS.map(|(key, _)| key);
        let key = known
            .into_iter()
            .find(|known| *known == key)
            .ok_or_else(|| malformed(&format!("it has a setting after `?` that is none of {}", known.join(", "))))?;
        let value = percent_encoding::percent_decode_str(value).decode_utf8();
        let value = value.map_err(|_| malformed("its `%` escapes are not UTF-8"))?;
        if !value.is_empty() {
            settings.insert(key, value.into_owned());
        }
    }
    Ok(settings)
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn is_port(text: &str) -> bool {
    text.parse::<u16>().is_ok()
}

/// The settings that decide which tables a name means.
fn postgres_name(settings: &Settings) -> String {
    let part = |before: &str, key: &str, after: &str| match settings.get(key) {
        Some(value) if key == "host" && value.contains(':') => format!("[{value}]"),
        Some(value) => format!("{before}{}{after}", value.replace('/', "%2F")),
        None => String::new(),
    };
    let parts =
        [("", "user", "@"), ("", "host", ""), (":", "port", ""), ("/", "dbname", ""), ("?options=", "options", "")];
    format!("postgres://{}", parts.map(|(before, key, after)| part(before, key, after)).concat())
}

fn malformed(why: &str) -> Error {
    Error::job(format!("the PostgreSQL `url` is malformed: {why}"))
        .with_hint("in a name or password write @ / ? & % as %40 %2F %3F %26 %25, or put the password in PGPASSWORD")
}

impl PartialEq for Url {
    fn eq(&self, other: &Self) -> bool {
        match (&self.place, &other.place) {
            (Place::Sqlite(a), Place::Sqlite(b)) => a == b,
            _ => self.name == other.name,
        }
    }
}

impl Eq for Url {}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Url> {
        let environment = [("PGHOST", "there"), ("PGPORT", "6000"), ("PGDATABASE", "dw"), ("PGPASSWORD", "secret")];
        let variable = |name: &str| environment.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        Url::parse_with(text, Path::new("."), &variable)
    }

    #[test]
    fn variables_fill_the_gaps() {
        for (text, name) in [
            ("postgres://", "postgres://there:6000/dw"),
            ("postgresql://me@here/sales", "postgres://me@here:6000/sales"),
            ("postgres://[::1]:1?dbname=a%20b&sslmode=require", "postgres://[::1]:1/a b"),
            ("postgres://a,b:2", "postgres://a,b:5432,2/dw"),
        ] {
            assert_eq!(parse(text).unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_password_is_never_shown() {
        for text in [
            "postgres://me:secret@h/d",
            "postgres://me:a@secret@h/d",
            "postgres://me:secret/secret@h/d",
            "postgres://me:12?secret@h/d",
            "postgres://me:secret",
            "postgres://h/d?password=secret",
            "postgres://h/d?password=a&secret=b",
            "postgres://h/d?password=a@secret",
            "mysql://me:secret@h/d",
            "host=h password=secret",
        ] {
            assert!(!format!("{:?}", parse(text)).contains("secret"), "{text}");
        }
        assert_eq!(parse("postgres://me:old@h/d").unwrap(), parse("postgres://me@h/d?password=new").unwrap());
    }

    #[test]
    fn a_parameter_is_escaped_for_a_server_but_not_in_a_path() {
        assert_eq!(Url::spell_part("postgres://me:", "a/b".into()), "a%2Fb");
        assert_eq!(Url::spell_part("sqlite:///data/day=", "2024-01-31".into()), "2024-01-31");
    }

    #[test]
    fn spellings_of_one_file_are_equal() {
        assert_eq!(parse("sqlite:a.db").unwrap(), parse("sqlite:src/../a.db").unwrap());
        assert_ne!(parse("sqlite:a.db").unwrap(), parse("sqlite:src/a.db").unwrap());
        assert_eq!(parse("sqlite:./a.db").unwrap().to_string(), "sqlite:a.db");
    }
}
