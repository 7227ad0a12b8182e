site_name: mcpjax
site_description: Train MuJoCo robots in minutes on a laptop, in JAX.
# Pages then stay where their files are, so that an <img> tag's path is right in both.
use_directory_urls: false
exclude_docs: "*.py\n__pycache__"
not_in_nav: /source/
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, mcpjax]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

extra_css: [tables.css]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/ant.md
      - tutorials/your-robot.md
      - tutorials/terrain.md
      - tutorials/tracking.md
      - tutorials/deploying.md
      - tutorials/playground-port.md
  - Guides:
      - guides/own-tasks.md
      - guides/not-learning.md
      - guides/configuration.md
      - guides/python.md
      - guides/runs.md
      - guides/inspecting.md
      - guides/scaling.md
      - guides/systems.md
      - guides/other-libraries.md
      - guides/coming-from.md
  - Methods:
      - methods/which-method.md
      - methods/tracking.md
      - methods/memory.md
      - methods/teachers.md
      - methods/mcp.md
      - methods/transfer.md
      - methods/skills.md
      - methods/hierarchy.md
      - methods/instincts.md
      - methods/composing.md
  - Tasks:
      - tasks/locomotion.md
      - tasks/biped.md
      - tasks/ant.md
      - tasks/point.md
      - tasks/arm.md
  - Reference:
      - reference/api.md
      - reference/settings.md
      - reference/engines.md
      - reference/vector.md
      - changelog.md
  - Results:
      - results/results.md
      - results/speed.md
      - results/models.md
  - Contributing:
      - contributing/contributing.md
      - contributing/architecture.md
      - contributing/lanes.md
