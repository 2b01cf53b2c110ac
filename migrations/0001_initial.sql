-- Ids are UUIDv7 in 16 bytes, times are RFC 3339 text, and documents are JSON text that is served as
-- it was stored. `seq` orders rows by arrival and is never reused, so it also serves as a cursor.

CREATE TABLE datasets (
    seq             INTEGER PRIMARY KEY AUTOINCREMENT,
    id              BLOB NOT NULL UNIQUE,
    name            TEXT,
    kind            TEXT NOT NULL,
    file            TEXT NOT NULL, -- The typed columns, under files/.
    file_hash       TEXT,          -- Known once a remote worker has asked for it.
    n_rows          INTEGER NOT NULL,
    idempotency_key TEXT,
    fingerprint     TEXT,          -- Of the request that came with the key.
    created_at      TEXT NOT NULL,
    format          TEXT NOT NULL,
    warnings        TEXT NOT NULL,
    columns         TEXT NOT NULL
) STRICT;

CREATE UNIQUE INDEX datasets_by_key ON datasets (idempotency_key) WHERE idempotency_key IS NOT NULL;

-- This table is also the queue.
CREATE TABLE jobs (
    seq                INTEGER PRIMARY KEY AUTOINCREMENT,
    id                 BLOB NOT NULL UNIQUE,
    status             TEXT NOT NULL DEFAULT 'queued',
    attempt            INTEGER NOT NULL DEFAULT 0, -- Raised by a claim; every later write checks it.
    worker             BLOB,                       -- Who made that claim. NULL is the local pool.
    probing            TEXT,                       -- The key of the probe that it trains for its study.
    cancel_requested   INTEGER NOT NULL DEFAULT 0,
    out_of_time        INTEGER NOT NULL DEFAULT 0, -- Its study's time limit has passed.
    suspect            INTEGER NOT NULL DEFAULT 0, -- Crashes that it was running in since it last advanced.
    crashes            INTEGER NOT NULL DEFAULT 0, -- Those of them in which it was rerun, and alone.
    memory_bytes       INTEGER NOT NULL,           -- What a run must reserve.
    phase              TEXT NOT NULL DEFAULT 'queued',
    epoch              INTEGER NOT NULL DEFAULT 0, -- The last one in `metrics`.
    epochs             INTEGER NOT NULL,
    checkpoint_epoch   INTEGER NOT NULL DEFAULT 0,
    eta_s              REAL,
    -- These three are not foreign keys, because a finished job outlives its datasets.
    dataset            BLOB NOT NULL,
    validation_dataset BLOB,
    test_dataset       BLOB,
    study              BLOB,
    hurdles            TEXT NOT NULL,              -- The losses that a trial must reach, or be pruned.
    name               TEXT,
    split_id           TEXT NOT NULL,
    test_id            TEXT NOT NULL,              -- Jobs with the same test rows share it.
    idempotency_key    TEXT,
    fingerprint        TEXT,
    created_at         TEXT NOT NULL,
    started_at         TEXT,
    finished_at        TEXT,
    spec               TEXT NOT NULL,
    warnings           TEXT NOT NULL,
    result             TEXT,
    error              TEXT,
    diagnosis          TEXT                        -- Last, so that polling does not read past it.
) STRICT;

CREATE INDEX jobs_in_queue ON jobs (suspect DESC, seq) WHERE status = 'queued';
CREATE INDEX jobs_by_worker ON jobs (worker) WHERE status = 'running';
CREATE INDEX jobs_by_status ON jobs (status);
CREATE INDEX jobs_by_dataset ON jobs (dataset);
CREATE INDEX jobs_by_study ON jobs (study, status) WHERE study IS NOT NULL;
CREATE INDEX jobs_by_name ON jobs (name) WHERE name IS NOT NULL;
CREATE INDEX jobs_by_loss ON jobs (coalesce(1.0 * json_extract(result, '$.validation.loss'), 9e999));
CREATE UNIQUE INDEX jobs_by_key ON jobs (idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE job_tags (
    tag TEXT NOT NULL,
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    PRIMARY KEY (tag, job)
) STRICT, WITHOUT ROWID;

CREATE INDEX job_tags_by_job ON job_tags (job);

-- Kept by the triggers below, so that the queue's bound costs the same however long the queue is.
CREATE TABLE job_counts (
    status TEXT PRIMARY KEY,
    n_jobs INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

INSERT INTO job_counts (status) VALUES ('queued'), ('running'), ('succeeded'), ('failed'), ('cancelled');

CREATE TRIGGER count_new_job AFTER INSERT ON jobs BEGIN
    UPDATE job_counts SET n_jobs = n_jobs + 1 WHERE status = new.status;
END;

CREATE TRIGGER count_changed_job AFTER UPDATE OF status ON jobs BEGIN
    UPDATE job_counts SET n_jobs = n_jobs - 1 WHERE status = old.status;
    UPDATE job_counts SET n_jobs = n_jobs + 1 WHERE status = new.status;
END;

CREATE TRIGGER count_deleted_job AFTER DELETE ON jobs BEGIN
    UPDATE job_counts SET n_jobs = n_jobs - 1 WHERE status = old.status;
END;

-- A row holds consecutive epochs, because an epoch can take less time than inserting a row.
CREATE TABLE metrics (
    job        INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    last_epoch INTEGER NOT NULL,
    n_epochs   INTEGER NOT NULL,
    items      TEXT NOT NULL, -- One JSON object a line.
    PRIMARY KEY (job, last_epoch)
) STRICT;

CREATE TABLE studies (
    seq                INTEGER PRIMARY KEY AUTOINCREMENT,
    id                 BLOB NOT NULL UNIQUE,
    kind               TEXT NOT NULL,
    status             TEXT NOT NULL DEFAULT 'queued',
    cancel_requested   INTEGER NOT NULL DEFAULT 0,
    n_jobs             INTEGER,       -- As planned, if that is known.
    time_limit_s       REAL,
    dataset            BLOB NOT NULL, -- These three cannot be deleted until the study has ended.
    validation_dataset BLOB,
    test_dataset       BLOB,
    idempotency_key    TEXT,
    fingerprint        TEXT,
    created_at         TEXT NOT NULL,
    started_at         TEXT,
    finished_at        TEXT,
    spec               TEXT NOT NULL,
    warnings           TEXT NOT NULL,
    result             TEXT,
    error              TEXT,
    setup              TEXT NOT NULL  -- With its proposals, all that is needed to carry on.
) STRICT;

CREATE INDEX studies_by_status ON studies (status);
CREATE UNIQUE INDEX studies_by_key ON studies (idempotency_key) WHERE idempotency_key IS NOT NULL;

-- Each job that a study asked for, in order. One whose settings were refused has no job.
CREATE TABLE proposals (
    study    BLOB NOT NULL REFERENCES studies (id) ON DELETE CASCADE,
    ordinal  INTEGER NOT NULL,
    job      BLOB,
    refusal  TEXT,
    proposal TEXT NOT NULL,
    PRIMARY KEY (study, ordinal)
) STRICT;

-- A job's model, checkpoint and record, and a dataset's probes. A small one is held here, where it
-- shares the commit's one sync; a large one is a file, so that it does not hold up the only writer.
CREATE TABLE artifacts (
    owner BLOB NOT NULL,
    name  TEXT NOT NULL,
    file  TEXT,
    bytes BLOB,
    PRIMARY KEY (owner, name),
    CHECK ((file IS NULL) <> (bytes IS NULL))
) STRICT;

-- How often each set of held-out rows has been scored. Deleting a job does not undo a look.
CREATE TABLE looks (
    test_id TEXT PRIMARY KEY,
    n_looks INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
