//! Connecting, with the meanings that libpq gives to `sslmode`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use postgres::config::SslMode;
use postgres::error::SqlState;
use postgres::{Client, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{explain, tls};
use crate::error::{Error, Result};
use crate::table::database::password_file::PasswordFile;
use crate::table::database::url::Settings;

const SOCKET_FOLDER: &str = "/var/run/postgresql";

/// Also returns a warning if the connection is less safe than the user would think.
pub(super) fn connect(settings: &Settings) -> Result<(Client, Option<String>)> {
    let file = match PasswordFile::read(settings) {
        Ok(Some(file)) => file,
        Ok(None) => return connect_with(settings),
        Err(ignored) => {
            let (client, warning) = connect_with(settings).map_err(|error| error.with_hint(&ignored))?;
            return Ok((client, warning.or(Some(ignored))));
        }
    };
    // Each of several hosts has a password of its own.
    let list = |key| settings.get(key).map_or("", String::as_str).split(',');
    let mut outcome = Err(Error::job("the `url` names no host"));
    for (host, port) in list("host").zip(list("port").cycle()) {
        let mut one = settings.clone();
        one.insert("port", port.to_owned());
        one.extend((!host.is_empty()).then(|| ("host", host.to_owned())));
        let password = file.password(if ["", SOCKET_FOLDER].contains(&host) { "localhost" } else { host }, &one);
        let origin = match password {
            Some(_) => format!("the password is from {}", file.path.display()),
            None => format!("{} has no password for this connection", file.path.display()),
        };
        one.extend(password.map(|password| ("password", password)));
        outcome = connect_with(&one).map_err(|error| match error.message().contains("password") {
            true => error.with_hint(origin),
            false => error,
        });
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Also returns a warning if the server offered TLS and the connection does without it.
fn connect_with(settings: &Settings) -> Result<(Client, Option<String>)> {
    let root = settings.get("sslrootcert").map(String::as_str);
    let default_mode = if root == Some("system") { "verify-full" } else { "prefer" };
    let mode = settings.get("sslmode").map_or(default_mode, String::as_str);
    let host = settings.get("host").map(String::as_str);
    let host = host.unwrap_or_else(|| if Path::new(SOCKET_FOLDER).is_dir() { SOCKET_FOLDER } else { "localhost" });
    let (first, second) = match mode {
        "disable" => (SslMode::Disable, None),
        "allow" => (SslMode::Disable, Some(SslMode::Require)),
        "prefer" => (SslMode::Prefer, Some(SslMode::Disable)),
        "require" | "verify-ca" | "verify-full" => (SslMode::Require, None),
        _ => {
            return Err(Error::job("unknown `sslmode`")
                .with_hint("choose from: disable, allow, prefer, require, verify-ca, verify-full"));
        }
    };
    let is_local = host.split(',').all(|host| host.starts_with('/'));
    let roots = if is_local || first != SslMode::Require { None } else { roots(mode, root)? };
    let tls = tls::connector(roots, mode == "verify-full")?;
    let mut config = config(settings, host)?;
    let mut attempt = |mode| config.ssl_mode(if is_local { SslMode::Disable } else { mode }).connect(tls.clone());
    let cause = match attempt(first) {
        Ok(client) => return Ok((client, None)),
        Err(cause) => cause,
    };
    let other_way_may_work =
        cause.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) || cause.to_string().contains("TLS");
    let why = explain(&cause);
    let Some(client) = second.filter(|_| other_way_may_work).and_then(|mode| attempt(mode).ok()) else {
        let hint = match why.contains("invalid peer certificate") {
            true => "check the server's certificate against `sslrootcert` and the host in the `url`",
            false => "check the server, the `url` and the PG* variables, then run the same command again",
        };
        return Err(Error::storage(format!("cannot connect: {why}")).with_hint(hint));
    };
    let warning = format!(
        "the connection is not encrypted, because the attempt with TLS failed ({why}); \
         `sslmode=require` forbids this, and `sslmode=disable` accepts it"
    );
    Ok((client, (second == Some(SslMode::Disable)).then_some(warning)))
}

fn config(settings: &Settings, host: &str) -> Result<Config> {
    let others = settings.iter().filter(|(key, _)| !["host", "passfile", "sslmode", "sslrootcert"].contains(key));
    let pairs = others.map(|(key, value)| (*key, value.as_str())).chain([("host", host)]);
    let quoted = pairs.map(|(key, value)| format!("{key}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'")));
    let mut config: Config = quoted.collect::<String>().parse().map_err(|cause| Error::job(explain(&cause)))?;
    if !settings.contains_key("application_name") {
        config.application_name("lkp");
    }
    if !settings.contains_key("connect_timeout") {
        config.connect_timeout(Duration::from_secs(30));
    }
    // A scheduled load should notice a server that vanished in minutes, not in the system's two hours.
    config.keepalives_idle(Duration::from_secs(60)).keepalives_interval(Duration::from_secs(10));
    Ok(config)
}

/// The authorities that must have signed the server's certificate, if any must.
fn roots(mode: &str, named: Option<&str>) -> Result<Option<Vec<CertificateDer<'static>>>> {
    let usual = || crate::platform::postgres_folder().map(|it| it.join("root.crt")).filter(|path| path.exists());
    let certificates = match named.map(PathBuf::from).or_else(usual) {
        // Anyone can get a certificate from one of the system's authorities, so only the name proves anything.
        Some(_) if named == Some("system") && mode != "verify-full" => {
            return Err(Error::job("`sslrootcert=system` needs `sslmode=verify-full`"));
        }
        Some(_) if named == Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(path) => CertificateDer::pem_file_iter(&path)
            .and_then(Iterator::collect)
            .map_err(|cause| Error::job(format!("cannot read the certificates in {}: {cause}", path.display())))?,
        None if mode == "require" => return Ok(None),
        None => {
            return Err(Error::job(format!("`sslmode={mode}` needs a root certificate"))
                .with_hint("set `sslrootcert` or PGSSLROOTCERT to a PEM file, or to `system`"));
        }
    };
    Ok(Some(certificates))
}
