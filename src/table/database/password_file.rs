//! PostgreSQL's password file, `.pgpass`, by the rules that libpq documents.

use std::path::PathBuf;

use super::url::Settings;
use crate::platform;

pub(super) struct PasswordFile {
    pub path: PathBuf,
    pub text: String,
}

impl PasswordFile {
    /// There is none if the settings have a password. The error says why a file that exists is ignored.
    pub fn read(settings: &Settings) -> Result<Option<Self>, String> {
        let path = settings.get("passfile").map(PathBuf::from).or_else(platform::postgres_password_file);
        let Some(path) = path.filter(|_| !settings.contains_key("password")) else { return Ok(None) };
        let Ok(metadata) = path.metadata() else { return Ok(None) };
        let ignored = |why: &str| format!("the password file {} is ignored, because {why}", path.display());
        if !metadata.is_file() {
            return Err(ignored("it is not a plain file"));
        }
        if platform::is_open_to_others(&metadata) {
            return Err(ignored("other users have access to it; `chmod 600` removes that access"));
        }
        let bytes = std::fs::read(&path).map_err(|cause| ignored(&format!("it cannot be read ({cause})")))?;
        Ok(Some(Self { text: String::from_utf8_lossy(&bytes).into_owned(), path }))
    }

    /// The password of the first line that matches. `settings` must have a single port.
    pub fn password(&self, host: &str, settings: &Settings) -> Option<String> {
        // If the settings have no user, the client gives the server the name of the system's.
        let user = settings.get("user").cloned().or_else(platform::user_name).unwrap_or_default();
        let wanted = [host, settings.get("port")?, settings.get("dbname").unwrap_or(&user), &user];
        let password_in = |mut line: &str| {
            for wanted in wanted {
                let is_any = line.starts_with("*:");
                let (field, rest) = first_field(line);
                line = rest.filter(|_| is_any || field == wanted)?;
            }
            Some(first_field(line).0)
        };
        let lines = self.text.trim_start_matches('\u{FEFF}').lines().filter(|line| !line.starts_with('#'));
        lines.filter_map(password_in).next().filter(|password| !password.is_empty())
    }
}

/// The text up to the first colon that no backslash escapes, and the text after that colon.
fn first_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let text = "\u{FEFF}#db:5432:dw:etl:comment\nshort:*\ndb:5432:dw:etl:first\r\ndb:*:*:etl:a\\:b\\\\:rest\n\
                    \\:\\:1:*:*:*:six\n\\*:*:*:*:star\n*:*:me:me:own\nempty:*:*:*:\nempty:*:*:*:later";
        let file = PasswordFile { path: PathBuf::new(), text: text.to_owned() };
        for (host, port, database, user, expected) in [
            ("db", "5432", Some("dw"), "etl", Some("first")),
            ("db", "5433", Some("dw"), "etl", Some("a:b\\")),
            ("db", "5432", Some("dw"), "other", None),
            ("#db", "5432", Some("dw"), "etl", None),
            ("short", "5432", Some("dw"), "etl", None),
            ("::1", "5432", None, "etl", Some("six")),
            ("any", "5432", None, "me", Some("own")),
            ("empty", "5432", None, "etl", None),
        ] {
            let pairs = [("port", port), ("user", user)].into_iter().chain(database.map(|name| ("dbname", name)));
            let settings = pairs.map(|(key, value)| (key, value.to_owned())).collect();
            assert_eq!(file.password(host, &settings).as_deref(), expected, "{host}:{port}:{user}");
        }
    }
}
