-- The watches that `attach` gave the agent.
CREATE TABLE watches (
    -- Never reused, so that a script's late `detach` cannot hit another watch.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    watch TEXT NOT NULL
) STRICT;
