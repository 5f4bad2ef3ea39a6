"""The script that starts every worker, in an interpreter that may have nothing of ours installed.

It must parse on any Python 3, so that an old one gets a clear refusal.
"""

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class _Lend:
    """Finds a few named packages where the orchestrator has them, and nothing else there."""

    def __init__(self, folders: "dict[str, str]") -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        folder = self._folders.get(name)
        return PathFinder.find_spec(name, [folder]) if folder else None


if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("contexteval needs Python 3.11 or newer, and this is " + sys.version.split()[0] + ".")

# This also runs in the children that multiprocessing spawns, which import the app too.
_ours, _dependencies = json.loads(os.environ["CONTEXTEVAL_WORKER"])
sys.meta_path.insert(0, _Lend(_ours))
sys.meta_path.append(_Lend(_dependencies))

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]
    if sys.argv[1] == "template":
        from contexteval_worker.template import serve_forks

        serve_forks(int(sys.argv[2]), sys.argv[3], sys.argv[4:])

    from contexteval_worker.main import main

    main()
