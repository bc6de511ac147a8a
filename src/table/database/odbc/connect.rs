//! Connects, and learns which database and which driver have answered.

use super::driver::{self, Driver, Habits, Info};
use super::link::Failure;
use super::product::Product;
use super::{Odbc, Server};
use crate::error::{Error, Result};
use crate::platform::ODBC_MANAGER;
use crate::table::database::connection_string::ConnectionString;

/// PostgreSQL's own driver must leave savepoints, cursors and line ends to lkp, whatever the data source says.
const POSTGRES_DRIVER: [(&str, &str); 9] = [
    ("Protocol", "7.4-0"),
    ("UseDeclareFetch", "0"),
    ("UseServerSidePrepare", "1"),
    ("LFConversion", "0"),
    ("Parse", "0"),
    // Otherwise it describes a `numeric` without a precision as a `numeric(28,6)`. The number is that of VARCHAR.
    ("NumericAs", "12"),
    ("UnknownSizes", "1"),
    // It knows the length of a `char(n)` up to this one, which it also gives for a `char` without a length.
    ("MaxVarcharSize", "4000"),
    ("BatchSize", "1000"),
];
const MARIADB_DRIVER: [(&str, &str); 1] = [("CHARSET", "utf8mb4")];

pub(in crate::table::database) fn connect(attributes: &ConnectionString) -> Result<Odbc> {
    #[cfg(test)]
    if attributes.get("driver") == Some("recorder") {
        return super::tests::recorder(attributes);
    }
    let chosen = attributes.dialect().map(Product::chosen_as).transpose()?;
    driver::load().map_err(|cause| {
        Error::job(format!(
            "an `odbc:` URL needs the driver manager {}, which cannot be loaded: {cause}",
            ODBC_MANAGER.name
        ))
        .with_hint(ODBC_MANAGER.how_to_install)
    })?;
    let mut driver = open(attributes, &[])?;
    let product = chosen.unwrap_or_else(|| Product::reported_as(&driver.text_info(Info::DbmsName)));
    let library = driver.text_info(Info::DriverName).to_lowercase();
    // Only a connection tells which driver a data source has, and these settings can only be made in connecting.
    let settings: &[_] = match product {
        Product::Postgres if library.contains("psqlodbc") => &POSTGRES_DRIVER,
        Product::MySql if library.contains("maodbc") => &MARIADB_DRIVER,
        _ => &[],
    };
    if !settings.is_empty() {
        drop(driver);
        driver = open(attributes, settings)?;
    }
    let is_known = !settings.is_empty() && ODBC_MANAGER.is_narrow_text_utf8;
    driver.habits = Habits { product, is_wide: !is_known, can_fetch_again: is_known && product == Product::Postgres };
    let server = Server {
        product,
        is_mariadb: [Info::DbmsName, Info::DbmsVersion].iter().any(|&kind| driver.text_info(kind).contains("MariaDB")),
        quote: driver.text_info(Info::IdentifierQuoteChar).chars().find(|quote| *quote != ' ').unwrap_or('"'),
        // This is `SQL_IC_UPPER`.
        has_upper_case_names: product == Product::Oracle
            || product == Product::Plain && driver.number_info(Info::IdentifierCase) == 1,
        has_transactions: driver.number_info(Info::TransactionCapable) != 0,
    };
    Odbc::new(Box::new(driver), server)
}

fn open(attributes: &ConnectionString, settings: &[(&str, &str)]) -> Result<Driver> {
    Driver::connect(&attributes.for_driver(settings)).map_err(|failure| explain(&failure, attributes))
}

fn explain(Failure { state, message, .. }: &Failure, attributes: &ConnectionString) -> Error {
    let shown = attributes.without_secrets(message);
    if message.contains("Can't open lib") {
        return Error::job(format!("the ODBC driver is not installed, or cannot be loaded: {shown}")).with_hint(
            "install the database's driver. `Driver` must be a section of /etc/odbcinst.ini, or the path of a library",
        );
    }
    if state == "IM002" {
        let name = attributes.get("dsn").unwrap_or_default();
        return Error::job(format!("there is no ODBC data source `{name}` that names a driver"))
            .with_hint(format!("{}, or write `odbc:Driver={{NAME}};Server=HOST;…`", ODBC_MANAGER.how_to_add_source));
    }
    // PostgreSQL's driver has one state for every failure to connect.
    if state == "28000" || message.contains("authentication failed") || message.contains("no password supplied") {
        return Error::storage(format!("cannot connect: the database refuses this user or password: {shown}"))
            .with_hint("check `UID` and `PWD`, in the `url` or in the data source");
    }
    Error::storage(format!("cannot connect: {shown}"))
        .with_hint("check the server and the `url`, then run the same command again")
}
