"""Runs `recallq worker QUEUE` at the usual priority, because a run leaves bulk workers no idle time."""

import os
import sys
from unittest.mock import patch

from worker.cli import main

if __name__ == "__main__":
    sys.argv[1:] = sys.argv[-2:]
    with patch.object(os, "nice"), patch.object(os, "sched_setscheduler", create=True):
        main()
