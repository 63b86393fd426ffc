PRAGMA application_id = 0x6c6f6f70;

CREATE TABLE statistics (
    function TEXT NOT NULL,
    module TEXT NOT NULL,
    build TEXT NOT NULL,
    -- Times are in milliseconds since 1970.
    saved_ms INTEGER NOT NULL,
    statistics TEXT NOT NULL,
    PRIMARY KEY (function, module, build)
) STRICT;

CREATE TABLE incidents (
    -- Never reused, even after old incidents are deleted.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The id that its watch printed. It differs if that one was taken while the store could not be written.
    announced_id INTEGER NOT NULL,
    opened_ms INTEGER NOT NULL,
    last_seen_ms INTEGER NOT NULL,
    pid INTEGER NOT NULL,
    tid INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,
    outcome TEXT NOT NULL,
    -- The whole incident as JSON. The columns above are copies, to search by.
    incident TEXT NOT NULL,
    evidence TEXT
) STRICT;

CREATE INDEX incidents_by_opening ON incidents (opened_ms);
CREATE INDEX incidents_by_last_seen ON incidents (last_seen_ms);
CREATE INDEX incidents_by_fingerprint ON incidents (fingerprint);
