"""rocmProfileData's `.rpd` files: SQLite, shared by all the processes of a job."""

from roclake.formats.rpd.reader import RpdReader

READERS = (RpdReader(),)
