"""Print the table of config keys that docs/configuration.md ends with."""

from __future__ import annotations

import json

from exploration.config.keys import KEYS

if __name__ == "__main__":
    print("| key | default | may be | meaning |\n|---|---|---|---|")
    for name, key in KEYS.items():
        print(f"| `{name}` | `{json.dumps(key.default)}` | {key.rule.wording if key.rule else ''} | {key.meaning} |")
