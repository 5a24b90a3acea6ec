import sys

from gpubuild.cli import main

sys.exit(main())
