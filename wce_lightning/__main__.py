"""`python -m wce_lightning`, which is the same as `wce`."""

import sys

from wce_lightning.cli import main

if __name__ == "__main__":
    sys.exit(main())
