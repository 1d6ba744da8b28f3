"""`python -m dialstat`."""

import sys

from dialstat.cli import main

if __name__ == "__main__":
    sys.exit(main())
