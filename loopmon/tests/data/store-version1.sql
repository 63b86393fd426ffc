-- A store as version 1 of the format was written. Every later loopmon must open it: never edit this.
PRAGMA journal_mode = WAL;
PRAGMA application_id = 1819242352;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE statistics (
    function TEXT NOT NULL,
    module TEXT NOT NULL,
    build TEXT NOT NULL,
    -- Times are in milliseconds since 1970.
    saved_ms INTEGER NOT NULL,
    statistics TEXT NOT NULL,
    PRIMARY KEY (function, module, build)
) STRICT;
INSERT INTO statistics VALUES('calc1','api-server','9f3a',1798230415767,'{"calls":4,"weight":4.0,"mean_ns":25000000.0,"squares":300000000000000.0,"histogram":{"96":3.0,"100":1.0}}');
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
INSERT INTO incidents VALUES(1,1,1772357400250,1772357403260,412,415,'5f2c9a1e7b3d','ended','{"id":1,"opened":"2026-03-01T09:30:00.250Z","host":"web-1","watch":"api-server","fingerprint":"5f2c9a1e7b3d","kind":"loop","pid":412,"command":"api-server","tid":415,"name":"worker-2","cpu_percent":99.2,"verdict":"repeating","reason":"its state repeats every 2 iterations","unless":["another thread writes `y`"],"loop":{"function":"calc1","file":"src/service.c","line":14,"module":"api-server","offset":"0x11c4"},"variables":[{"name":"y","pattern":"constant","values":[10.0],"condition":"y > 0"},{"name":"x","pattern":"cycle","period":2,"values":[6.0,8.0],"condition":"x != 3"}],"stack":[{"function":"fmod","module":"libm.so.6","offset":"0x2a310"},{"function":"calc1","file":"src/service.c","line":15,"module":"api-server","offset":"0x11d0"}],"function":"calc1","elapsed_ms":350.0,"bound_ms":100.0,"arguments":[{"name":"x","value":6.0},{"name":"y","value":10.0}],"action":"terminate","due":true,"signals":[{"signal":"SIGTERM","at_ms":2000.0},{"signal":"SIGKILL","at_ms":3000.0}],"other_threads":3,"ends_container":true,"outcome":"ended","duration_ms":3010.0,"cpu_before_percent":99.2,"cpu_after_percent":0.0,"host_cpu_before_percent":52.0,"host_cpu_after_percent":3.0,"cpu_history":[{"at_ms":-1000.0,"percent":4.0,"host_percent":3.0},{"at_ms":0.0,"percent":38.0,"host_percent":20.0},{"at_ms":3000.0,"percent":99.0,"host_percent":52.0},{"at_ms":4000.0,"percent":0.0,"host_percent":3.0}]}','{"bursts":[],"markers":[]}');
INSERT INTO incidents VALUES(2,2,1772361000250,1772361003260,431,431,'5f2c9a1e7b3d','recovered','{"id":2,"opened":"2026-03-01T10:30:00.250Z","host":"web-1","watch":"api-server","fingerprint":"5f2c9a1e7b3d","kind":"loop","pid":431,"command":"api-server","tid":431,"name":"worker-2","cpu_percent":99.2,"verdict":"repeating","reason":"its state repeats every 2 iterations","unless":["another thread writes `y`"],"loop":{"function":"calc1","file":"src/service.c","line":14,"module":"api-server","offset":"0x11c4"},"variables":[{"name":"y","pattern":"constant","values":[10.0],"condition":"y > 0"},{"name":"x","pattern":"cycle","period":2,"values":[6.0,8.0],"condition":"x != 3"}],"action":"report","due":true,"other_threads":3,"outcome":"recovered","duration_ms":3010.0}',NULL);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('incidents',2);
CREATE INDEX incidents_by_opening ON incidents (opened_ms);
CREATE INDEX incidents_by_last_seen ON incidents (last_seen_ms);
CREATE INDEX incidents_by_fingerprint ON incidents (fingerprint);
COMMIT;
