import sys

from server_train.cli import main

sys.exit(main())
