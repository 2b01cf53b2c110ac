//! Brings the database up to this release's schema, or says why it cannot be.

use anyhow::{anyhow, ensure};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, SqlSafeStr, SqlitePool};

use super::{Directory, Files, artifacts};

/// In order. They are listed here because `sqlx::migrate!` would compile sqlx and SQLite twice.
const MIGRATIONS: [(&str, &str); 2] = [
    ("initial", include_str!("../../migrations/0001_initial.sql")),
    ("checksums", include_str!("../../migrations/0002_checksums.sql")),
];
/// In `user_version`, once what schema 2 needs beyond its SQL has been done.
const SUMMED_AND_SCRUBBED: i64 = 1;

pub async fn migrate(
    writer: &SqlitePool,
    directory: &Directory,
    files: &Files,
) -> anyhow::Result<()> {
    let is_new: bool =
        sqlx::query_scalar("SELECT count(*) = 0 FROM sqlite_schema").fetch_one(writer).await?;
    // The sweep would take every one of them for an orphan.
    ensure!(
        !is_new || files.names()?.is_empty(),
        "{directory} has files in files/ but no database that names them; \
         restore the database, or choose another data directory"
    );

    let migrations = MIGRATIONS.into_iter().zip(1..).map(|((name, sql), version)| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    let migrator = Migrator::with_migrations(migrations.collect());
    migrator.run(writer).await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => anyhow!(
            "{directory} was written by a newer release of fitwell (schema {version}, and this \
             release knows {}); upgrade fitwell to open it",
            MIGRATIONS.len()
        ),
        MigrateError::VersionMismatch(version) => anyhow!(
            "{directory} was written by a build of fitwell with a different schema {version}; \
             open it with that build, or choose another data directory"
        ),
        other => other.into(),
    })?;

    let done: i64 = sqlx::query_scalar("PRAGMA user_version").fetch_one(writer).await?;
    if done < SUMMED_AND_SCRUBBED {
        artifacts::add_checksums(writer, files).await?;
        // Schema 1 left deleted rows in its free pages. On a full disk, the next start tries again.
        if is_new || sqlx::raw_sql("VACUUM").execute(writer).await.is_ok() {
            let mark = format!("PRAGMA user_version = {SUMMED_AND_SCRUBBED}");
            sqlx::raw_sql(AssertSqlSafe(mark)).execute(writer).await?;
        }
    }
    Ok(())
}
