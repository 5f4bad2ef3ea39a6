"""The tables, as a list of migrations. A database's version is the number that it has had.

Once a version is released, append a migration and never edit an earlier one.
"""

APPLICATION_ID = 0x43747845  # "CtxE"

_SCHEMA_1 = """
CREATE TABLE sets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    digest TEXT,
    may_be_default INTEGER NOT NULL DEFAULT 1,
    imported_at TEXT NOT NULL
);

-- Rows never change. A replaced set lets go of its cases, and old runs keep theirs.
CREATE TABLE cases (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    set_id INTEGER REFERENCES sets ON DELETE SET NULL,
    name TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX cases_by_set ON cases (set_id);

-- What a model wrote about a passage, and how many cases it was asked for.
CREATE TABLE drafts (key TEXT PRIMARY KEY, asked INTEGER NOT NULL, data TEXT NOT NULL);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    test_set TEXT NOT NULL,
    settings TEXT NOT NULL,
    started_at TEXT NOT NULL,
    ended_at TEXT,
    git_commit TEXT,
    fingerprint TEXT NOT NULL DEFAULT '{}',
    bill TEXT NOT NULL DEFAULT '{}',
    message TEXT,
    owner TEXT,
    absent TEXT NOT NULL DEFAULT '{}'
);

CREATE TABLE artifacts (
    run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (run_id, name)
);

CREATE TABLE sources (
    run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    status TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX sources_by_run ON sources (run_id, status);

-- A row for each case and repeat, made with the run. Its status is NULL until it has run.
CREATE TABLE results (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    case_id INTEGER NOT NULL REFERENCES cases,
    repeat INTEGER NOT NULL,
    status TEXT,
    grade TEXT,
    latency_ms REAL,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost REAL,
    began_at REAL
);
CREATE INDEX results_by_age ON results (run_id, began_at) WHERE began_at IS NOT NULL;
CREATE INDEX results_by_run ON results (run_id);
CREATE INDEX results_by_status ON results (run_id, status);
CREATE INDEX results_by_case ON results (case_id);

-- The long strings of traces and replays. Each of those lists the ids that it uses in `texts`.
CREATE TABLE texts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,
    text TEXT NOT NULL
);

CREATE TABLE traces (
    result_id INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE,
    texts TEXT NOT NULL,
    data TEXT NOT NULL
);

CREATE TABLE diagnoses (
    result_id INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE,
    label TEXT NOT NULL,
    cause TEXT,
    data TEXT NOT NULL
);

CREATE TABLE replays (
    id INTEGER PRIMARY KEY,
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    texts TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX replays_by_result ON replays (result_id);

-- How far each case's evidence got. Worked out from the trace when a view first needs it.
CREATE TABLE reaches (
    result_id INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE,
    run_id INTEGER NOT NULL,
    reached TEXT,
    rank INTEGER,
    top_k INTEGER
);
CREATE INDEX reaches_by_run ON reaches (run_id, reached, rank, top_k);

CREATE TABLE experiments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    design TEXT NOT NULL,
    started_at TEXT NOT NULL,
    ended_at TEXT,
    conclusion TEXT
);

CREATE TABLE experiment_rows (
    run_id INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    experiment_id INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    phase TEXT NOT NULL
);

CREATE TABLE readings (
    result_id INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE,
    data TEXT NOT NULL
);

-- Replies that an unfinished experiment has paid for, for its other rows to use.
CREATE TABLE shared_replies (
    experiment_id INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    key TEXT NOT NULL,
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    ended REAL NOT NULL,
    request TEXT NOT NULL,
    content_type TEXT NOT NULL,
    body BLOB NOT NULL,
    latency_ms REAL NOT NULL,
    UNIQUE (experiment_id, key)
);
CREATE INDEX shared_replies_by_result ON shared_replies (result_id);

CREATE TABLE verdicts (key TEXT PRIMARY KEY, grade TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE overrulings (key TEXT PRIMARY KEY, grade TEXT NOT NULL) WITHOUT ROWID;
"""

MIGRATIONS: tuple[str, ...] = (_SCHEMA_1,)
