"""Arrow helpers: column operations, HIP conventions, and joins in bounded memory."""
