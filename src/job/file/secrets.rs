//! Which parameters may be passwords, and so must not be stored or shown.

use toml::{Table, Value};

use super::parameters::Parameters;
use crate::lookup::Parameter;

const SECRET_WORDS: [&str; 8] =
    ["passw", "passphrase", "pwd", "secret", "token", "credential", "api_key", "access_key"];

pub(super) fn is_name_of_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word)) || name.split('_').any(|word| ["pw", "pass"].contains(&word))
}

/// Each parameter with its value, unless that may be a password. `databases` are the URLs as lkp prints them.
pub(super) fn shown_parameters(
    job: &Table,
    parameters: &Parameters,
    databases: &[&String],
) -> Vec<(String, Option<String>)> {
    let mut urls = Vec::new();
    collect_urls(job, &mut urls);
    let shown = |parameter: &Parameter| {
        let value = parameter.value.to_string();
        let is_url_with_password = value.contains("://") && value.contains('@')
            || ["password=", "pwd="].iter().any(|key| value.to_lowercase().contains(key));
        // A printed URL has no password. A password may happen to be the name of the user, though.
        let is_printed = databases.iter().any(|database| database.contains(&value));
        let is_secret_in = |url: &&str| {
            let places = Parameters::places_in(url, parameter);
            let follows_key = |&place: &usize| url[..place].ends_with([':', '=', '{']);
            !url.starts_with("sqlite:") && !places.is_empty() && (!is_printed || places.iter().any(follows_key))
        };
        let is_secret = is_name_of_secret(&parameter.name) || is_url_with_password || urls.iter().any(is_secret_in);
        (parameter.name.clone(), (!is_secret).then_some(value))
    };
    parameters.values.iter().map(shown).collect()
}

fn collect_urls<'t>(table: &'t Table, urls: &mut Vec<&'t str>) {
    for (key, value) in table {
        match value {
            Value::String(url) if key == "url" => urls.push(url),
            Value::Table(inner) => collect_urls(inner, urls),
            Value::Array(items) => items.iter().filter_map(Value::as_table).for_each(|it| collect_urls(it, urls)),
            _ => {}
        }
    }
}
