"""`python -m roclake` is the `roclake` command."""

from roclake.cli.app import main

if __name__ == "__main__":
    main()
