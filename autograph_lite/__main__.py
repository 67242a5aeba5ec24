"""``python -m autograph_lite``"""

import sys

from autograph_lite.cli import main

sys.exit(main())
