"""The store's tables, and the migrations between its formats. rows.py explains the columns."""

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE models (
    name TEXT PRIMARY KEY, spec_hash BLOB NOT NULL, round_s REAL NOT NULL, probes BLOB NOT NULL,
    next_sequence INTEGER NOT NULL DEFAULT 1, first_base INTEGER NOT NULL DEFAULT 1, snapshot INTEGER,
    verdict TEXT NOT NULL DEFAULT '', judged_day INTEGER NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0, moments BLOB
);
CREATE TABLE releases (
    model TEXT NOT NULL, sequence INTEGER NOT NULL, channel TEXT NOT NULL, time REAL NOT NULL, cause TEXT NOT NULL,
    withdrawn INTEGER NOT NULL DEFAULT 0, weights_hash BLOB NOT NULL, weights BLOB NOT NULL, message BLOB NOT NULL,
    PRIMARY KEY (model, sequence)
);
CREATE INDEX releases_by_channel ON releases (model, channel, sequence);
CREATE TABLE invites (
    name TEXT PRIMARY KEY, grp TEXT NOT NULL, token_hash BLOB NOT NULL UNIQUE, expires REAL NOT NULL
);
CREATE TABLE devices (
    name TEXT PRIMARY KEY, grp TEXT NOT NULL, model TEXT NOT NULL, token_hash BLOB NOT NULL UNIQUE,
    signing_key BLOB NOT NULL, tls_point BLOB NOT NULL, revoked INTEGER NOT NULL DEFAULT 0,
    sequence INTEGER NOT NULL DEFAULT 0, reputation REAL NOT NULL DEFAULT 0, quarantined INTEGER NOT NULL DEFAULT 0,
    norm REAL, kl REAL, accepted INTEGER NOT NULL DEFAULT 0, refused INTEGER NOT NULL DEFAULT 0,
    seen REAL, active INTEGER NOT NULL DEFAULT 0, learns INTEGER NOT NULL DEFAULT 0, running INTEGER,
    alarms TEXT NOT NULL DEFAULT '[]', boots TEXT NOT NULL DEFAULT '{}', duplicate_seen REAL
);
CREATE INDEX devices_by_group ON devices (model, grp, learns);
CREATE TABLE certificates (device TEXT NOT NULL, expires REAL NOT NULL, pem BLOB NOT NULL);
CREATE INDEX certificates_by_device ON certificates (device, expires);
CREATE TABLE updates (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, model TEXT NOT NULL, members TEXT NOT NULL,
    sequence INTEGER NOT NULL, base BLOB NOT NULL, bytes INTEGER NOT NULL, reputation REAL NOT NULL,
    outcome TEXT NOT NULL, release INTEGER, share REAL, delta BLOB
);
CREATE INDEX updates_waiting ON updates (model) WHERE outcome = 'waiting';
CREATE INDEX updates_by_members ON updates (members, id);
CREATE TABLE days (
    device TEXT NOT NULL, day INTEGER NOT NULL, channel TEXT NOT NULL, version INTEGER NOT NULL,
    reward REAL NOT NULL, costs TEXT NOT NULL, meter_kwh REAL, PRIMARY KEY (device, day)
);
CREATE INDEX days_by_day ON days (day);
CREATE TABLE refusals (id INTEGER PRIMARY KEY, time REAL NOT NULL, device TEXT, reason TEXT NOT NULL, detail TEXT);
CREATE TABLE events (id INTEGER PRIMARY KEY, time REAL NOT NULL, text TEXT NOT NULL);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
PRAGMA user_version = 1;
"""
# Each entry leads to the next format. A new store goes through them too.
MIGRATIONS = [
    [
        "ALTER TABLE devices ADD secure INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE devices ADD epsilon REAL",
        "ALTER TABLE devices ADD opened INTEGER",
    ],
    [
        "ALTER TABLE models ADD twins INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE models ADD trial TEXT NOT NULL DEFAULT '{}'",
        "ALTER TABLE devices ADD judges INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE devices ADD voted_on INTEGER",
        "ALTER TABLE devices ADD vote INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE devices ADD tried_periods INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE devices ADD tried_percent INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE periods (
            model TEXT NOT NULL, device TEXT NOT NULL, period INTEGER NOT NULL, version INTEGER NOT NULL,
            reward REAL NOT NULL, costs TEXT NOT NULL, PRIMARY KEY (device, period)
        )""",
        """CREATE TABLE verify_days (
            device TEXT NOT NULL, day INTEGER NOT NULL, handed_back INTEGER NOT NULL, as_planned INTEGER NOT NULL,
            meter_kwh REAL, outdoor_c REAL, PRIMARY KEY (device, day)
        )""",
    ],
    [
        "ALTER TABLE models ADD differences TEXT NOT NULL DEFAULT '[]'",
        "UPDATE models SET verdict = '' WHERE verdict LIKE 'no worse than%' AND NOT paused",  # of a promoted release
        "ALTER TABLE devices ADD stopped INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE alarms (
            id INTEGER PRIMARY KEY, device TEXT NOT NULL, name TEXT NOT NULL, began REAL NOT NULL,
            is_over INTEGER NOT NULL, ended REAL
        )""",
        "CREATE INDEX alarms_by_device ON alarms (is_over, device)",
        """INSERT INTO counters SELECT 'rollbacks_by_operators', count(*) FROM events
            WHERE text LIKE '%: rolled back to % by an operator' GROUP BY 1""",
    ],
]
FORMAT = 1 + len(MIGRATIONS)
