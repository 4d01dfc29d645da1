import sys

from cytosemi.errors import InputError
from cytosemi.jobs.extras import needing_extra

try:
    with needing_extra("deploy"):
        from cytosemi.integrations.deploy.app import main
    sys.exit(main(sys.argv[1:]))
except InputError as error:
    sys.exit(f"error: {error}")
