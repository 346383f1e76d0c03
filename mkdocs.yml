site_name: active-exploration
strict: true
# With plain .html addresses, the built site also opens from disk.
use_directory_urls: false

theme:
  name: readthedocs

hooks: [tools/maintenance/site_pages.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

not_in_nav: examples/*

nav:
  - Getting started:
      - Overview: index.md
      - installing.md
      - tutorial.md
  - How-to guides:
      - evaluation.md
      - sweeps.md
      - pictures.md
      - training.md
      - scenes.md
      - extending.md
      - robot.md
      - recordings.md
      - objectnav.md
      - floors.md
      - teams.md
      - workers.md
      - habitat.md
      - gymnasium.md
  - Explanation:
      - agent.md
      - noise.md
      - results.md
      - learning.md
      - architecture.md
      - papers.md
  - Reference:
      - commands.md
      - configuration.md
      - metrics.md
      - ppo.md
      - files.md
      - limits.md
      - api.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
