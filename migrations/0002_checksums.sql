-- The XXH3 of an artifact's bytes. The first start after this migration fills it in for older ones.
ALTER TABLE artifacts ADD COLUMN checksum INTEGER;

CREATE INDEX datasets_by_hash ON datasets (file_hash) WHERE file_hash IS NOT NULL;
CREATE INDEX jobs_cancelled_in_queue ON jobs (seq) WHERE status = 'queued' AND cancel_requested;
