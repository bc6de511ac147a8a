//! Named locks that last until the transaction ends.

use super::Odbc;
use super::product::Product;
use crate::error::{Error, Result};
use crate::table::database::connection::{Connection, lock_number, text};
use crate::table::database::runs::{self, RUNS};
use crate::value::Datum;

pub(super) fn take(odbc: &mut Odbc, name: &str) -> Result<()> {
    let number = lock_number(name);
    let name = format!("lkp lock {number:016x}");
    let is_taken = match odbc.server.product {
        Product::Postgres => {
            return odbc
                .execute("SELECT pg_advisory_xact_lock(CAST(? AS int8))", &[Datum::Int(number.cast_signed())])
                .map(drop);
        }
        // A lock that the transaction owns would need one that has begun, which takes a statement on a table.
        Product::SqlServer => {
            let sql =
                "EXEC sp_getapplock @Resource = ?, @LockMode = 'Exclusive', @LockOwner = 'Session', @LockTimeout = -1";
            odbc.execute(sql, &[text(&name)])?;
            odbc.holds("SELECT 1 WHERE APPLOCK_MODE('public', ?, 'Session') = 'Exclusive'", &[text(&name)])?
        }
        // MariaDB has no way to ask for an endless wait, so this is a year.
        Product::MySql => odbc.holds("SELECT GET_LOCK(?, 31536000)", &[text(&name)])?,
        // Oracle's named locks need a grant that few users have. But an insert waits for any transaction that has
        // inserted the same key, even if that has deleted it again. While there is no such table, no run is applying.
        Product::Oracle | Product::Plain => {
            for table in odbc.own_tables(RUNS)? {
                runs::insert(odbc, &table, &name, "lock")?;
                runs::delete(odbc, &table, &name)?;
            }
            return Ok(());
        }
    };
    if !is_taken {
        return Err(Error::storage("the database has not granted a lock").with_hint("run the same command again"));
    }
    odbc.locks.push(name);
    Ok(())
}

/// Releases the locks that the end of a transaction does not.
pub(super) fn release(odbc: &mut Odbc) -> Result<()> {
    let sql = match odbc.server.product {
        Product::SqlServer => "EXEC sp_releaseapplock @Resource = ?, @LockOwner = 'Session'",
        _ => "SELECT RELEASE_LOCK(?)",
    };
    std::mem::take(&mut odbc.locks).iter().try_for_each(|name| odbc.execute(sql, &[text(name)]).map(drop))
}
