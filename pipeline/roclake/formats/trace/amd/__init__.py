"""AMD's rocprof-trace-decoder library, run in a child process. roclake ships no part of it."""
