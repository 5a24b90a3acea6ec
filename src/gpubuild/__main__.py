import sys

from gpubuild.cli.main import main

sys.exit(main())
