"""`python -m mcpjax`."""

import sys

from mcpjax.cli.main import main

sys.exit(main())
