import sys

if sys.hexversion < 0x030B0000:  # this file must parse under any Python
    found = ".".join(map(str, sys.version_info[:2]))
    sys.stderr.write("bench needs Python 3.11 or later, and " + sys.executable + " is Python " + found + "\n")
    sys.exit(2)

from bench.cli import main

sys.exit(main())
