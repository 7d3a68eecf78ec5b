"""`python -m awm` is the `awm` command."""

from awm.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
