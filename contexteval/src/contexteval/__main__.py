import os
import sys

if __name__ == "__main__":
    # `python -m` puts the app's folder first, where its own queue.py would hide the real one.
    if sys.path[0] == os.getcwd():
        del sys.path[0]

    from contexteval.cli.main import main

    main()
