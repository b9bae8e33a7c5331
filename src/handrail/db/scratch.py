"""A record of the values that a long loop has met, which takes no more memory as it grows."""

import hashlib
import sqlite3


class Sightings:
    """This maps texts to the number with which each was first seen. Close it after use."""

    def __init__(self) -> None:
        # SQLite keeps a database without a name in a small cache, and the rest in a file that it deletes.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, number INTEGER) WITHOUT ROWID")

    def first(self, texts: object, number: int) -> int:
        """Record that these texts were seen at ``number``, and return where they were seen first."""
        digest = hashlib.sha256(ascii(texts).encode()).digest()[:16]
        if self._database.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (digest, number)).rowcount:
            return number
        return int(self._database.execute("SELECT number FROM seen WHERE digest = ?", (digest,)).fetchone()[0])

    def close(self) -> None:
        self._database.close()
