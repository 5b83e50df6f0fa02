-- A process's calls outside any run are listed as a run with the process's id.
CREATE TABLE run (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    label TEXT,
    service TEXT NOT NULL,
    framework TEXT,
    command_id TEXT,
    start_ns INTEGER NOT NULL,
    latest_ns INTEGER NOT NULL,
    -- 'open', then 'finished' or 'failed'; NULL for a process or an enclosing trace, which have no span of their own.
    state TEXT,
    agents TEXT,  -- JSON, once the run has ended
    calls INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost_usd REAL,
    partial INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX run_by_start ON run (start_ns);
CREATE INDEX run_by_label ON run (label, start_ns) WHERE label IS NOT NULL;
CREATE INDEX run_by_job ON run (service, name, start_ns);

CREATE TABLE span (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,
    id TEXT NOT NULL,
    parent_id TEXT,
    trace_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER,  -- NULL while open
    -- What this span adds to its run's totals.
    calls INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost_usd REAL,
    partial INTEGER NOT NULL,
    attributes TEXT NOT NULL,  -- JSON
    bodies TEXT,  -- JSON: attribute name to a content's key or a list of them; 0 where the store was full
    UNIQUE (run, id)
) STRICT;
CREATE INDEX flag_by_run ON span (run) WHERE kind = 'flag';

-- Each distinct message, instruction, tool schema or other body, once.
CREATE TABLE content (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,
    json TEXT NOT NULL
) STRICT;

-- Of each content's text, folded by texts.searchable: the tokenizer's own folding does not know Turkish.
CREATE VIRTUAL TABLE content_index USING fts5 (
    text, tokenize = 'trigram case_sensitive 1', detail = none, content = '', contentless_delete = 1
);

CREATE TABLE content_use (
    content INTEGER NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (content, run)
) STRICT, WITHOUT ROWID;

-- Totals follow the rows, so that a span which arrives twice counts once.
CREATE TRIGGER add_to_run AFTER INSERT ON span WHEN new.kind IN ('call', 'attempt', 'usage') BEGIN
    UPDATE run SET
        calls = calls + new.calls,
        attempts = attempts + new.attempts,
        input_tokens = coalesce(input_tokens + new.input_tokens, input_tokens, new.input_tokens),
        output_tokens = coalesce(output_tokens + new.output_tokens, output_tokens, new.output_tokens),
        cost_usd = coalesce(cost_usd + new.cost_usd, cost_usd, new.cost_usd),
        partial = partial OR new.partial
    WHERE key = new.run;
END;
