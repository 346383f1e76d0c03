"""MkDocs hooks that add the README, the changelog and the examples to the manual's site.

Those files lie outside docs/, and the manual links to them by their paths in the repository, so that it also reads well
as plain files. The hooks copy them into the site and adjust the links.
"""

from __future__ import annotations

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]

#: The page of the site that each file at the top of the repository becomes.
TOP_LEVEL_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
    "LICENSE": "LICENSE",
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add a page for each top-level file and for each example."""
    for name, page in TOP_LEVEL_PAGES.items():
        text = (ROOT / name).read_text(encoding="utf-8")
        files.append(File.generated(config, page, content=text))
    for example in sorted(ROOT.glob("examples/*.py")):
        source = example.read_text(encoding="utf-8")
        text = f"# {example.name}\n\n```python\n{source}```\n"
        files.append(File.generated(config, f"examples/{example.stem}.md", content=text))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Turn links between the repository's files into links between the site's pages."""
    markdown = markdown.replace("](docs/", "](")
    markdown = markdown.replace("](../", "](")
    return re.sub(r"\]\((examples/\w+)\.py\)", r"](\1.md)", markdown)
