site_name: bayeslogit
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - tables
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            members_order: source
            heading_level: 3
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - report.md
  - questions.md
  - priors.md
  - choosing-a-model.md
  - designs.md
  - groups.md
  - surveys.md
  - gaps.md
  - files-and-formulas.md
  - saved-models.md
  - large-data.md
  - methods.md
  - speed.md
  - api.md
  - command-line.md
  - equivalents.md
  - architecture.md
