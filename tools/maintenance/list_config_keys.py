"""Print the manual's table of config keys, in Markdown."""

from __future__ import annotations

import json

from exploration.config.keys import KEYS

if __name__ == "__main__":
    print("| key | default | may be | meaning |")
    print("|---|---|---|---|")
    for name, key in KEYS.items():
        allowed = key.rule.wording if key.rule else ""
        print(f"| `{name}` | `{json.dumps(key.default)}` | {allowed} | {key.meaning} |")
