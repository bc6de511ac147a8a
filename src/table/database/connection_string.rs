//! An ODBC connection string. No message made here repeats any part of it, since any part may be a misplaced password.

use twox_hash::XxHash3_64;

use crate::error::{Error, Result};

/// The attributes that say in plain words which database is meant. Only these are printed.
const PRINTED: [&str; 19] = [
    "dsn",
    "filedsn",
    "driver",
    "server",
    "servername",
    "host",
    "hostname",
    "address",
    "port",
    "socket",
    "database",
    "dbname",
    "db",
    "dbq",
    "servicename",
    "schema",
    "uid",
    "user",
    "username",
];
const USER: [&str; 3] = ["uid", "user", "username"];
/// An attribute with one of these in its name holds a secret.
const SECRET: [&str; 7] = ["pwd", "pass", "secret", "token", "key", "credential", "authstr"];
/// An attribute with one of these in its name says how to reach a database, and not which.
const INCIDENTAL: [&str; 7] = ["timeout", "encrypt", "certificate", "ssl", "tls", "appname", DIALECT];
/// lkp's own attribute, which the driver does not get.
const DIALECT: &str = "lkp_dialect";

#[derive(Clone)]
pub(super) struct ConnectionString(Vec<Attribute>);

#[derive(Clone)]
struct Attribute {
    /// In lower case.
    key: String,
    value: String,
    /// The key and the value as the user wrote them, since drivers differ in how they read braces.
    written: String,
}

impl Attribute {
    fn is_named_like(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.key.contains(word))
    }

    /// The value without a password, and the password. Oracle takes one in `UID=user/password` and in
    /// `DBQ=user/password@service`.
    fn public_and_secret(&self) -> (&str, &str) {
        match self.key.as_str() {
            _ if self.is_named_like(&SECRET) => ("", &self.value),
            key if USER.contains(&key) => self.value.split_once('/').unwrap_or((&self.value, "")),
            "driver" => (&self.value, ""),
            _ => self.value.rsplit_once('@').map_or((&self.value, ""), |(login, place)| (place, login)),
        }
    }

    /// The service in Oracle's `UID=user/password@service`. A password that has an `@` is written in quotes there.
    fn service_behind_password(&self) -> Option<&str> {
        let (_, service) = self.public_and_secret().1.rsplit_once('@')?;
        Some(service).filter(|service| USER.contains(&self.key.as_str()) && !service.contains('"'))
    }
}

impl ConnectionString {
    pub fn parse(mut text: &str) -> Result<Self> {
        if text.contains('\0') || text.len() > 30_000 {
            return Err(malformed("it is longer than 30,000 bytes, or has a NUL character"));
        }
        let mut attributes = Vec::new();
        loop {
            text = text.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
            if text.is_empty() {
                break;
            }
            let pair = text.split_once('=').filter(|(key, _)| !key.contains(';'));
            let (key, rest) = pair.ok_or_else(|| malformed("a part between its semicolons has no `=`"))?;
            let (key, rest) = (key.trim_end(), rest.trim_start());
            let (value, len) = first_value(rest)?;
            let written = format!("{key}={}", rest[..len].trim_end());
            attributes.push(Attribute { key: key.to_lowercase(), value, written });
            text = &rest[len..];
        }
        let whole = Self(attributes);
        match ["dsn", "driver", "filedsn"].into_iter().any(|key| whole.get(key).is_some()) {
            true => Ok(whole),
            false => Err(Error::job("the ODBC `url` has neither `DSN` nor `Driver`")
                .with_hint("write `odbc:DSN=NAME`, or `odbc:Driver={NAME};Server=HOST;Database=NAME`")),
        }
    }

    /// `key` is in lower case.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|attribute| attribute.key == key).map(|attribute| attribute.value.as_str())
    }

    pub fn dialect(&self) -> Option<&str> {
        self.get(DIALECT)
    }

    /// A name that has no secret. It differs whenever the database may, so unknown attributes count by their hash.
    pub fn name(&self) -> String {
        let mut counted =
            Vec::from_iter(self.0.iter().filter(|it| !it.is_named_like(&SECRET) && !it.is_named_like(&INCIDENTAL)));
        counted.sort_by_key(|it| (PRINTED.iter().position(|key| *key == it.key), &it.key));
        let spelled = |it: &Attribute| format!("{}={}", it.key.to_uppercase(), it.public_and_secret().0);
        let (printed, others): (Vec<_>, Vec<_>) =
            counted.into_iter().partition(|it| PRINTED.contains(&it.key.as_str()));
        let services = printed.iter().filter_map(|it| it.service_behind_password()).map(str::to_owned);
        let others = Vec::from_iter(others.into_iter().map(spelled).chain(services)).join(";");
        let hash = (!others.is_empty()).then(|| format!("#{:08x}", XxHash3_64::oneshot(others.as_bytes()) as u32));
        Vec::from_iter(printed.into_iter().map(spelled).chain(hash)).join(";")
    }

    /// The text for the driver, in which `overrides` take the place of the user's attributes of the same names.
    pub fn for_driver(&self, overrides: &[(&str, &str)]) -> String {
        let is_kept =
            |it: &&Attribute| it.key != DIALECT && !overrides.iter().any(|(key, _)| key.eq_ignore_ascii_case(&it.key));
        let kept = self.0.iter().filter(is_kept).map(|attribute| attribute.written.clone());
        Vec::from_iter(kept.chain(overrides.iter().map(|(key, value)| format!("{key}={value}")))).join(";")
    }

    /// A driver's message, in case it repeats what it was given.
    pub fn without_secrets(&self, message: &str) -> String {
        let secrets =
            self.0.iter().map(|attribute| attribute.public_and_secret().1).filter(|secret| !secret.is_empty());
        secrets.fold(message.to_owned(), |message, secret| message.replace(secret, "***"))
    }

    /// How a parameter's value is written after the text `before`, so that it stays one value.
    pub fn spell_value(before: &str, value: String) -> String {
        // Outside braces, PostgreSQL's driver takes `%` and `+` in a password for escapes.
        let needs_braces = value.contains([';', '{', '}', '%', '+']) || value.trim() != value;
        let is_braced_driver = before.to_lowercase().ends_with("driver=") && value.starts_with('{');
        match before.trim_end().chars().last() {
            Some('{') => value.replace('}', "}}"),
            Some('=') if needs_braces && !is_braced_driver => format!("{{{}}}", value.replace('}', "}}")),
            _ => value,
        }
    }
}

/// The value that `text` starts with, and how many bytes it takes. Within braces, `}}` stands for `}`.
fn first_value(text: &str) -> Result<(String, usize)> {
    let Some(mut rest) = text.strip_prefix('{') else {
        let len = text.find(';').unwrap_or(text.len());
        return Ok((text[..len].trim_end().to_owned(), len));
    };
    let mut value = String::new();
    loop {
        let (part, after) = rest.split_once('}').ok_or_else(|| malformed("a `{` is never closed"))?;
        value += part;
        match after.strip_prefix('}') {
            Some(more) => (value, rest) = (value + "}", more),
            None if after.trim().is_empty() || after.trim_start().starts_with(';') => {
                return Ok((value, text.len() - after.len()));
            }
            None => return Err(malformed("a `}` is not followed by a semicolon")),
        }
    }
}

fn malformed(why: &str) -> Error {
    Error::job(format!("the ODBC `url` is malformed: {why}"))
        .with_hint("write KEY=VALUE;KEY=VALUE. Put a value that has a `;` in braces, and double each `}` within it")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> String {
        ConnectionString::parse(text).map_or_else(|error| format!("{error:?}"), |parsed| parsed.name())
    }

    #[test]
    fn the_name_differs_only_if_the_database_may() {
        assert_eq!(name(" uid = etl ;PWD={a;b}}};Dsn={dw};Encrypt=yes;"), "DSN=dw;UID=etl");
        assert_ne!(name("DSN=dw;Warehouse=a"), name("DSN=dw;Warehouse=b"));
        assert_ne!(name("Driver=x;UID=etl/a@first"), name("Driver=x;UID=etl/a@second"));
        assert_eq!(name("Driver=x;UID=etl/a@first"), name("Driver=x;UID=etl/b@first"));
        assert_eq!(name("Driver=x;UID=etl/\"a@b\""), "DRIVER=x;UID=etl");
    }

    #[test]
    fn a_password_is_never_shown() {
        for text in [
            "DSN=dw;PWD=secret",
            "DSN=dw;Password={a;secret}",
            "DSN=dw;PWD=a;secret",
            "DSN=dw;PWD=a;secret=secret",
            "DSN=dw;PWD=a;b=secret",
            "DSN=dw;PWD={secret",
            "DSN=dw;PWD={a}secret",
            "DSN=dw;UID=scott/secret",
            "DSN=dw;UID=scott/top@secret",
            "Driver=x;DBQ=scott/secret@dw",
            "PWD=secret",
        ] {
            assert!(!name(text).contains("secret"), "{text}");
        }
        assert_eq!(ConnectionString::parse("DSN=dw;PWD=hush").unwrap().without_secrets("bad 'hush'"), "bad '***'");
    }
}
