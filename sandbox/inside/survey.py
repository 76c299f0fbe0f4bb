"""Run as a script by the task's interpreter, to say where it keeps its code."""

import json
import site
import sys

if __name__ == "__main__":
    # setuptools installs an editable package as a finder module, which maps names to source folders.
    finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
    facts = {
        "executable": sys.executable,
        "version": list(sys.version_info[:3]),
        "prefixes": [sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix],
        "path": sys.path[1:],
        "editable": [item for finder in finders for item in getattr(finder, "MAPPING", {}).items()],
        "user_base": site.USER_BASE if site.USER_SITE in sys.path else None,
    }
    print("\n" + json.dumps(facts))
