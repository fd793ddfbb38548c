"""The entry point of the `roclake` command, and of `python -m roclake`."""

from roclake.support.startup import tune_process


def main() -> None:
    tune_process()  # before the imports that it speeds up
    from roclake.cli import app

    app.main()


if __name__ == "__main__":
    main()
