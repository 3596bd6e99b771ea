"""``python -m geosample``, for where the command is not on the PATH."""

from geosample.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
