"""`python -m cytosemi`, which is how `torchrun` starts the command."""

import sys

from cytosemi.cli import main

sys.exit(main())
